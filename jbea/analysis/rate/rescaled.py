"""The rate of a strategy with any state: the fall of ln|X| in its rescaled run."""

import dataclasses
import math
from dataclasses import dataclass

import jax
import numpy as np

from jbea.analysis.checks import CHECKS
from jbea.analysis.checks.check import Check
from jbea.analysis.checks.spread import SpreadShared
from jbea.analysis.driver.driver import Driver, Reading
from jbea.analysis.driver.estimand import drifts
from jbea.analysis.rate.checks import RanksResolved, UpdateFinite
from jbea.analysis.rate.estimand import RateOf, invariances, refusal
from jbea.analysis.rate.problem import Problem
from jbea.analysis.rate.stalls import RARE, FewStall, of_the_others, share_of, stalled, told
from jbea.core.draws import Key
from jbea.core.pytree import replace
from jbea.core.vectors import flat
from jbea.engine.blocks import numbered
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.es.chains import ChainState
from jbea.es.normalization import normalized_for, value_degree
from jbea.es.normalized_chain import Normalized
from jbea.es.rescaled_chain import PAUSE, Rescaled
from jbea.es.scaling.twins import GENERATIONS, Subject
from jbea.numerics.convergence import CALM, DRIFTING, correlated, shifted
from jbea.numerics.systematic import widened
from jbea.results import Arrays, Estimate, Fault, PyTree, Status

_LONG = 4096  # generations in a stretch, after which the slope alone may show that it has settled
_FALLEN = 4  # of ln|X| in such a stretch: less may be the tail of a convergence that is not linear
_SLIGHT = 0.005  # the share of the rate by which the slope of such a stretch may still change
_CONSTANT = 1e-5  # an error of the growth on a slope that leaves no room for a random walk
_OWN = "search.location.own."  # the path of the strategy's state in the chain's


def rate_estimand(problem: Problem) -> RateOf:
    return RescaledRate(problem) if isinstance(problem.kernel, Rescaled) else RateOf(problem)


