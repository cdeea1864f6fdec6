"""A pilot run: a few chains that are burned in, to find out where a kernel goes."""

from functools import cached_property

import numpy as np

from jbea.analysis.checks.check import Check
from jbea.analysis.checks.spread import COLLAPSED, SpreadRemains
from jbea.analysis.driver.driver import Driver
from jbea.analysis.driver.estimand import Estimand, stuck_share
from jbea.analysis.driver.sample_size import LEAST_PATIENCE, Doubling
from jbea.analysis.space import Space, space_of
from jbea.engine.ensemble import Ensemble
from jbea.engine.questions import checked
from jbea.engine.window import Window
from jbea.numerics.moments import Moments
from jbea.numerics.tails import heavy_tailed
from jbea.results import Arrays, Fault, PyTree, Status, mean_of

FIRST_STRETCH = 16  # steps
_LEAST_WAIT = 256  # steps of burn-in, however dear they are
_LOOKS, _NUMBERS = 16, 2**20  # at the chains for their space, and numbers in those, at most
_PRECISION, _SHARE = 0.03, 1 / 16  # of a variance, and of a budget that it is worth
_GONE = 1e100  # a coordinate past this is on its way to overflow
_NORMAL_MAD = 1.48  # a normal's standard deviation, in median absolute deviations
_FROZEN = Fault(Status.STUCK, "No chain moved. Check the start and the step size.")


class Pilot:
    """Burns in `chains`, which observe their positions as vectors. The first began at `start`.

    Attributes:
        fault: Why they have not `settled`, if they have not.
        burn_in: The steps that they took.
        escaped: Whether some of them ran off toward infinity.
        collapsed: Whether they all came to one point.
        moving: The share of their last steps that moved them.
        cloud: Where they are: a sample of the stationary distribution, if they settled. If they
            escaped, it is where they were early on, and the start for those already gone then.
        centre: The cloud's median.
        spread: Of each of its coordinates, by a measure that heavy tails do not upset.
    """

    def __init__(self, chains: Ensemble, start: np.ndarray, patience: int = 0) -> None:
        driver = Driver(chains, _Position())
        longest = max(chains.budget.over(chains.chains), _LEAST_WAIT, patience)
        self.settled = bool(driver.settle([0], Doubling(FIRST_STRETCH, longest)))
        self.fault = None if self.settled else driver.readings[0].fault
        first, last = driver.first[0], driver.last[0]
        if self.fault == COLLAPSED and (last.moments.last == start).all() and not first.moves.any():
            self.fault = _FROZEN
        self.escaped = not self.settled and bool(_gone(last).any())
        self.collapsed = self.fault == COLLAPSED
        self.moving = float(last.moves.mean() / last.steps)
        self.cloud: np.ndarray = last.moments.last
        if self.escaped:
            self.cloud = np.where(_gone(first)[:, None], start, first.moments.last)
        self.centre: np.ndarray = np.median(self.cloud, 0)
        spread = _NORMAL_MAD * np.median(np.abs(self.cloud - self.centre), 0)
        with np.errstate(over="ignore"):
            tied = np.maximum(self.cloud.std(0), spread.max() or 1)  # most chains are in one place
        self.spread: np.ndarray = np.where(spread > 0, spread, tied)
        if self.collapsed:
            self.spread = np.ones_like(spread)
        self.burn_in = chains.steps
        self._chains, self._stride = chains, max(last.steps // _LOOKS, 1)

    @cached_property
    def deviations(self) -> np.ndarray:
        """The coordinates' standard deviations, or their `spread` where those may not exist."""

        def measured() -> Arrays:
            fork = self._chains.fork()
            moments = fork.advance(self.burn_in, label="probing").moments
            while _is_rough(moments) and moments.steps < fork.budget.times(_SHARE).over(
                fork.chains
            ):
                moments = moments.then(fork.advance(moments.steps, label="probing").moments)
            heavy = heavy_tailed(moments.mean, moments.squares / moments.steps)
            rare = (self.cloud == self.centre).mean(0) > 1 / 2  # then the spread is no measure
            return {"x": np.where(heavy & ~rare, self.spread, moments.variance**0.5)}

        return checked("deviations", measured)["x"] if self.settled else self.spread

    @cached_property
    def space(self) -> Space:
        """From further draws of a copy of the chains, at uneven times in case of a period."""

        def draws() -> Arrays:
            fork = self._chains.fork()
            looks = range(min(max(_NUMBERS // self.cloud.size, 4), _LOOKS))
            windows = (fork.advance(self._stride + n, label="probing") for n in looks)
            return {"x": np.array([window.moments.last for window in windows])}

        return space_of(checked("draws of a pilot", draws)["x"])


@np.errstate(all="ignore")
def _is_rough(moments: Moments) -> bool:
    squares = mean_of(moments.squares / moments.steps + (moments.mean - moments.mean.mean(0)) ** 2)
    return bool(np.any(squares.stderr > _PRECISION * squares.value))


def _gone(window: Window) -> np.ndarray:
    """Which chains have run off. The engine holds one at the last place that was finite."""
    sizes = np.abs(window.moments.last).max(1)
    return np.asarray(sizes > np.where(window.health["undone"] > 0, _GONE**0.1, _GONE))


class _StaysFinite(Check):
    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return _gone(window).any()

    def fault(self, window: Window) -> Fault:
        return Fault(Status.UNSTABLE, "Chains ran off until they overflowed.")

    def lasts(self, earlier: Window, later: Window) -> bool:
        return True


class _Moves(Check):
    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return ~window.moves.any()

    def fault(self, window: Window) -> Fault:
        return _FROZEN

    def lasts(self, earlier: Window, later: Window) -> bool:
        return 2 * later.steps >= LEAST_PATIENCE


class _Position(Estimand):
    """No number is taken from it, so the checks of an average do not apply."""

    def samples(self, window: Window) -> PyTree:
        return window.moments.mean

    def checks(self) -> list[Check]:
        return [_StaysFinite(), SpreadRemains(), _Moves()]

    def settled(self, earlier: Window, later: Window) -> bool:
        return super().settled(earlier, later) and bool(later.moves.all())

    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        if not later.moves.any():
            return _FROZEN
        message = f"The chains had not settled after {steps:,} steps."
        return stuck_share(steps, later) or Fault(Status.UNCONVERGED, message)
