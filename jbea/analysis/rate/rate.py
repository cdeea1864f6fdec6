"""The convergence rate CR = -lim (1/t) ln(|X_t| / |X_0|) = -E[ln eta]."""

from dataclasses import field
from functools import partial
from pathlib import Path

from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import (
    LEAST_PATIENCE,
    PRECISION,
    Doubling,
    RequestedPrecision,
    Samples,
    SampleSize,
    about_precision,
    as_sample_size,
    refuse_tracing,
)
from jbea.analysis.driver.survey import LEAST_CHAINS
from jbea.analysis.rate import growth
from jbea.analysis.rate.estimand import RateOf, invariances
from jbea.analysis.rate.plain_runs import extent, prepare_plain_runs
from jbea.analysis.rate.problem import Problem
from jbea.analysis.rate.rescaled import rate_estimand
from jbea.analysis.rate.simplification import UNSTATED, rate_of
from jbea.analysis.rate.trajectory import TrajectoryDriver
from jbea.core.draws import Key, seed_of
from jbea.core.precision import DType, float_type
from jbea.core.strategy import Strategy
from jbea.core.streams import Stream, stream
from jbea.engine.ahead_of_time import compile_ahead
from jbea.engine.questions import next_chains, question
from jbea.engine.starts import as_starts
from jbea.engine.varying import Grid
from jbea.es.objectives import sphere
from jbea.numerics.convergence import FEWEST
from jbea.results import (
    Document,
    Estimate,
    Fault,
    Function,
    Json,
    PyTree,
    Result,
    Status,
    mean_of,
    result,
)

CHAINS = 4096
_FIRST = 16  # generations in the first stretch
_SHOWN = 256  # generations of a chain that has no rate, for its figure
_BUDGETS = 4  # that the search for a burn-in may take


@result
class Rate(Result):
    """How fast a strategy converges.

    Attributes:
        rate: The fall of ln|X - optimum| in each generation; None unless the status is `ok`, or
            `incomplete` after the burn-in.
        evaluations: Of the objective, in each generation.
        burn_in: The generations that were discarded.
        stalled: The share of the runs that had stalled by the last generation of `course`. They
            are no part of the rate. For a state that is just a mean and a sigma, None if none had.
        linear_growth: E[ln eta] on a linear function. It must be positive, unless the strategy
            keeps a population.
        counterexample: Why the function or the strategy is not invariant, if so.
        health: Counts of NaN and of ties, over all generations.
        course: The 5%, 50% and 95% quantiles over chains of `log_distance` (ln|X - optimum|)
            and of `log_sigma`, at each `generation` listed.
    """

    question = "rate"

    rate: Estimate | None = None
    evaluations: int
    burn_in: int | None = None
    stalled: Estimate | None = None
    linear_growth: Estimate | None = None
    counterexample: Document | None = None
    health: dict[str, int] = field(default_factory=dict)
    course: dict[str, list[Json]] | None = None


