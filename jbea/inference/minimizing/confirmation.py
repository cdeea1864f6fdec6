"""The test of whether a point at which a run has ended is a local minimum.

On a sharp ridge, such as that of an exact penalty, a strategy's steps collapse although the value
still falls along the ridge, and no step along an axis shows it. But runs that begin beside a
minimum return to it, while those that begin beside such a point end scattered along the ridge.
"""

from collections.abc import Callable

import numpy as np

from jbea.inference.minimizing.evaluation_log import SAME_VALUE, SETTLED, EvaluationLog
from jbea.results import PyTree

_STEP = 1e-3  # of a coordinate's scale: the first steps of the runs that begin beside the point
_RETURNED = 1 / 300  # of those steps, within which a run has returned. Few get there by chance
_RETURNS = 2  # that confirm a minimum
_FALLS = 3  # to a lower point elsewhere, that refute one
_TRIALS = 8  # runs that end higher. On a slope, each would have ended lower half of the time
_FINER = 30  # the factor by which the steps shrink after half of those, for a rugged function
_LONGER = 16  # times the step, a parabola rises 256 times as much, and a kink 16 times
_ROUNDING = 64 * np.finfo(float).eps

# Runs from the log's best point with the given steps, until they stop or the test of their records
# holds. Returns those records, and whether the budget sufficed.
Rerun = Callable[[np.ndarray, Callable[[PyTree], bool]], tuple[PyTree, bool]]


class Confirmation:
    """Keeps the verdict on the best point, so that no point is tested twice."""

    def __init__(self, log: EvaluationLog, rerun: Rerun) -> None:
        self._log, self._rerun = log, rerun
        self._tested: tuple[np.ndarray, float] | None = None
        self._doubt = ""

    def doubt(self, budget: int) -> str:
        """Returns nothing for a minimum, `budget` if the test was cut short, and else `ridge`."""
        log = self._log
        here = [run["stop"] for run in log.agreeing() if run["stop"] in SETTLED]
        anywhere = sum(run["stop"] in SETTLED for run in log.runs)
        if len(here) == anywhere >= _RETURNS:
            return ""
        if not (self._tested and log.is_best(*self._tested)) or self._doubt == "budget":
            stagnant = set(here) == {"stagnation"}
            rise = self._rise_at_a_kink(budget)
            self._doubt = self._by_reruns(rise) if rise or stagnant else ""
            self._tested = log.x, log.value
            here = [run["stop"] for run in log.agreeing() if run["stop"] in SETTLED]
        return "" if self._doubt == "budget" and len(here) >= _RETURNS else self._doubt

    def _rise_at_a_kink(self, budget: int) -> float:
        """Returns the rise over a short step along an axis on which it is no parabola's, or 0."""
        log = self._log
        x, value = log.x, log.value
        for index, size in enumerate(_STEP**2 * log.scale):
            places = x[index] + size * np.array([-1, 1, -_LONGER, _LONGER])
            if places.min() < log.box.low[index] or places.max() > log.box.high[index]:
                continue
            if log.evaluations + len(places) > budget:
                return np.inf  # a kink cannot be ruled out
            points = np.where(np.arange(len(x)) == index, places[:, None], x)
            rises = [log.evaluate(point) - value for point in points]
            short, long = sum(rises[:2]), sum(rises[2:])
            if not np.isfinite(short):
                return np.inf
            if short > _ROUNDING * abs(value) and long < _LONGER**1.5 * short:
                return float(short)
        return 0.0

    def _by_reruns(self, rise: float) -> str:
        log, falls, returns, trials = self._log, 0, 0, 0
        while trials < _TRIALS:
            steps = _STEP * log.scale / (_FINER if trials >= _TRIALS // 2 else 1)
            # Runs end once their values differ by SAME_VALUE, even if the least value is 0.
            slack = SAME_VALUE * (abs(log.value) + min(rise / _STEP**2, 1))
            fell, returned, finished = self._once(steps, slack)
            falls += fell
            returns, trials = (0, 0) if fell else (returns + returned.sum(), trials + len(returned))
            if returns >= _RETURNS:
                return ""
            if falls == _FALLS or not finished:
                return "ridge" if falls else "budget"
        return "ridge" if falls else ""

    def _once(self, steps: np.ndarray, slack: float) -> tuple[bool, np.ndarray, bool]:
        """Returns whether a run fell lower, which returned, and whether the budget sufficed."""
        x, value = self._log.x, self._log.value

        def returned(record: PyTree) -> np.ndarray:
            near = (np.abs(record.x - x) < _RETURNED * steps).all(1)
            return np.asarray(
                (near | (np.abs(record.value - value) <= slack)) & (record.generations > 0)
            )

        def fell(record: PyTree) -> bool:
            return bool(np.any((record.value < value) & ~returned(record)))

        def decided(record: PyTree) -> bool:
            enough = min(_RETURNS, len(record.value))
            return not fell(record) and bool(returned(record).sum() >= enough)

        record, finished = self._rerun(steps, decided)
        return fell(record), returned(record), finished
