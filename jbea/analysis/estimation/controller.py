"""The one loop around an ensemble: burn in, measure, stop."""

from typing import NamedTuple

import numpy as np

from jbea.analysis.estimation.effort import Doubling, Goal
from jbea.analysis.estimation.estimand import Estimand
from jbea.analysis.estimation.settling import drifts
from jbea.engine.ensemble import Ensemble
from jbea.engine.stopping import Clocked
from jbea.engine.window import Window
from jbea.results import Fault

_LEAST_STRETCH = 16  # steps between two looks at whether all chains have stopped


class Reading(NamedTuple):
    """One point: a fault, or one sample from each chain."""

    fault: Fault | None
    samples: np.ndarray = np.zeros(0)
    burn_in: int | None = None
    steps: int | None = None
    dtype: str | None = None


class Controller:
    """The ensemble's chains belong to `points` in turn, and each point has its own burn-in.

    Attributes:
        readings: Of the points that are done.
        last: The latest stretch of a burn-in.
    """

    last: Window

    def __init__(self, ensemble: Ensemble, estimand: Estimand, points: int = 1) -> None:
        self.ensemble, self.estimand, self.chains = ensemble, estimand, ensemble.chains // points
        self.taken = np.zeros(points, int)
        self.readings: dict[int, Reading] = {}

    def advance(self, points: list[int], steps: int, label: str) -> Window:
        self.taken[points] += steps
        active = np.isin(np.arange(len(self.taken)), points).repeat(self.chains)
        return self.ensemble.advance(steps, label=label, active=active)

    def _at(self, point: int, window: Window) -> Window:
        return window.of(slice(point * self.chains, (point + 1) * self.chains))

    def settle(self, points: list[int], doubling: Doubling) -> list[int]:
        """Doubles the steps of each point until two stretches agree. Returns those that do."""
        estimand, ready, first = self.estimand, [], int(self.taken[points].max()) // 2
        self.last = self.advance(points, max(first, doubling.first), "burn-in")
        while points:
            earlier, steps = self.last, 2 * int(self.taken[points].max())
            self.last = self.advance(points, steps // 2, f"burn-in to {steps:,}")
            for point in points:
                pair, fault = (self._at(point, earlier), self._at(point, self.last)), None
                done = steps >= doubling.least and estimand.settled(*pair)
                if done or estimand.hopeless(*pair):
                    fault = estimand.fault(pair[1], self.ensemble.dtype)
                if not (done or fault) and 2 * steps > doubling.most:
                    fault = estimand.unsettled(steps, *pair)
                if fault:
                    self.readings[point] = Reading(fault)
                elif done:
                    ready.append(point)
            points = [point for point in points if point not in (*ready, *self.readings)]
        return sorted(ready)

    def measure(self, points: list[int], goal: Goal, latest: int) -> None:
        """Reads each point, unless it was still drifting: then this stretch was burn-in too.

        Args:
            latest: The burn-in past which a drift is a fault.
        """
        estimand, burn_in, dtype = self.estimand, self.taken.copy(), self.ensemble.dtype

        def samples(window: Window) -> np.ndarray:
            return estimand.samples(window)[: goal.effort.chains]

        steps = goal.first(int(burn_in[points].max()))
        first = self.advance(points, steps - steps // 2, "measuring")
        second = self.advance(points, steps // 2, "measuring") if steps > 1 else first
        while True:
            whole = first.then(second) if steps > 1 else first
            windows = {point: self._at(point, whole) for point in points}
            fine = {p: samples(w) for p, w in windows.items() if not estimand.fault(w, dtype)}
            if goal.effort.steps or not fine or not (more := goal.more(fine, steps)):
                break
            first, second, steps = whole, self.advance(points, more, "measuring"), steps + more
        for point, window in windows.items():
            pair = self._at(point, first), self._at(point, second)
            if fault := estimand.fault(window, dtype, final=True):
                self.readings[point] = Reading(fault)
            elif not drifts(*pair):
                self.readings[point] = Reading(
                    None, samples(window), int(burn_in[point]), steps, dtype
                )
            elif burn_in[point] > latest:
                self.readings[point] = Reading(estimand.unsettled(int(self.taken[point]), *pair))

    def read(self, goal: Goal, doubling: Doubling, latest: int) -> list[Reading]:
        """Settles and measures the points that have no reading, until all have."""
        while points := [point for point in range(len(self.taken)) if point not in self.readings]:
            if ready := self.settle(points, doubling):
                self.measure(ready, goal, latest)
        return [self.readings[point] for point in range(len(self.taken))]


def until_stopped(ensemble: Ensemble, earliest: int, most: int, label: str) -> Clocked:
    """Runs a `Stopping` kernel until all chains have stopped, or for `most` steps."""
    going = np.ones(ensemble.chains, bool)
    while ensemble.steps < most and going.any():
        more = max(ensemble.steps // 4, max(earliest - ensemble.steps, 0) + _LEAST_STRETCH)
        window = ensemble.advance(min(more, most - ensemble.steps), label=label, active=going)
        going = going & (window.moments.last == 0)
    return Clocked(*ensemble.state)