class RescaledRate(RateOf):
    """In a population some members may fall ever further behind the best, as in a swarm.

    Its state then never settles, while its slope does. So the burn-in waits for the whole state,
    but only for so long. After that the error includes what the slope was still changing by.
    """

    kernel: Rescaled

    def __init__(self, problem: Problem, grid: Grid | None = None) -> None:
        super().__init__(problem, grid)
        self.degrees, self.constant_parts = self.kernel.degrees, None
        self.inspects &= self.degrees.scalable
        self.needs_growth = self.degrees.translates and not self.degrees.population
        # The shape of a population settles more slowly than its size, and is not observed.
        self.confirmed_below = _LONG // 4 * self.degrees.population
        self.patience = max(self.patience, 4 * _LONG * self.degrees.population)

    def samples(self, window: Window) -> PyTree:
        return of_the_others(window.moments["fall"].mean, stalled(window))

    def checks(self) -> list[Check]:
        comparisons = max(self.problem.candidates - 1, 1)
        ranks = (_RunningRanks(dtype, comparisons, 0.0) for dtype in ("float32", "float64"))
        few = FewStall(RARE if self.degrees.population else 0.0)
        return [_ShortOfTheOptimum(), few, UpdateFinite(), *ranks, _LagsFit(), *CHECKS]

    def watched(self, path: str) -> str | None:
        """A field that has a degree is watched in units of the distance, by `derived` or `lags`."""
        names = self.degrees.fields.names
        scaled = {names[leaf] for leaf in self.degrees.lengths.powers | self.degrees.values.powers}
        name = path.partition(_OWN)[2]
        return name if name and name not in scaled else None

    def derived(self, states: PyTree) -> Arrays:
        found, location = super().derived(states), self._own(states).search.location
        if self.degrees.population:
            return found
        leaves, distances = jax.tree.leaves(location.own), np.hypot.reduce(location.mean, 1)
        for leaf in self.degrees.lengths.powers:
            powers, shifts = (np.ravel(each)[None] for each in self.degrees.lengths.at(leaf))
            with np.errstate(all="ignore"):
                sizes = flat(leaves[leaf], 1) / distances[:, None] ** powers
                sizes = np.abs(sizes - shifts * np.log(distances)[:, None])
            kept = np.unique(np.linspace(0, sizes.shape[1] - 1, 64).astype(int))
            found[f"the state's `{self.degrees.fields.names[leaf]}`"] = sizes[:, kept]
        return found

    def departure(self, kernel: Normalized, states: ChainState, steps: int) -> Fault | None:
        return self._departure(kernel, list(numbered(states.search.location.own).values()), steps)

    def departure_from_the_start(self, steps: int) -> Fault | None:
        return self._departure(self.kernel, self.degrees.reached, steps)

    def _departure(self, kernel: Normalized, states: list[np.ndarray], steps: int) -> Fault | None:
        subject, turns = Subject(kernel.strategy, self.problem.dim), max(steps // GENERATIONS, 1)
        example = self.degrees.departure(subject, states, turns)
        return refusal(self.problem, {"scale": example} if example else {})[0]

    def fault_at(self, kernel: Normalized) -> Fault | None:
        """The chain scales as it was found to at the constants given, which must hold here too."""
        start = self.problem.start
        own = normalized_for(kernel.strategy, kernel.objective, kernel.optimum, kernel.sigma, start)
        if fault := invariances(replace(self.problem, kernel=own))[0]:
            return fault
        degree, subject = self.kernel.value_degree, Subject(kernel.strategy, self.problem.dim)
        if degree is None:
            suits = not isinstance(own, Rescaled) or own.degrees.ranks
        else:
            suits = math.isclose(value_degree(kernel, start, exactly=False) or 0, degree)
        if suits and not self.degrees.departure(subject, self.degrees.reached):
            return None
        return Fault(
            Status.NOT_INVARIANT,
            "The state or the function scales in another way here than at the constants given. "
            "Give constants like these.",
        )

    def whole_state_settled(self, earlier: Window, later: Window) -> bool:
        return super().settled(*_running(earlier, later))

    def settled(self, earlier: Window, later: Window) -> bool:
        if stalled(later).mean() > RARE:
            return False
        if self.whole_state_settled(earlier, later):
            return True
        before, after = _slopes(earlier, later)
        long = later.steps >= _LONG and later.steps * abs(after.mean()) > _FALLEN
        steady = not (_changed(before, after, CALM) or correlated(before, after))
        return bool(self.degrees.population and long and steady)

    def drifting(self, first: Window, second: Window) -> bool:
        if self.degrees.population and first.steps >= _LONG // 4:
            return _changed(*_slopes(first, second), DRIFTING)
        return drifts(*_running(first, second))

    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        before, after = (window.moments["fall"].mean.mean() for window in (earlier, later))
        seen = (
            f"the slope of ln|X| went from {-before:.3g} to {-after:.3g} in the last two stretches"
        )
        if later.steps * abs(after) < _FALLEN:
            seen += ", so that no linear convergence shows"
        elif later.health["resumed"].any():
            seen += f", and runs pause for over {PAUSE} generations"
        return Fault(
            Status.UNCONVERGED,
            f"After {steps:,} generations the runs had not settled: {seen}. Raise max_burn_in.",
        )

    def stalled(self, window: Window) -> Estimate:
        return share_of(stalled(window))

    def completed(self, driver: Driver, point: int, window: Window) -> Window:
        """A run that is about to stall must be left out too, so at any sign of one all go on."""
        if not (stalled(window).any() or SpreadShared().fails(window, self.samples(window))):
            return window
        more = driver.advance([point], 4 * PAUSE, "looking for stalls")[point]
        return dataclasses.replace(
            window,
            moments=window.moments | {"paused": window.then(more).moments["paused"]},
            health=window.health | {"resumed": window.then(more).health["resumed"]},
        )

    def grows(self, slope: Estimate) -> bool:
        """A step that stays as it is on a slope, as in a compass search, gets there too."""
        return super().grows(slope) or max(abs(slope.value) / 16, slope.stderr) < _CONSTANT

    def remark(self, key: Key) -> str:
        remarks = [super().remark(key)]
        if not self.degrees.translates:
            remarks.append(
                "The strategy is not translation-invariant: this rate needs the optimum at 0."
            )
        if self.degrees.deterministic:
            remarks.append("It draws no random numbers, so the runs start 10% apart.")
        return " ".join(filter(None, remarks))

    def qualified(self, driver: Driver, point: int, reading: Reading) -> Reading:
        earlier, later, remarks = driver.before_last[point], driver.last[point], []
        if stalled(window := driver.measured[point]).any():
            remarks.append(
                f"{told(stalled(window))} stalled within {driver.taken[point]:,} generations. "
                "The rate is that of the others."
            )
        samples = reading.samples
        if not (point in driver.scattered or self.whole_state_settled(earlier, later)):
            # If its bias falls as 1 / sqrt(t) or faster, the slope has less than this still to go.
            change = abs(_slopes(earlier, later)[0].mean() - samples.mean())
            samples = widened(samples, change)
            remarks.append(
                "Some members were still falling behind the best, so the error includes the last "
                f"change of the slope, {change:.1g}."
            )
        if self.degrees.deterministic:  # its runs may share the phase of a cycle
            samples = widened(samples, 2 * window.moments["fall"].variance ** 0.5 / reading.steps)
        return reading._replace(samples=samples, remark=" ".join(remarks))


def _running(earlier: Window, later: Window) -> tuple[Window, Window]:
    running = ~stalled(later)
    return earlier.of(running), later.of(running)


def _slopes(earlier: Window, later: Window) -> tuple[np.ndarray, np.ndarray]:
    before, after = (window.moments["fall"].mean[:, None] for window in _running(earlier, later))
    return before, after


def _changed(before: np.ndarray, after: np.ndarray, threshold: float) -> bool:
    slight = abs(after.mean() - before.mean()) < _SLIGHT * abs(after.mean())
    return bool(shifted(before, after, threshold) and not slight)


class _ShortOfTheOptimum(Check):
    """Points that are made by sums and differences of others may cancel to exactly 0."""

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return window.health["exact"].any()

    def fault(self, window: Window) -> Fault:
        return Fault(
            Status.STUCK,
            f"{told(window.health['exact'] > 0)} are at the optimum exactly, where the distance "
            "has no logarithm. Either they started there, or their steps have cancelled all the "
            "digits of the start, as steps on a grid do. `runtime` counts the way to a target.",
        )

    def lasts(self, earlier: Window, later: Window) -> bool:
        return later.steps > PAUSE


class _RunningRanks(RanksResolved):
    """Of the runs that have not stalled. The spread of a population tells nothing of its ranks."""

    def _ties_and_norm(self, window: Window) -> tuple[PyTree, PyTree]:
        ties = window.health["ties"] * (window.moments["paused"].mean == 0)
        # A few runs that are about to stall tie too, where a plateau would make most do so.
        ties = ties.__array_namespace__().sort(ties)[: math.ceil((1 - RARE) * len(ties))]
        ties = ties.mean() / window.steps / self.comparisons
        return ties, super()._ties_and_norm(window)[1]

    def lasts(self, earlier: Window, later: Window) -> bool:
        """Runs that are about to stall tie too, and then that is the cause."""
        return later.steps > 4 * PAUSE and super().lasts(earlier, later)


@dataclass(frozen=True)
class _LagsFit(Check):
    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return window.dtype == "float32" and window.health["lagging"].any()

    def fault(self, window: Window) -> Fault:
        return Fault(
            Status.IMPRECISE,
            "Some members lag further behind the best than float32 can hold. Use dtype float64.",
        )
