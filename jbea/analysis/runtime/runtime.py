"""The evaluations that a strategy needs to reach each of some values, on any function."""

import functools
from collections.abc import Sequence
from dataclasses import field
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jbea.analysis.driver.sample_size import refuse_tracing
from jbea.analysis.rate.problem import dim_of
from jbea.analysis.runtime.expected import Target, as_targets, target_of, with_restarts
from jbea.analysis.runtime.host import OnHost, with_noise
from jbea.analysis.runtime.race import (
    Race,
    added_noise,
    evaluated_outside,
    judge_of,
    per_generation,
    without_added_noise,
)
from jbea.analysis.runtime.restarts import Legs, as_restarts, compiled_legs, run_legs
from jbea.analysis.runtime.stepping import Stepper, stepped_legs
from jbea.core import limits
from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.functions import attributing_errors, noise_of
from jbea.core.adapters.naming import describe, name_of
from jbea.core.adapters.probing import unwrapped
from jbea.core.draws import Key, seed_of
from jbea.core.precision import DType, float_type
from jbea.core.pytree import replace
from jbea.core.strategy import Strategy
from jbea.core.streams import Stream, stream
from jbea.core.vectors import flat, is_single
from jbea.engine import progress as bar
from jbea.engine.questions import filled, question
from jbea.engine.starts import Starts, as_starts
from jbea.es.chains import chain
from jbea.es.objectives import sphere
from jbea.es.resizing import grown
from jbea.inference.minimizing.objective import Objective
from jbea.results import (
    UNSAVED,
    Document,
    Function,
    InputError,
    PyTree,
    Result,
    Status,
    count,
    result,
)

CHAINS, _ON_HOST = 2048, 64  # runs, and runs of a function that the host calls
TARGETS = tuple(float(f"1e{power}") for power in range(1, -9, -1))
_BUDGET = 10_000  # evaluations for each dimension
_RESTARTS, _POINTS = 100, 240  # the budgets that the distribution reaches to, and its points


@result
class Runtime(Result):
    """Running times. The status is `not_reached` if no run reached any target.

    Attributes:
        targets: In the order given. Each has its `value`, the share of `success`, the expected
            `evaluations` with restarts (or None, and only `at_least`), the mean of the
            `successful` runs, and `quantiles`.
        per_generation: Evaluations in each generation.
        broken: Runs whose state overflowed or became NaN before the last target. They have failed.
        restarts: How often a run began anew, in the mean.
        ecdf: The `share` of all pairs of run and target that is reached within so many
            `evaluations`. Past the budget, a run that has failed begins anew.
        times: By run and target, the number of the evaluation that hit, or infinity. Not saved.
    """

    question = "runtime"

    targets: list[Target]
    per_generation: int
    broken: int
    restarts: float = 0.0
    ecdf: dict[str, list[float]]
    times: np.ndarray = field(metadata=UNSAVED)


class RuntimeProblem(NamedTuple):
    """The checked arguments of `runtime`."""

    race: Race
    starts: Starts
    evaluations: int  # in each generation
    settings: Document
    like: PyTree  # something in the shape of a start
    host: bool


def runtime_problem(
    strategy: PyTree,
    f: Function = sphere,
    start: PyTree = None,
    *,
    targets: float | Sequence[float] = TARGETS,
    budget: int | None = None,
    starts: PyTree = None,
    sigma: float = 1.0,
    dim: int | None = None,
    noise_free: Function | None = None,
    chains: int | None = None,
    restarts: str | None = None,
    host: bool | None = False,
) -> RuntimeProblem:
    rule, kernel = as_strategy(strategy), chain(strategy, f, sigma=sigma)
    if by_default := chains is None and (starts is None or callable(starts)):
        chains = filled(CHAINS, "float64", dim=rule.dim or dim or 1)
    where = as_starts(1.0 if start is None and starts is None else start, starts, chains)
    count("chains", where.chains, least=2, most=10**30)
    first = _first(where)
    dim = dim_of(rule, dim, first)
    if is_single(first) and where.point is not None:
        where = where._replace(point=(first := np.full(dim, first)))
    if flat(first).size != dim:
        raise InputError(f"a start has {flat(first).size} numbers, but the dimension is {dim}")
    values, restarts = as_targets(targets), as_restarts(restarts)
    first, judge = jax.tree.map(np.float64, first), judge_of(kernel.objective, noise_free)
    if restarts == "doubling" and not grown(rule, 2):
        raise InputError(
            f"`{name_of(kernel.strategy)}` has no population that jbea can double: use "
            'restarts="independent", or give it the members `population` and `constructor`'
        )
    functions = filter(None, (without_added_noise(kernel.objective), judge))
    host = any(Objective(each, first).needs_host(host) for each in functions)
    if host and noise_of(without_added_noise(kernel.objective)):
        raise InputError("the function draws its noise from a JAX key, so noise_free must be JAX's")
    where = where._replace(chains=_ON_HOST) if host and by_default else where
    budget = count("budget", _BUDGET * dim if budget is None else budget, most=limits.EVALUATIONS)
    settings = {
        "strategy": describe(kernel.strategy),
        "function": describe(kernel.objective),
        "dim": dim,
        "start": describe(where.point),
        "starts": describe(where.draw or where.points),
        "sigma": kernel.sigma,
        "targets": values.tolist(),
        "budget": budget,
        "noise_free": describe(noise_free),
        "chains": where.chains,
    }
    limit = np.array(budget, np.int32)
    race = Race(kernel, judge, values, limit, kernel.remembers, restarts is not None)
    evaluations = per_generation(evaluated_outside(race) if host else race, first)
    return RuntimeProblem(race, where, evaluations, settings, first, host)


