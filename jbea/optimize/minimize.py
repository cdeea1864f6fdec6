"""`jbea.minimize`: restarts of any strategy, side by side, with growing populations."""

import math
from pathlib import Path

import jax
import numpy as np

from jbea.core import limits
from jbea.core.border.adoption import adopt, as_strategy
from jbea.core.border.audit import PastTheEndError
from jbea.core.border.functions import blame, noise_of
from jbea.core.border.naming import describe, name_of
from jbea.core.border.probing import member
from jbea.core.constants import REAL, constant
from jbea.core.draws import Key, branch, seed_of
from jbea.core.precision import cast, working_in
from jbea.core.strategy import Evolution, Strategy
from jbea.core.vectors import as_position, flat, shaped
from jbea.engine.checkpoint import journal
from jbea.engine.checkpoint.identity import OtherComputationError
from jbea.engine.checkpoint.resumable import resumable
from jbea.es.chains import as_objective
from jbea.es.resizing import resized
from jbea.es.strategies.cma import cma
from jbea.optimize.box import Box, as_box
from jbea.optimize.ledger import SETTLED, Ledger
from jbea.optimize.restart import Minimizer
from jbea.optimize.rounds import Compiled, Hosted, Objective
from jbea.results import Document, Function, InputError, PyTree, Result, Status, count, result
from jbea.results.memory import require_memory

_RESTARTS = 9
_BYTES = 64  # for each coordinate of a start, while it is drawn and placed
_FAILURES = {
    "budget": (
        Status.UNCONVERGED,
        "The budget ran out before the best run had converged. Raise it.",
    ),
    "diverged": (Status.UNBOUNDED, "The value falls without end. Check the sign, or give bounds."),
    "breakdown": (Status.UNSTABLE, "The strategy's update gave NaN. Check its constants."),
    "flat": (
        Status.FLAT,
        "Every point tried has the same value. Start elsewhere, or change sigma.",
    ),
    "not_finite": (Status.NOT_FINITE, "No point tried has a finite value. Start elsewhere."),
    "stalled": (Status.STUCK, "The steps have collapsed on a slope. Try another strategy."),
    "interrupted": (Status.INCOMPLETE, "Interrupted."),
}


@result
class Minimum(Result):
    """The best point ever evaluated, whatever the status. A lower minimum may lie elsewhere.

    Attributes:
        position: Shaped like the start.
        value: The objective there, which bounds its minimum from above.
        stop: Why the search ended there. With the status `ok`: `goal`, `value_tolerance` (the
            values differ by rounding only), `step_tolerance` or `stagnation`. Otherwise `budget`,
            `diverged`, `breakdown`, `flat`, `not_finite`, `stalled`, `error` or `interrupted`.
        evaluations: Of the objective, in all.
        runs: The `population`, `evaluations`, `value` and `stop` of each.
        history: The best `value` against the `evaluations`.
    """

    question = "minimize"

    position: PyTree
    value: float
    stop: str
    evaluations: int
    runs: list[Document]
    history: dict[str, list[float]]


