"""The Lyapunov exponent as an estimand: the stationary mean of the logarithm of a step's factor.

Over n steps, ln|x| changes by n times the exponent, plus a term of the order of 1 that depends on
the direction at the two ends. Where chance mixes the directions, that term averages out over the
chains. Where it does not, as in a rotation, a Jordan block or a cycle of updates, all chains share
it, and no burn-in removes it. It is then allowed, and counted in the error.
"""

import copy
import math
import zlib
from dataclasses import replace

import numpy as np

from jbea.analysis.checks import CHECKS
from jbea.analysis.checks.check import Check
from jbea.analysis.driver.driver import Driver, Reading
from jbea.analysis.driver.sample_size import Doubling, Goal
from jbea.analysis.driver.survey import Average
from jbea.analysis.exponents.checks import Commutes, DigitsRemain, NeverZero
from jbea.analysis.exponents.degrees import tested_scaling
from jbea.analysis.exponents.rescaled import Rescaled
from jbea.core.adapters.adoption import as_homogeneous
from jbea.core.adapters.naming import describe
from jbea.core.draws import Key
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts, as_starts
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.numerics.convergence import DRIFTING, ROUNDING, correlated, settled
from jbea.numerics.moments import Moments
from jbea.results import Document, Fault, PyTree, Status, mean_of

# No error is smaller: all chains share the rounding of constants that were made in float32.
LEAST_ERROR = float(np.finfo(np.float32).eps)
_LONG = 2048  # steps in a stretch, from which a shared term is told from a burn-in
_SHARED = 4  # the size of that term, which the tests of a long stretch take for noise
_MEASURED = 4096  # steps, over which a shared term too small to be seen is below the error
_GAPS = 3  # times the gap between two parts of a measurement, which covers a Jordan block's bias
_ALIKE = 1e-9  # the spread of a direction, over chains or over steps, that counts as none
_FLAT = {"float32": ROUNDING, "float64": 1e-12}  # a change of the growth that is only rounding
_SUMS = "sums of growth"  # kept among a window's counts, since those add up over stretches


def widened(samples: np.ndarray, error: float) -> np.ndarray:
    """Samples with the same mean, whose standard error has `error` added in squares.

    The signs are drawn anew for other samples, so the errors of two points add in a difference.
    """
    random = np.random.default_rng(zlib.crc32(np.float32(samples.mean(0)).tobytes()))
    signs = random.permutation(len(samples)) % 2 - 0.5
    signs = (signs - signs.mean()) / signs.std()
    return np.asarray((samples.T + signs * error * math.sqrt(len(samples) - 1)).T)


class ExponentOf(Average):
    """Attributes:
    tested: How the kernel scales, at the constants that it was given.
    least_burn_in: In steps, as far as the budget allows.
    """

    name, title, sense, dtype = "mean", "lyapunov_exponent", -1, "float64"
    kernel: Rescaled
    least_burn_in = 0

    def __init__(self, kernel: object, start: PyTree, starts: PyTree) -> None:
        inner = as_homogeneous(kernel)
        self._starts = as_starts(start, starts, None, inner)
        self.tested = tested_scaling(inner, self._starts)
        self.kernel = Rescaled(inner, self.tested.scaling)

    def settings(self) -> Document:
        return {
            "kernel": describe(self.kernel.kernel),
            "start": describe(self._starts.point),
            "starts": describe(self._starts.draw or self._starts.points),
            "observable": self.title,
        }

    def of(self, kernel: Rescaled) -> "ExponentOf":
        """The same for a copy of the kernel that has other constants."""
        other = copy.copy(self)
        other.kernel = kernel
        return other

    def starts(self, chains: int) -> Starts:
        return self._starts.repeated(chains)

    def screened(self, grid: Grid, key: Key) -> tuple[Grid, list[Fault | None]]:
        return grid, [self.tested.fault] * grid.size

    def driver(self, ensemble: Ensemble, grid: Grid) -> Driver:
        return _Tolerant(ensemble, self, grid.size)

    def samples(self, window: Window) -> np.ndarray:
        growth = window.health[_SUMS][:, 0] / window.steps
        return widened(growth, math.hypot(LEAST_ERROR, _shared_error(window)))

    def checks(self) -> list[Check]:
        return [Commutes(), NeverZero(), DigitsRemain(), *CHECKS]

    def watched(self, path: str) -> str | None:
        return path.removeprefix("inner.")

    def settled(self, earlier: Window, later: Window) -> bool:
        """The growth must have settled, and the direction too unless it has come to rest."""
        growth, direction = (_means(name, earlier, later) for name in ("value", "direction"))
        calm = _at_rest(later.moments["direction"]) or settled(*direction, "float32")
        return bool(calm and settled(*growth, later.dtype))

    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        if correlated(*_means("value", earlier, later)):
            seen = (
                "the chains still grew at rates of their own. They are slow, or are trapped in "
                "regimes or directions that have different exponents"
            )
        elif correlated(*_means("direction", earlier, later)):
            seen = (
                "the chains had not forgotten their directions. They are slow, or two directions "
                "that never mix have about the same exponent, and then the larger of the two "
                "seems to grow faster than either"
            )
        else:
            seen = "the growth or the direction of the state was still changing"
        return Fault(Status.UNCONVERGED, f"After {steps:,} steps {seen}. Raise max_burn_in.")

    def remark(self, key: Key) -> str:
        remarks = []
        if not self.tested.scaling.exact:
            remarks.append(
                "The kernel commutes with scaling only far from 0, and was measured there."
            )
        if self.tested.unscaled:
            scaled, unscaled = (
                ", ".join(f"`{name}`" for name in names)
                for names in (self.tested.scaled, self.tested.unscaled)
            )
            remarks.append(f"The size is that of {scaled}, without {unscaled}.")
        return " ".join(remarks)


