"""`jbea.minimize`: restarts of any strategy, side by side, with growing populations."""

import math
from pathlib import Path

import jax
import numpy as np

from jbea.core.adapters.adoption import adopt, as_strategy
from jbea.core.adapters.functions import attributing_errors, noise_of
from jbea.core.adapters.naming import describe, name_of
from jbea.core.constants import REAL, constant
from jbea.core.draws import Key, seed_of
from jbea.core.precision import cast, working_in
from jbea.core.strategy import Evolution, Strategy
from jbea.core.streams import round_of
from jbea.core.vectors import as_position, flat, shaped
from jbea.engine.questions import question
from jbea.es.chains import as_objective
from jbea.es.strategies.cma import CMA, cma
from jbea.inference.minimizing.box import as_box
from jbea.inference.minimizing.evaluation_log import EvaluationLog
from jbea.inference.minimizing.noise import Draws
from jbea.inference.minimizing.objective import Objective
from jbea.inference.minimizing.repeats import NoiseError, Repeats
from jbea.inference.minimizing.restarts import Restarts
from jbea.inference.minimizing.stages import Stages
from jbea.inference.minimizing.verdict import verdict
from jbea.results import (
    Document,
    Estimate,
    Function,
    InputError,
    PyTree,
    Result,
    count,
    result,
)
from jbea.results.memory import require_memory

_RESTARTS = 9
_NOISE, _STAGES = 2**30, 2**30 + 1  # numbers of random streams, far above those of the rounds
_BYTES = 64  # for each coordinate of a start, while it is drawn and placed


@result
class Minimum(Result):
    """The best point found, whatever the status. A lower minimum may lie elsewhere.

    Attributes:
        position: That point, shaped like the start.
        value: The objective there, which bounds its minimum from above. For a noisy objective, its
            mean there.
        mean: For a noisy objective, that mean with its error, from fresh evaluations. Else None.
        stop: Why the search ended there. With the status `ok`: `goal`, `value_tolerance` (the
            values differ by rounding only), `step_tolerance`, `stagnation` or `noise_level`.
            The manual's page on `minimize` lists the others.
        evaluations: How often the objective was evaluated in all.
        runs: The `population`, `evaluations`, `value` and `stop` of each.
        history: The best `value` against the `evaluations`.
    """

    question = "minimize"

    position: PyTree
    value: float
    mean: Estimate | None = None
    stop: str
    evaluations: int
    runs: list[Document]
    history: dict[str, list[float]]


