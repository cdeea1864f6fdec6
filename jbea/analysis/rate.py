"""The convergence rate CR = -lim (1/t) ln(|X_t| / |X_0|) = -E[ln eta]."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jbea.analysis import growth
from jbea.analysis.descent import Descent, Fault, unsettled
from jbea.analysis.invariance import invariance
from jbea.analysis.problem import Problem, pose
from jbea.analysis.scaling import scaling_invariance
from jbea.analysis.settling import FEWEST, affordable, drifts
from jbea.engine.constants import PROBABILITY, constant
from jbea.engine.draws import branch, seed_of
from jbea.engine.journal import Interrupted
from jbea.engine.precision import float_type
from jbea.engine.progress import showing
from jbea.engine.pytree import PyTree
from jbea.engine.resumable import resumable
from jbea.engine.varying import Grid
from jbea.engine.vectors import shaped
from jbea.es._objectives import sphere
from jbea.es._strategy import Strategy
from jbea.results.errors import InputError, count
from jbea.results.estimate import Estimate, mean_of
from jbea.results.result import Result

CHAINS = 4096
PRECISION = 1e-3


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Rate(Result):
    """How fast a strategy converges.

    Attributes:
        rate: The fall of ln|X - optimum| in each generation; None unless the status is `ok`, or
            `incomplete` after the burn-in.
        evaluations: Of the objective, in each generation.
        burn_in: The generations that were discarded.
        linear_growth: E[ln eta] on a linear function, which must be positive.
        counterexample: Why the function or the strategy is not invariant, if so.
        health: Counts of NaN and of ties, over all generations.
        course: The 5%, 50% and 95% quantiles over chains of `log_distance` (ln|X - optimum|)
            and of `log_sigma`, at each `generation` listed.
    """

    question = "rate"

    rate: Estimate | None = None
    evaluations: int
    burn_in: int | None = None
    linear_growth: Estimate | None = None
    counterexample: dict[str, Any] | None = None
    health: dict[str, int] = field(default_factory=dict)
    course: dict[str, list[Any]] | None = None


class Effort(NamedTuple):
    """The checked arguments that say how much to measure."""

    chains: int | None
    steps: int | None
    precision: float | None
    max_burn_in: int | None


def as_effort(chains: Any, steps: Any, precision: Any = None, max_burn_in: Any = None) -> Effort:
    if steps is not None and precision is not None:
        raise InputError("give either steps or precision, not both")
    return Effort(
        None if chains is None else count("chains", chains, least=2, most=10**30),
        None if steps is None else count("steps", steps),
        None if precision is None else constant("precision", precision, PROBABILITY),
        None if max_burn_in is None else count("max_burn_in", max_burn_in, least=64),
    )


def refuse_tracing(name: str, instead: str, *arguments: Any) -> None:
    held = [[getattr(x, "__dict__", None), x] for x in jax.tree.leaves(arguments)]
    if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(held)):
        raise InputError(
            f"{name} cannot be traced, and jax.grad through a ranking or an accept step would "
            f"give a plausible but wrong answer: use jbea.{instead}"
        )


@resumable
def convergence_rate(
    strategy: Strategy,
    f: Callable[..., Any] = sphere,
    *,
    key: Any,
    chains: int | None = None,
    steps: int | None = None,
    precision: float | None = None,
    start: PyTree = None,
    sigma: float = 1.0,
    optimum: PyTree = 0.0,
    dim: int | None = None,
    max_burn_in: int | None = None,
    dtype: Any = None,
    batching: str | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Rate:
    """Measures how fast `strategy` converges on `f`, or says why it has no rate.

    Args:
        strategy: A built-in strategy, or any object with `init`, `ask` and `tell`.
        f: A function of one point, scaling-invariant about `optimum`.
        key: A JAX key or an integer.
        chains: By default 4,096, or as few as 256 if the burn-in is long.
        steps: Generations to measure, after the burn-in, which is chosen from the data.
        precision: In place of `steps`: the standard error to reach, as a share of the rate. By
            default 0.001, if some seconds of work reach it.
        start: The first mean; by default the optimum plus 1 in each coordinate.
        sigma: The first step size.
        optimum: The point that the distance is measured from.
        dim: Needed only if neither the strategy nor a point tells it.
        max_burn_in: The generations after which to give up waiting for the chains to settle.
        dtype: By default float32, and float64 if rounding would decide ranks.
        batching, checkpoint, progress: As in `jbea.run`.

    >>> from jbea import es
    >>> round(convergence_rate(es.xnes(10), es.sphere, key=0).rate.value, 3)
    0.133
    """
    refuse_tracing("convergence_rate", "differentiable_rate", strategy, f, sigma, start, key)
    effort = as_effort(chains, steps, precision, max_burn_in)
    with showing(progress):
        problem = pose(strategy, f, start, sigma, optimum, dim)
        return measure_rate(problem, effort, key, dtype=dtype, batching=batching)[0]


def measure_rate(
    problem: Problem,
    effort: Effort,
    key: Any,
    *,
    dtype: Any = None,
    batching: str | None = None,
    brief: bool = False,
) -> tuple[Rate, Descent | None]:
    """The result, and the chains behind it. With `brief`, a slow chain is given up sooner."""
    options = {"key": seed_of(key), "dtype": float_type(dtype), "batching": batching}
    settings = problem.settings() | effort._asdict() | {"seed": seed_of(key)}
    known: dict[str, Any] = {"evaluations": problem.evaluations, "settings": settings}
    fault, known["counterexample"] = premises(problem)
    if fault:
        return Rate(**fault._asdict(), **known), None

    strategy, patience = problem.kernel.strategy, 1 if brief else 4
    (slope,) = growth.linear_growth(
        growth.slope(strategy), problem.dim, Grid(), key=branch(key, 0), batching=batching
    )
    outcome = _measure(problem, slope, effort, patience, options)
    if outcome.fault and outcome.fault.status == "imprecise":
        # float64 mends that, or shows a deeper cause behind it.
        second = _measure(problem, slope, effort, patience, options | {"dtype": "float64"})
        outcome = second if dtype is None or second.fault else outcome

    descent, fault, rate, burn_in = outcome
    ensemble = descent.ensemble
    settings.update(dtype=ensemble.dtype, batching=ensemble.batching)
    settings["chains"] = effort.chains or ensemble.chains
    known.update(linear_growth=slope, health=descent.health, course=descent.course)
    if rate:
        known.update(rate=rate, burn_in=burn_in)
        settings["steps"] = descent.course["generation"][-1] - burn_in
    if fault or rate is None:
        return Rate(**(fault._asdict() if fault else {}), **known), None
    message = f"{_remarks(rate, effort, descent)} {growth.noise_remark(problem, key)}".strip()
    return Rate(message=message, **known), descent


def premises(problem: Problem) -> tuple[Fault | None, dict[str, Any] | None]:
    """What keeps Z from being a Markov chain, if anything, and a counterexample."""
    kernel = problem.kernel
    optimum = shaped(problem.centre, problem.start)
    scaling = scaling_invariance(kernel.objective, key=0, optimum=optimum)
    if not scaling.holds:
        return Fault("not_scaling_invariant", scaling.message), scaling.counterexample
    found = invariance(kernel.strategy, key=0, dim=problem.dim)
    for name, example in found.counterexamples.items():
        if name != "translation" or problem.centre.any():
            return Fault("not_invariant", found.explain(name)), example
    return None, None


class _Outcome(NamedTuple):
    descent: Descent
    fault: Fault | None
    rate: Estimate | None = None
    burn_in: int = 0


def _measure(
    problem: Problem, slope: Estimate, effort: Effort, patience: int, options: Any
) -> _Outcome:
    descent = Descent(problem, FEWEST, **options)
    descent.ensemble.require_memory(effort.chains or CHAINS)
    if not growth.passes(slope):
        descent.advance(256, "burn-in")  # for the figure
        if not growth.pinned(problem, options["key"]):
            return _Outcome(descent, Fault("unstable", growth.explain(slope)))

    # A few chains find the burn-in, or fail, at little cost. Then all chains must agree with them.
    work = descent.ensemble.work
    most = effort.max_burn_in or max(patience * affordable(work, FEWEST), 256 * problem.dim, 2**13)
    fault = descent.settle(most)
    needed = descent.ensemble.steps
    chains = effort.chains or min(CHAINS, affordable(work, 4 * needed))
    if not fault and chains > FEWEST:
        descent = Descent(problem, chains, **options)
        fault = descent.settle(max(most, 2 * needed), needed)

    while not fault:
        burn_in, descent.stretch = descent.ensemble.steps, None
        try:
            first, second = _halves(descent, effort, burn_in)
        except Interrupted as stop:
            seen = descent.stretch
            sound = seen is not None and not descent.fault(seen)
            rate = (
                mean_of(-seen.moments["log_eta"].mean[: effort.chains]) if seen and sound else None
            )
            return _Outcome(descent, Fault("incomplete", stop.message), rate, burn_in)
        window = first.then(second) if second else first
        fault = descent.fault(window)
        if not fault and not (second and drifts(first, second, 4)):
            rates = -window.moments["log_eta"].mean[: effort.chains]
            return _Outcome(descent, None, mean_of(rates), burn_in)
        if not fault:  # the longer look has shown a slower drift, so it was burn-in too
            late = burn_in > most
            fault = unsettled(burn_in, first, second) if late else descent.settle(2 * most)
    return _Outcome(descent, fault)


def _halves(descent: Descent, effort: Effort, burn_in: int) -> tuple[Any, Any]:
    """The generations that are measured, as an earlier and a later stretch."""
    steps = effort.steps or max(burn_in // 2, 256)
    first = descent.advance(steps - steps // 2, "measuring")
    second = descent.advance(steps // 2, "measuring") if steps > 1 else None
    budget = affordable(descent.ensemble.work, descent.ensemble.chains)
    while second and not effort.steps:
        whole = first.then(second)
        rate = mean_of(whole.moments["log_eta"].mean[: effort.chains])
        target = (effort.precision or PRECISION) * abs(rate.value)
        # No share of a rate can be reached while that rate may be 0.
        patient = effort.precision and abs(rate.value) > 4 * rate.stderr
        if rate.stderr <= target or descent.fault(whole) or (steps >= budget and not patient):
            break
        factor = min(1.2 * (rate.stderr / target) ** 2 - 1, 3) if target else 3
        more = math.ceil(steps * max(factor, 0.25))
        first, second, steps = whole, descent.advance(more, "measuring"), steps + more
    return first, second


def _remarks(rate: Estimate, effort: Effort, descent: Descent) -> str:
    remarks = []
    if rate.interval[1] < 0:
        remarks.append("The rate is negative: the chain is stable, and X diverges at this rate.")
    if not effort.steps and rate.stderr > (effort.precision or PRECISION) * abs(rate.value):
        remarks.append("The target precision was not reached; give steps to measure for longer.")
    if descent.health["nan"]:
        remarks.append(f"The objective was NaN {descent.health['nan']:,} times; NaN ranks last.")
    return " ".join(remarks)