@question("convergence_rate", reduce=False)
def convergence_rate(
    strategy: Strategy,
    f: Function = sphere,
    *,
    key: Key,
    chains: int | None = None,
    steps: int | None = None,
    precision: float | None = None,
    start: PyTree = None,
    sigma: float = 1.0,
    optimum: PyTree = UNSTATED,
    dim: int | None = None,
    local: bool = False,
    reduce: bool | None = None,
    max_burn_in: int | None = None,
    dtype: DType = None,
    batching: str | None = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Rate:
    """Measures how fast `strategy` converges on `f`, or says why it has no rate.

    Args:
        strategy: A built-in strategy, or any object with `init`, `ask` and `tell`.
        f: A function of one point, scaling-invariant about `optimum` or, with `local`, smooth.
        key: A JAX key or an integer.
        chains: By default 4,096 (more on an accelerator), or as few as 64 if the burn-in is long.
        steps: Generations to measure, after the burn-in, which is chosen from the data.
        precision: In place of `steps`: the standard error to reach, as a share of the rate. By
            default 0.001, if some seconds of work reach it.
        start: The first mean; by default the optimum plus 1 in each coordinate.
        sigma: The first step size.
        optimum: The point that the distance is measured from.
        dim: Needed only if neither the strategy nor a point tells it.
        local: Whether to measure the rate near a minimum, on the quadratic that `f` tends to
            there. The minimum is searched for from `start`, unless `optimum` is given.
        reduce: Whether to simulate an isotropic built-in strategy on `es.sphere` in a few
            coordinates, which is exact. By default where that is faster; see `settings["reduced"]`.
        max_burn_in: The generations after which to give up waiting for the chains to settle.
        dtype: By default float32. It is float64 if rounding would show, if the chain is reduced,
            or if the state is not just a mean and a sigma.
        batching, time_limit, checkpoint, progress: As in `jbea.run`.

    >>> from jbea import es
    >>> round(convergence_rate(es.xnes(10), es.sphere, key=0).rate.value, 3)
    0.133
    """
    refuse_tracing("convergence_rate", "differentiable_rate", strategy, f, sigma, start, key)
    sample_size = as_sample_size(chains, steps, precision, max_burn_in)
    problem = rate_of(
        strategy, f, start=start, sigma=sigma, optimum=optimum, dim=dim, local=local, reduce=reduce
    ).problem
    return measure_rate(problem, sample_size, key, dtype=dtype, batching=batching)[0]


def prepare_rate(problem: Problem, dtype: DType, batching: str | None = None) -> None:
    """Begins to compile the chains of `measure_rate`, while the invariances are being tested."""
    if not problem.fault:
        growth.prepare_linear_growth(problem, batching)
        starts = as_starts(problem.start, None, FEWEST)
        compile_ahead(problem.kernel, starts, dtype=dtype, batching=batching)


def measure_rate(
    problem: Problem,
    sample_size: SampleSize,
    key: Key,
    *,
    dtype: DType = None,
    batching: str | None = None,
    brief: bool = False,
) -> tuple[Rate, TrajectoryDriver | None]:
    """The result, and the chains behind it. With `brief`, a slow chain is given up sooner."""
    float_type(dtype)
    settings = problem.settings() | sample_size._asdict() | {"seed": seed_of(key)}
    known: Document = {"evaluations": problem.evaluations, "settings": settings}
    dtype = dtype or problem.dtype
    prepare_rate(problem, dtype, batching)
    fault, known["counterexample"] = invariances(problem)
    if fault:
        return Rate(**fault._asdict(), **known), None

    prepare_plain_runs(problem)
    estimand = rate_estimand(problem)
    (slope,) = growth.linear_growth(
        problem, Grid(), key=stream(key, Stream.PRELIMINARY), batching=batching
    )
    measure = partial(
        _measure,
        estimand,
        slope,
        sample_size,
        1 if brief else _BUDGETS,
        key=seed_of(key),
        batching=batching,
    )
    driver, reading = measure(dtype=dtype)
    if reading.fault and reading.fault.status == Status.IMPRECISE:
        again = measure(dtype="float64")  # which mends that, or shows a deeper cause behind it
        driver, reading = again if dtype is None or again[1].fault else (driver, reading)

    settings.update(dtype=driver.ensemble.dtype, batching=driver.ensemble.batching)
    settings["chains"] = sample_size.chains or driver.chains
    known.update(linear_growth=slope, health=driver.health, course=driver.course)
    if window := driver.latest:
        known["stalled"] = estimand.stalled(window)
    if reading.steps:
        known.update(rate=mean_of(reading.samples), burn_in=reading.burn_in)
        settings["steps"] = reading.steps
    if reading.fault:
        return Rate(**reading.fault._asdict(), **known), None
    remarks = [_remarks(known["rate"], sample_size, driver), reading.remark, estimand.remark(key)]
    if not (estimand.needs_growth or estimand.grows(slope)):
        remarks.append(growth.FROM_NEARBY)
    if not brief:
        remarks.append(extent(problem, known["rate"], known["burn_in"]))
    return Rate(message=" ".join(filter(None, remarks)), **known), driver


def _measure(
    estimand: RateOf, slope: Estimate, sample_size: SampleSize, patience: int, **options: PyTree
) -> tuple[TrajectoryDriver, Reading]:
    driver = TrajectoryDriver(estimand, FEWEST, **options)
    driver.ensemble.require_memory(sample_size.chains or CHAINS)
    # A coarse precision is soon reached. Nearly all the time is then burn-in, which fewer shorten.
    spare = driver.ensemble.budget.times(min(PRECISION / (sample_size.precision or PRECISION), 1))
    affordable = spare.chains_for(estimand.patience)
    dear = affordable < FEWEST and not sample_size.chains
    if fewer := next_chains(max(affordable // 2, LEAST_CHAINS) if dear else None):
        driver = TrajectoryDriver(estimand, fewer, **options)
    if estimand.needs_growth and not estimand.grows(slope):
        driver.advance([0], _SHOWN, "burn-in")
        if not growth.pinned(estimand.problem, options["key"]):
            return driver, Reading(Fault(Status.UNSTABLE, growth.explain(slope)))

    # A few chains find the burn-in, or fail, at little cost. Then all chains must agree with them.
    budget = driver.ensemble.budget
    most = sample_size.max_burn_in or max(
        patience * budget.over(FEWEST), estimand.patience, LEAST_PATIENCE
    )
    ready = driver.settle([0], Doubling(_FIRST, most))
    needed = driver.ensemble.steps
    most_chains = estimand.filled(sample_size, CHAINS, options["dtype"]).chains or CHAINS
    stalling = sample_size.chains and driver.latest and estimand.stalled(driver.latest)
    wanted = sample_size.chains or min(most_chains, spare.chains_for(4 * needed))
    # The share of the runs that stall is asked of all chains too.
    if (ready or (stalling and stalling.value)) and (
        chains := next_chains(wanted if wanted > FEWEST else None)
    ):
        driver = TrajectoryDriver(estimand, chains, **options)
        ready = driver.settle([0], Doubling(_FIRST, max(most, 2 * needed), needed))

    def excess(samples: Samples) -> float:
        rate = mean_of(samples[0])
        return float(
            rate.stderr / ((sample_size.precision or PRECISION) * abs(rate.value) or 1e-300)
        )

    goal = RequestedPrecision(sample_size, excess, budget.over(driver.chains))
    if ready:
        driver.measure(ready, goal, most)
    return driver, driver.read(goal, Doubling(_FIRST, 2 * most), most)[0]


def _remarks(rate: Estimate, sample_size: SampleSize, driver: TrajectoryDriver) -> str:
    remarks = []
    if rate.interval[1] < 0:
        remarks.append("The rate is negative: the chain is stable, and X diverges at this rate.")
    wanted = (sample_size.precision or PRECISION) * abs(rate.value)
    if not sample_size.steps and rate.stderr > wanted:
        remarks.append(about_precision("steps"))
    if driver.health["nan"]:
        remarks.append(f"The objective was NaN {driver.health['nan']:,} times; NaN ranks last.")
    return " ".join(remarks)