@question("minimize")
def minimize(
    f: Function,
    start: PyTree,
    *,
    key: Key,
    strategy: Strategy | Function | None = None,
    sigma: PyTree = None,
    bounds: PyTree = None,
    budget: int | None = None,
    goal: float | None = None,
    chains: int | None = None,
    restarts: int | None = None,
    host: bool | None = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Minimum:
    """Minimizes `f` without derivatives, in float64. NaN ranks last.

    Args:
        f: A function of one point. If it is noisy, its mean is minimized.
        start: An array, or any pytree of arrays.
        strategy: One for the dimension, or a function that makes it from `dim`; by default
            `es.cma(dim, active=True)`. A built-in one doubles its population at each restart.
        sigma: The first step size: a number, or shaped like the start. By default a quarter of the
            range between two bounds, and else half the start's size, but at least 1.
        bounds: `(low, high)`, each a number, None or shaped like the start; a list with such a
            tuple for each coordinate; or, if the start is a dict, such pairs by name. `f` is never
            called outside them. A bound of 1e19 or more stands for infinity.
        budget: The most evaluations; by default 100,000 for each dimension.
        goal: A value that is good enough to stop at.
        chains: The number of runs side by side; by default 4, or fewer if the budget is small.
        restarts: Further rounds of `chains` runs. By default up to 9: until the budget is spent
            or the goal reached, if either is given, and else until two runs agree, or four if
            others end elsewhere.
        host: Whether to call `f` with NumPy arrays, point by point. By default only if JAX cannot
            trace it or it draws random numbers of its own; say True for one with side effects.
        checkpoint: A folder to save to and resume from. It keeps every value that the host has
            computed. A resumed call evaluates up to 32 of those points again, to notice an edit.

    >>> from jbea import es
    >>> minimize(es.rosenbrock, [-1.2, 1.0], key=0).position.round(6).tolist()
    [1.0, 1.0]
    """
    start, seed = cast(as_position(start), "float64"), seed_of(key)
    start = jax.tree.map(lambda leaf: leaf.astype(float), start)
    x, box, function = flat(start), as_box(start, bounds, sigma), as_objective(f)
    rule, objective = _as_strategy(strategy, x.size), Objective(function, start)
    until_agreed = budget is None and goal is None and restarts is None
    whole_budget, default_restarts = budget is not None or goal is not None, restarts is None
    budget = 100_000 * x.size if budget is None else count("budget", budget, most=2**62)
    enough = -math.inf if goal is None else constant("goal", goal, REAL)
    chains = min(max(budget // (20_000 * x.size), 1), 4) if chains is None else chains
    chains, restarts = count("chains", chains), _RESTARTS if restarts is None else restarts
    restarts = count("restarts", restarts, least=0)
    require_memory(_BYTES * chains * x.size, f"the starts of {chains:,} runs", "use fewer chains")

    with working_in("float64"):
        log = EvaluationLog(objective, box, x, objective.needs_host(host))
        log.evaluate(x)
        plan = Restarts(rule, chains, restarts, budget, enough, until_agreed, seed)
        steps = box.local_units(x) if sigma is None else None
        stages, failure = None, ""
        try:
            if (stop := _unless_noisy(plan, log, steps)) is None:
                draws = Draws(log, round_of(seed, _NOISE))
                stages = Stages(log, draws, budget, enough, round_of(seed, _STAGES))
                starts = chains * (1 if default_restarts else restarts + 1)
                stop = stages.run(starts, steps, whole_budget=whole_budget)
        except KeyboardInterrupt:
            stop = "interrupted"
        except InputError as error:
            early = not (stages or log.runs) and log.evaluations <= 2
            if early and function.label not in str(error):
                raise
            stop, failure = "error", f"After {log.evaluations:,} evaluations, {error}."

    replaced = not isinstance(rule.given(), CMA)
    status, message = verdict(stop, failure, log, stages, goal=enough, replaced=replaced)
    return Minimum(
        status=status,
        message=message,
        nature="estimate" if stages else "bound",
        position=shaped(log.x, start),
        value=log.value,
        mean=stages.mean if stages else None,
        stop=stop,
        evaluations=log.evaluations,
        runs=log.runs,
        history=log.history,
        settings={
            "strategy": describe(rule.given()),
            "function": describe(function),
            "dim": x.size,
            "start": describe(start),
            "sigma": describe(box.unit),
            "bounds": None if bounds is None else describe((box.low, box.high)),
            "budget": budget,
            "goal": goal,
            "chains": chains,
            "restarts": restarts,
            "host": bool(log.host),
            "seed": seed,
            "dtype": "float64",
        },
    )


def _unless_noisy(plan: Restarts, log: EvaluationLog, steps: np.ndarray | None) -> str | None:
    """Runs the plan, and returns its reason for stopping, or None as soon as noise shows."""
    if noise_of(log.objective.function):
        return None
    repeats = Repeats(log, plan.budget)
    try:
        repeats.test_start()
        stop = plan._replace(budget=repeats.search_budget).run(log, steps, repeats.test_if_due)
        repeats.test_answer()
    except NoiseError:
        return None
    return stop


def _as_strategy(given: Strategy | Function | None, dim: int) -> Evolution:
    if given is None:
        return cma(dim, active=True)
    if adopt(given) is None and callable(given):
        with attributing_errors(f"`{name_of(given)}`, which should make the strategy,"):
            given = given(dim)
    if (strategy := as_strategy(given)).dim not in (None, dim):
        raise InputError(f"start has {dim} numbers, but the strategy has dim {strategy.dim}")
    return strategy