def _at_rest(direction: Moments) -> bool:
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


def _shared_error(window: Window) -> float:
    """What a term that all chains share may have added to their means, if one shows."""
    steps = window.steps
    growth, variance, moment, time, square, turning = (window.health[_SUMS] / steps).T
    varying, error = math.sqrt(variance.mean()), 0.0
    if growth.std() * math.sqrt(steps) < varying / 4:  # so its steps cancel, as those of a cycle do
        error = 2 * varying / steps
    if turning.any():
        error = max(error, _falling(time[0] - steps / 2, steps))
    if (spread := square[0] - time[0] ** 2) > 1 / 8:  # of the times of the stretches
        gap = mean_of((moment - growth * time) / spread * steps / 2)  # as between two halves
        if abs(gap.value) > DRIFTING * gap.stderr + _FLAT[window.dtype]:
            error = max(error, _GAPS * abs(gap.value), 1 / steps)
    return error


def _means(name: str, earlier: Window, later: Window) -> tuple[np.ndarray, np.ndarray]:
    before, after = (w.moments[name].mean.reshape(len(w.moves), -1) for w in (earlier, later))
    return before, after


class _LongGoal(Goal):
    def first(self, burn_in: int) -> int:
        return self.sample_size.steps or max(burn_in, min(_MEASURED, self.budget), super().first(0))


class _Tolerant(Driver):
    """Lets the tests of long stretches pass a shared term, and adds that term to the error."""

    estimand: ExponentOf

    def advance(self, points: list[int], steps: int, label: str) -> dict[int, Window]:
        windows = super().advance(points, steps, label)
        return {point: self._blurred(point, window) for point, window in windows.items()}

    def _blurred(self, point: int, window: Window) -> Window:
        """With noise on each chain's means, as large as a shared term may be."""
        value, direction = window.moments["value"], window.moments["direction"]
        growth, steps = value.mean, window.steps
        time = np.full(len(growth), self.taken[point] - steps / 2)
        long = self.taken[point] >= 2 * _LONG
        together = long and direction.mean.std(0).max() < _SHARED / steps
        turning = np.full(len(growth), together and not _at_rest(direction))
        sums = steps * np.stack(
            [growth, value.squares / steps, growth * time, time, time**2, turning], 1
        )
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
        moments = {
            "value": blurred(value, _SHARED / steps),
            "direction": blurred(direction, allowed),
        }
        return replace(window, moments=window.moments | moments)

    def settle(self, points: list[int], doubling: Doubling) -> list[int]:
        least = min(max(doubling.least, self.estimand.least_burn_in), doubling.most // 2 + 1)
        return super().settle(points, doubling._replace(least=least))

    def measure(self, points: list[int], goal: Goal, latest: int) -> None:
        super().measure(points, _LongGoal(goal.sample_size, goal.excess, goal.budget), latest)
