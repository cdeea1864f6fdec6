"""The error that all chains share, which their spread cannot show.

Over n steps, ln|x| changes by n times the exponent, plus a term of the order of 1 that depends on
the direction at the two ends. Where chance mixes the directions, that term averages out over the
chains. Where it does not, as in a rotation, a Jordan block or a cycle of updates, all chains share
it, and no burn-in removes it. It is then allowed, and counted in the error.
"""

import functools
import math
from dataclasses import replace

import numpy as np

from jbea.analysis.driver.driver import Driver, Reading
from jbea.analysis.driver.sample_size import Doubling, Goal
from jbea.engine.progress import spanning
from jbea.engine.window import Window
from jbea.numerics.convergence import DRIFTING, ROUNDING
from jbea.numerics.moments import Moments
from jbea.numerics.systematic import widened
from jbea.results import PyTree, mean_of

# No error is smaller: all chains share the rounding of constants that were made in float32.
LEAST_ERROR = float(np.finfo(np.float32).eps)
_LONG = 2048  # steps in a stretch, from which a shared term is told from a burn-in
_SHARED = 4  # the size of that term, which the tests of a long stretch take for noise
_MEASURED = 4096  # steps, over which a shared term too small to be seen is below the error
_PIECES = 16  # of a long stretch
_GAPS = 3  # times the gap between two parts of a measurement, which covers a Jordan block's bias
_ALIKE = 1e-9  # the spread of a direction, over chains or over steps, that counts as none
_FLAT = {"float32": ROUNDING, "float64": 1e-12}  # a change of the growth that is only rounding
_SUMS = "sums of growth"  # kept among a window's counts, since those add up over stretches


def at_rest(direction: Moments) -> bool:
    return bool(direction.squares.max() < _ALIKE**2 * direction.steps)


def shared_growth(reading: Reading) -> float:
    """How far a shared term may still move the growth of a step, at the end of this burn-in.

    Such a term falls as 1 / t at the slowest, and its mean over the measurement is in the error.
    """
    burn_in, steps = reading.burn_in or 0, reading.steps or 0
    if burn_in < 2 * _LONG:
        return 0.0
    return float(min(mean_of(reading.samples).stderr / _falling(burn_in, steps), 1) / burn_in)


def _falling(burn_in: float, steps: int) -> float:
    """The mean of 1 / t over a measurement."""
    return math.log1p(steps / burn_in) / steps


def growth_samples(window: Window) -> np.ndarray:
    """Of a window that a `TolerantDriver` has made."""
    growth = window.health[_SUMS][:, 0] / window.steps
    return widened(growth, math.hypot(LEAST_ERROR, _shared_error(window)))


def _shared_error(window: Window) -> float:
    """What a term that all chains share may have added to their means, if one shows."""
    steps = window.steps
    growth, variance, wandering, moment, time, square, turning = (window.health[_SUMS] / steps).T
    varying, error = math.sqrt(variance.mean()), 0.0
    if growth.std() * math.sqrt(steps) < varying / 4:  # so its steps cancel, as those of a cycle do
        # Or else all chains follow one chaotic orbit, whose error its pieces show.
        error = max(2 * varying / steps, math.sqrt(wandering.mean() / steps))
    if turning.any():
        error = max(error, _falling(time[0] - steps / 2, steps))
    if (spread := square[0] - time[0] ** 2) > 1 / 8:  # of the times of the stretches
        gap = mean_of((moment - growth * time) / spread * steps / 2)  # as between two halves
        if abs(gap.value) > DRIFTING * gap.stderr + _FLAT[window.dtype]:
            error = max(error, _GAPS * abs(gap.value), 1 / steps)
    return error


class _LongGoal(Goal):
    def first(self, burn_in: int) -> int:
        return self.sample_size.steps or max(burn_in, min(_MEASURED, self.budget), super().first(0))


class TolerantDriver(Driver):
    """Lets the tests of long stretches pass a shared term, and adds that term to the error."""

    least_burn_in = 0  # in steps, as far as the budget allows

    def advance(self, points: list[int], steps: int, label: str) -> dict[int, Window]:
        long = self.taken[points].max() + steps >= 2 * _LONG and steps >= _PIECES
        lengths = np.diff(np.linspace(0, steps, _PIECES + 1 if long else 2).astype(int)).tolist()
        advance = super().advance
        with spanning(steps):
            pieces = [advance(points, length, label) for length in lengths]
        return {point: self._blurred(point, [each[point] for each in pieces]) for point in points}

    def _blurred(self, point: int, pieces: list[Window]) -> Window:
        """Their window, with noise on each chain's means that is as large as a shared term."""
        window = functools.reduce(Window.then, pieces)
        value, direction = window.moments["value"], window.moments["direction"]
        growth, steps = value.mean, window.steps
        time = np.full(len(growth), self.taken[point] - steps / 2)
        long = self.taken[point] >= 2 * _LONG
        together = long and direction.mean.std(0).max() < _SHARED / steps
        turning = np.full(len(growth), together and not at_rest(direction))
        gaps = (each.steps * (each.moments["value"].mean - growth) for each in pieces)
        wandering = np.sum([gap**2 for gap in gaps], 0) / steps
        columns = [growth, value.squares / steps, wandering, growth * time, time, time**2, turning]
        sums = steps * np.stack(columns, 1)
        window = replace(window, health=window.health | {_SUMS: sums})
        if not long:
            return window
        draws = np.random.default_rng(int(self.taken[point])).standard_normal(len(growth))
        draws -= draws.mean()

        def blurred(moments: Moments, size: PyTree) -> Moments:
            mean = moments.mean + np.multiply.outer(draws, size) * math.sqrt(len(growth))
            squares = (moments.squares.T * np.exp(draws / 8)).T
            return replace(moments, mean=mean, squares=squares)

        # A direction that all chains share can be judged by its growth alone.
        allowed = np.where(direction.mean.std(0) < _ALIKE, 1, _SHARED / steps)
        # The pieces of one chaotic orbit differ by more than any shared term.
        shared = max(_SHARED / steps, math.sqrt(wandering.mean() / steps) * (growth.std() < _ALIKE))
        moments = {
            "value": blurred(value, shared),
            "direction": blurred(direction, allowed),
        }
        return replace(window, moments=window.moments | moments)

    def settle(self, points: list[int], doubling: Doubling) -> list[int]:
        least = min(max(doubling.least, self.least_burn_in), doubling.most // 2 + 1)
        return super().settle(points, doubling._replace(least=least))

    def measure(self, points: list[int], goal: Goal, latest: int) -> None:
        super().measure(points, _LongGoal(goal.sample_size, goal.excess, goal.budget), latest)