@resumable("minimize")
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
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Minimum:
    """Minimizes `f` without derivatives, in float64. NaN ranks last.

    Args:
        f: A function of one point.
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
        chains: Runs side by side; by default 4, or fewer if the budget is small.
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
    if noise_of(function):
        raise InputError("the best value of a noisy objective is mere luck: average the noise out")
    rule, objective = _as_strategy(strategy, x.size), Objective(function, start)
    until_agreed = budget is None and goal is None and restarts is None
    budget = 100_000 * x.size if budget is None else count("budget", budget, most=2**62)
    enough = -math.inf if goal is None else constant("goal", goal, REAL)
    chains = min(max(budget // (20_000 * x.size), 1), 4) if chains is None else chains
    chains, restarts = count("chains", chains), _RESTARTS if restarts is None else restarts
    restarts = count("restarts", restarts, least=0)
    require_memory(_BYTES * chains * x.size, f"the starts of {chains:,} runs", "use fewer chains")

    with working_in("float64"):
        ledger = Ledger(objective, box, x, not _traceable(objective) if host is None else host)
        ledger.evaluate(x)
        spendable = budget - min(4 * x.size, budget // 20)  # the rest is for `slopes`
        sizes = box.near(x) if sigma is None else None
        failure, earliest = "", int(sizes is not None)  # the round that first sees the whole box
        try:
            for round_ in range(restarts + 1):
                random = np.random.default_rng(branch(seed, round_))
                if sizes is None:
                    units, u = box, box.scattered(x, chains, random)
                    u[0] = u[0] if round_ else box.coordinates(x)
                else:  # from the best point, with steps that suit it
                    units = Box(box.low, box.high, sizes)
                    u = np.tile(units.coordinates(ledger.x), (chains, 1))
                finest = ledger.resolution / units.unit
                made = Minimizer(_grown(rule, 2**round_), units, finest, enough)
                if ledger.value <= enough or not _round(ledger, made, u, spendable, seed, round_):
                    break
                stops = {run["stop"] for run in ledger.runs}
                if "diverged" in stops or ledger.value <= enough or round_ == restarts:
                    break
                sizes, blind = ledger.slopes(spendable), stops == {"flat"} and round_ >= 2
                done = round_ >= earliest and sizes is None and (ledger.agreed() or blind)
                if until_agreed and done:
                    break
            stop = _stop(ledger, enough, budget)
        except KeyboardInterrupt:
            stop = "interrupted"
        except InputError as error:
            early = ledger.evaluations == 1 and function.label not in str(error)
            if early or isinstance(error, OtherComputationError):
                raise
            stop, failure = "error", f"After {ledger.evaluations:,} evaluations, {error}."

    status, message = (Status.FAILED, failure) if failure else _FAILURES.get(stop, (Status.OK, ""))
    if stop in SETTLED:
        message = f"{len(ledger.agreeing())} of {len(ledger.runs)} runs reached this value."
        if len(ledger.agreeing()) < 2:
            message += " A lower one may exist."
        elif len(ledger.agreeing()) < len(ledger.runs):
            message += " That shows it is easy to find, not that none is lower."
        message += " It misses the goal." * (goal is not None)
    if stop in ("interrupted", "error") and journal.active():
        message += " Repeat the call, with the same checkpoint, to go on."
    if ledger.nan:
        message += f" The objective was NaN {ledger.nan:,} times."
    return Minimum(
        status=status,
        message=message.strip(),
        nature="bound",
        position=shaped(ledger.x, start),
        value=ledger.value,
        stop=stop,
        evaluations=ledger.evaluations,
        runs=ledger.runs,
        history=ledger.history,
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
            "host": bool(ledger.host),
            "seed": seed,
            "dtype": "float64",
        },
    )


def _as_strategy(given: Strategy | Function | None, dim: int) -> Evolution:
    if given is None:
        return cma(dim, active=True)
    if adopt(given) is None and callable(given):
        with blame(f"`{name_of(given)}`, which should make the strategy,"):
            given = given(dim)
    if (strategy := as_strategy(given)).dim not in (None, dim):
        raise InputError(f"start has {dim} numbers, but the strategy has dim {strategy.dim}")
    return strategy


def _grown(strategy: Evolution, factor: int) -> PyTree:
    if factor > 1 and strategy.maker() and (population := member(strategy.given(), "population")):
        strategy = resized(strategy, {"population": min(factor * population, limits.OFFSPRING)})
    return strategy.given()


def _traceable(objective: Objective) -> bool:
    """A function that fails for another reason will fail again, with its cause, on the host."""
    try:
        jax.eval_shape(lambda x: objective.traced(x), flat(objective.like)[None])
    except PastTheEndError:
        raise
    except InputError:
        return False
    return True


def _round(
    ledger: Ledger, minimizer: Minimizer, u: np.ndarray, budget: int, seed: int, number: int
) -> bool:
    """Runs from each row of `u`. Returns whether all have stopped within the budget."""
    key = branch(seed, number)
    runs: Hosted | Compiled = (
        Hosted(minimizer, ledger.evaluate, u, key)
        if ledger.host
        else Compiled(minimizer, ledger.objective, u, key)
    )
    try:
        while going := int(np.sum(runs.record.stop == 0)):
            most = (budget - ledger.evaluations) // (going * runs.population)
            if most < 1 or ledger.value <= minimizer.goal:
                return False
            before = runs.record
            runs.advance(most)
            if not ledger.host:
                ledger.absorb(before, runs.record, runs.population)
        return True
    finally:
        ledger.close(runs.record, runs.population)


def _stop(ledger: Ledger, goal: float, budget: int) -> str:
    if ledger.value <= goal:
        return "goal" if goal > -math.inf else "diverged"
    stops = [run["stop"] for run in ledger.agreeing()]
    if ledger.value == math.inf:
        return "not_finite"
    if ledger.value == ledger.highest and "flat" in stops:
        return "flat"
    if not stops:  # no run came back to the start's value
        stops = [run["stop"] for run in ledger.runs]
    stop = next((stop for stop in stops if stop not in ("budget", "flat")), "budget")
    return "stalled" if stop in SETTLED and ledger.slopes(budget) is not None else stop
