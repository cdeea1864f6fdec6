"""CR = -E[ln eta] as an estimand, and the premises under which it is a convergence rate."""

import numpy as np

from jbea.analysis.estimation.estimand import Average
from jbea.analysis.estimation.settling import DRIFTING
from jbea.analysis.rates import growth
from jbea.analysis.rates.faults import blurred, runaway, unsettled
from jbea.analysis.rates.invariance import invariance
from jbea.analysis.rates.problem import Problem
from jbea.analysis.rates.scaling import scaling_invariance
from jbea.core.draws import Key
from jbea.core.pytree import replace
from jbea.core.vectors import shaped
from jbea.engine.starts import Starts, as_starts
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.es.chains import Normalized
from jbea.results import Document, Fault, score

_PATIENCE = 256  # generations of burn-in for each dimension: step sizes adapt at a rate of 1 / n
_FAR_START = 128  # generations in a stretch, within which a far start may still blur the ranks


def premises(problem: Problem) -> tuple[Fault | None, Document | None]:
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


class RateOf(Average):
    name = "rate"
    kernel: Normalized

    def __init__(self, problem: Problem) -> None:
        self.problem, self.kernel = problem, problem.kernel
        self.evaluations, self.patience = problem.evaluations, _PATIENCE * problem.dim

    def settings(self) -> Document:
        return self.problem.settings()

    def starts(self, chains: int) -> Starts:
        return as_starts(self.problem.start, None, chains)

    def samples(self, window: Window) -> np.ndarray:
        return -np.asarray(window.moments["log_eta"].mean)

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
        slope = growth.slope(self.kernel.strategy)
        found = growth.linear_growth(slope, self.problem.dim, part, key=key)
        exempt = all(map(growth.passes, found)) or growth.pinned(self.problem, key)
        faults = [
            None if exempt or growth.passes(each) else Fault("unstable", growth.explain(each))
            for each in found
        ]
        return faults if own else faults * grid.size

    def remark(self, key: Key) -> str:
        return growth.noise_remark(self.problem, key)

    def hopeless(self, earlier: Window, later: Window) -> bool:
        before, after = (window.moments["log_norm"] for window in (earlier, later))
        returning = score(after.last - before.last) < -DRIFTING
        return bool(runaway(self.problem, later)) or (after.steps > _FAR_START and not returning)

    def fault(self, window: Window, dtype: str, *, final: bool = False) -> Fault | None:
        lost, blur = runaway(self.problem, window), blurred(self.problem, window, dtype)
        # Ranks that rounding decides let sigma wander, so in float32 a runaway proves nothing.
        return blur or lost if dtype == "float32" else lost or blur

    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        return unsettled(steps, earlier, later)
