"""CR = -E[ln eta] as an estimand, and the premises under which it is a convergence rate."""

import jax
import numpy as np
from jax import Array

from jbea.analysis.estimation.estimand import Average, Inspector
from jbea.analysis.estimation.settling import DRIFTING
from jbea.analysis.rate import growth
from jbea.analysis.rate.faults import blurred, runaway, swamped, unsettled
from jbea.analysis.rate.invariance import explain, invariance
from jbea.analysis.rate.paths import departures
from jbea.analysis.rate.problem import Problem
from jbea.analysis.rate.scaling import scaling_invariance
from jbea.core.adapters.functions import ScalarFunction, noise_of
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import unwrapped
from jbea.core.adapters.strategies import ForeignStrategy
from jbea.core.draws import Key
from jbea.core.pytree import replace
from jbea.core.strategy import Evolution, Explained
from jbea.core.vectors import flat, shaped
from jbea.engine.batching.once import probe
from jbea.engine.starts import Starts, as_starts
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.es.chains import ChainState, Normalized
from jbea.es.reduction import isotropic
from jbea.results import Arrays, Document, Fault, PyTree, Status, score

_PATIENCE = 256  # generations of burn-in for each dimension: step sizes adapt at a rate of 1 / n
_HEAVIEST = 2  # weight of ln|X|. Past 1 that of ln sigma is negative, which pays a little
_BATCH = 256  # points in one call of the objective
_FAR_START = 128  # generations in a stretch, within which a far start may still blur the ranks
_RUNTIME = "`runtime` gives the evaluations to a target on any function."
_LOCAL = f"If it is smooth, local=True (--local) gives the rate near a minimum. {_RUNTIME}"


def premises(problem: Problem) -> tuple[Fault | None, Document | None]:
    """What keeps Z from being a Markov chain, if anything, and a counterexample."""
    if problem.fault:
        return problem.fault, None
    kernel = problem.kernel
    optimum = shaped(problem.centre, problem.start)
    scaling = scaling_invariance(kernel.objective, key=0, optimum=optimum)
    if not scaling.holds:
        advice = _LOCAL if not noise_of(kernel.objective) else _RUNTIME
        message = f"{scaling.message} {advice}"
        return Fault(Status.NOT_SCALING_INVARIANT, message), scaling.counterexample
    if isotropic(kernel.strategy):
        return None, None
    return refusal(problem, invariance(kernel.strategy, key=0, dim=problem.dim).counterexamples)


def refusal(
    problem: Problem, examples: dict[str, Document]
) -> tuple[Fault | None, Document | None]:
    """The first counterexample that bears on the problem."""
    for name, example in examples.items():
        if name != "translation" or problem.shifted:
            message = explain(name_of(problem.kernel.strategy), name, example)
            if isinstance(own := unwrapped(problem.kernel.strategy), Explained):
                message = f"{own.obstacles()} {message} {_RUNTIME}".strip()
            return Fault(Status.NOT_INVARIANT, message), example
    return None, None