def _first(starts: Starts) -> PyTree:
    """Something in the shape of one start."""
    if starts.draw is None:
        return jax.tree.map(lambda x: x[0], starts.points) if starts.point is None else starts.point
    with attributing_errors("starts"):
        shapes = jax.eval_shape(lambda draw: draw(jax.random.key(0)), starts.draw)
    return jax.tree.map(lambda x: np.zeros(x.shape), shapes)


@question("runtime")
def runtime(
    strategy: Strategy,
    f: Function = sphere,
    start: PyTree = None,
    *,
    key: Key,
    targets: float | Sequence[float] = TARGETS,
    budget: int | None = None,
    starts: PyTree = None,
    sigma: float = 1.0,
    dim: int | None = None,
    noise_free: Function | None = None,
    restarts: str | None = None,
    host: bool | None = None,
    chains: int | None = None,
    dtype: DType = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Runtime:
    """Counts the evaluations until a candidate's value is at most each target, over many runs.

    Neither the strategy nor the function needs any invariance.

    Args:
        start: The first mean; by default 1 in each coordinate.
        targets: Values of `f`, not distances from its minimum; by default 10, 1, ..., 1e-8.
        budget: The evaluations after which a run has failed; by default 10,000 times the dimension.
        starts: In place of `start`: one for each run, or a function of a key.
        noise_free: What a noisy `f` is judged on. `es.noisy(f, noise)` supplies it.
        restarts: `"independent"` or `"doubling"`. A run then begins anew when a stopping rule of
            `minimize` ends it, with the same population or with twice the last one.
        host: Whether to call `f` with NumPy arrays, point by point. By default only if JAX cannot
            trace it.
        chains: The number of runs; by default 2,048, or 64 on the host.
        dtype: By default float64, as float32 cannot tell most targets apart.

    The other arguments are those of `convergence_rate`.

    >>> from jbea import es
    >>> (target,) = runtime(es.xnes(10), es.sphere, key=0, targets=[1e-8]).targets
    >>> target.success.value, round(target.evaluations.value, -2)
    (1.0, 800.0)
    """
    refuse_tracing("runtime", "differentiable_rate", strategy, f, sigma, start, key)
    where: Document = {"starts": starts, "sigma": sigma, "dim": dim, "chains": chains}
    where |= {"restarts": restarts, "host": host}
    problem = runtime_problem(
        strategy, f, start, targets=targets, budget=budget, noise_free=noise_free, **where
    )
    return measure_runtime(problem, key, dtype, as_restarts(restarts))


def _legs(problem: RuntimeProblem, key: Key, dtype: str) -> Legs:
    race, starts, like = problem.race, problem.starts, problem.like

    @functools.cache
    def races(doublings: int) -> Race:
        larger = grown(race.chain.rule, 2**doublings) or race.chain.rule
        found: Race = replace(race, chain=replace(race.chain, strategy=larger.given()))
        return found

    if not problem.host:
        return compiled_legs(races, starts, like, dtype)
    function, noisy = without_added_noise(race.chain.objective), added_noise(race.chain.objective)
    apart = race.judge and unwrapped(race.judge.function) is not unwrapped(function.function)
    judge = Objective(race.judge, like) if race.judge and apart else None
    evaluate = with_noise(
        OnHost(Objective(function, like), judge), noisy, stream(key, Stream.NOISE)
    )
    steppers = functools.cache(lambda doublings: Stepper(races(doublings), starts, like, dtype))
    return stepped_legs(steppers, evaluate, bar.stage("runs", starts.chains * int(race.budget), 1))


def measure_runtime(
    problem: RuntimeProblem, key: Key, dtype: DType, restarts: str | None = None
) -> Runtime:
    dtype, budget = float_type(dtype or "float64"), problem.settings["budget"]
    last = run_legs(_legs(problem, key, dtype), problem.starts.chains, budget, restarts, key)
    times = last.times
    pairs = zip(problem.settings["targets"], times.T, strict=True)
    targets = [target_of(value, column, budget) for value, column in pairs]
    grid = np.unique(np.geomspace(1, _RESTARTS * budget, _POINTS).round())
    shares = np.mean([with_restarts(column, budget, grid) for column in times.T], 0)
    broken = int(last.broken.sum())
    remarks = []
    if missed := [target.value for target in targets if not target.evaluations]:
        remarks.append(
            f"No run reached {max(missed):g} within {budget:,} evaluations. The best value of "
            f"half of them was {np.median(last.best):.6g} or less, and the least "
            f"{last.best.min():.6g}. Targets are values of the function itself."
        )
    if broken and not restarts:
        remarks.append(
            f"In {broken:,} runs the strategy's state overflowed or became NaN, as it may after "
            "stalling. They count as failures, with the whole budget."
        )
    if dtype != "float64" and np.isinf(times).any():
        remarks.append(f"The rounding of {dtype} may be what kept runs from a target.")
    return Runtime(
        status=Status.OK if len(missed) < len(targets) else Status.NOT_REACHED,
        message=" ".join(remarks),
        targets=targets,
        per_generation=problem.evaluations,
        broken=broken,
        restarts=float(last.restarts.mean()),
        ecdf={"evaluations": grid.tolist(), "share": shares.tolist()},
        times=times,
        settings=problem.settings
        | {"restarts": restarts, "host": problem.host, "seed": seed_of(key), "dtype": dtype},
    )