class RateOf(Average):
    name = "rate"
    kernel: Normalized

    def __init__(self, problem: Problem, grid: Grid | None = None) -> None:
        self.problem, self.kernel, self.grid = problem, problem.kernel, grid
        self.evaluations, self.patience = problem.evaluations, _PATIENCE * problem.size
        self.dtype, self.marked = problem.dtype, not problem.kernel.reduced

    def settings(self) -> Document:
        return self.problem.settings()

    def starts(self, chains: int) -> Starts:
        return as_starts(self.problem.start, None, chains)

    def samples(self, window: Window) -> np.ndarray:
        """The fall of ln sigma, or of ln|X|, or the mixture of the two that varies least."""
        fall, norms = -np.asarray(window.moments["log_eta"].mean), window.moments["log_norm"]
        if window.before is None:
            return fall
        more = (window.before["log_norm"] - norms.last) / norms.steps  # that ln|X| falls by
        weight = -np.mean((fall - fall.mean()) * more) / (more.var() or 1)
        return np.asarray(fall + np.clip(weight, 0, _HEAVIEST) * more)

    def on(self, grid: Grid) -> "RateOf":
        return RateOf(self.problem, grid)

    def _at(self, point: int) -> Normalized:
        return self.grid.kernel_at(self.kernel, point) if self.grid else self.kernel

    def _own(self, states: PyTree) -> PyTree:
        return states.inner if self.grid else states

    def marks(self, states: PyTree, points: int) -> Arrays:
        """The direction of Z may be slow too. Only the objective tells two directions apart."""
        if not self.marked:
            return {}
        z = flat(self._own(states).position, 1).reshape(points, -1, self.problem.dim)
        heights = [
            _heights(self._at(point), self.problem.start, z[point]) for point in range(points)
        ]
        return {"the direction of Z": np.concatenate(heights).astype(np.float32)}

    def inspector(self, point: int) -> Inspector | None:
        """Our own strategies carry their invariances."""
        if not isinstance(self.kernel.rule, ForeignStrategy):
            return None
        rule = self._at(point).rule

        def inspect(states: PyTree, steps: int) -> Fault | None:
            return self.late_flaw(rule, self._own(states), steps)

        return inspect

    def late_flaw(self, rule: Evolution, states: ChainState, steps: int) -> Fault | None:
        ignored = () if self.problem.shifted else ("translation",)
        return refusal(self.problem, departures(rule, states, steps, *ignored))[0]

    def premises(self, grid: Grid) -> list[Fault | None]:
        """A constant seldom bears on invariance, so the ends of the grid speak for the rest."""

        def at(point: int) -> Fault | None:
            return premises(replace(self.problem, kernel=grid.kernel_at(self.kernel, point)))[0]

        doubted = any(at(point) for point in {0, grid.size - 1})
        return [at(point) if doubted else None for point in range(grid.size)]

    def screen(self, grid: Grid, key: Key) -> list[Fault | None]:
        """Which points fail on a linear function."""
        own = [index for index, path in enumerate(grid.paths) if path[0] == "strategy"]
        part = Grid(tuple(grid.paths[i] for i in own), tuple(grid.columns[i] for i in own))
        found = growth.linear_growth(self.problem, part, key=key)
        exempt = all(map(growth.passes, found)) or growth.pinned(self.problem, key)
        faults = [
            None if exempt or growth.passes(each) else Fault(Status.UNSTABLE, growth.explain(each))
            for each in found
        ]
        return faults if own else faults * grid.size

    def remark(self, key: Key) -> str:
        own = unwrapped(self.kernel.strategy)
        caveat = own.caveat() if isinstance(own, Explained) else ""
        remarks = self.problem.remark, caveat, growth.noise_remark(self.problem, key)
        return " ".join(filter(None, remarks))

    def completed(self, grid: Grid) -> tuple[Grid, list[Fault | None]]:
        return self.problem.completed(grid)

    def hopeless(self, earlier: Window, later: Window) -> bool:
        before, after = (window.moments["log_norm"] for window in (earlier, later))
        returning = score(after.last - before.last) < -DRIFTING
        return bool(runaway(self.problem, later)) or (after.steps > _FAR_START and not returning)

    def fault(self, window: Window, dtype: str, *, final: bool = False) -> Fault | None:
        lost, blur = runaway(self.problem, window), blurred(self.problem, window, dtype)
        # Ranks that rounding decides let sigma wander, so in float32 a runaway proves nothing.
        found = blur or lost if dtype == "float32" else lost or blur
        return found or (swamped(window, self.samples(window)) if final else None)

    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        return unsettled(steps, earlier, later)


def _heights(kernel: Normalized, like: PyTree, z: np.ndarray) -> np.ndarray:
    """In batches of one size, so that nothing compiles twice."""
    with np.errstate(all="ignore"):
        units = z / np.hypot.reduce(z, 1, keepdims=True)
    points = np.resize(
        flat(kernel.optimum) + kernel.radius * units, (-(-len(z) // _BATCH), _BATCH, z.shape[1])
    )
    return np.concatenate([_values(kernel.objective, shaped(x, like)) for x in points])[: len(z)]


@probe
def _values(objective: ScalarFunction, points: PyTree) -> Array:
    noise = [jax.random.key(0)] * bool(noise_of(objective))
    return jax.vmap(lambda x: objective(x, *noise))(points)
