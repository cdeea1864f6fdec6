"""The one loop around an ensemble: burn in, measure, stop."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from jbea.analysis.estimation.estimand import Estimand
from jbea.analysis.estimation.sample_size import Doubling, Goal
from jbea.analysis.estimation.settling import drifts
from jbea.analysis.estimation.state_drift import StateDriftMonitor
from jbea.engine.ensemble import Ensemble
from jbea.engine.progress import spanning
from jbea.engine.stopping import Clocked
from jbea.engine.window import Window
from jbea.results import Fault, PyTree, Status

_LEAST_STRETCH = 16  # steps between two looks at whether all chains have stopped
_INSPECTED = 768  # steps from the last states on which premises are checked, over all points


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
        self.monitor = StateDriftMonitor(ensemble, estimand, points)
        self._now: PyTree = None  # what was last observed of each chain

    def advance(self, points: list[int], steps: int, label: str) -> Window:
        self.taken[points] += steps
        active = np.isin(np.arange(len(self.taken)), points).repeat(self.chains)
        window = replace(self.ensemble.advance(steps, label=label, active=active), before=self._now)
        now = jax.tree.map(lambda moments: moments.last, window.moments)
        self._now = jax.tree.map(
            lambda new, old: np.where(active, new.T, old.T).T,
            now,
            now if self._now is None else self._now,
        )
        return window

    def at(self, point: int, window: Window) -> Window:
        return window.of(slice(point * self.chains, (point + 1) * self.chains))

    def settle(self, points: list[int], doubling: Doubling) -> list[int]:
        """Doubles the steps of each point until two stretches agree. Returns those that do."""
        ready, first = [], int(self.taken[points].max()) // 2
        self.last = self.advance(points, max(first, doubling.first), "burn-in")
        self.monitor.look()
        while points:
            earlier, steps = self.last, 2 * int(self.taken[points].max())
            self.last = self.advance(points, steps // 2, f"burn-in to {steps:,}")
            self.monitor.look()
            for point in points:
                pair = self.at(point, earlier), self.at(point, self.last)
                found = self._progress(point, pair, steps, doubling)
                if isinstance(found, Fault):
                    self._give_up(point, found)
                elif found:
                    ready.append(point)
            points = [point for point in points if point not in (*ready, *self.readings)]
        return sorted(ready)

    def _progress(
        self, point: int, pair: tuple[Window, Window], steps: int, doubling: Doubling
    ) -> bool | Fault:
        """Whether a point has settled after `steps`, or why it never will."""
        estimand = self.estimand
        calm = steps >= doubling.least and estimand.settled(*pair)
        part = self.monitor.restless(point, pair[1], forgetting=True) if calm else None
        if (calm or estimand.hopeless(*pair)) and (
            fault := estimand.fault(pair[1], self.ensemble.dtype)
        ):
            return fault
        if calm and not part:
            return True
        if 2 * steps > doubling.most:
            return _restless(part, steps) if part else self._unsettled(point, steps, pair)
        return self.monitor.flaw(point, 1) or False

    def _unsettled(self, point: int, steps: int, pair: tuple[Window, Window]) -> Fault:
        """What is observed may be following a slower part of the state."""
        fault = self.estimand.unsettled(steps, *pair)
        if fault.status == Status.UNCONVERGED and (
            part := self.monitor.restless(point, pair[1], forgetting=False)
        ):
            return fault._replace(message=f"{fault.message} Also, {part} was still changing.")
        return fault

    def _give_up(self, point: int, fault: Fault) -> None:
        """A premise that has failed is the deeper cause."""
        self.readings[point] = Reading(self.monitor.flaw(point, 1) or fault)

    def measure(self, points: list[int], goal: Goal, latest: int) -> None:
        """Reads each point, unless it was still drifting: then this stretch was burn-in too.

        Args:
            latest: The burn-in past which a drift is a fault.
        """
        estimand, burn_in, dtype = self.estimand, self.taken.copy(), self.ensemble.dtype

        def samples(window: Window) -> np.ndarray:
            return estimand.samples(window)[: goal.sample_size.chains]

        self.monitor.look()
        steps = goal.first(int(burn_in[points].max()))
        with spanning(steps):
            first = self.advance(points, steps - steps // 2, "measuring")
            second = self.advance(points, steps // 2, "measuring") if steps > 1 else first
        while True:
            whole = first.then(second) if steps > 1 else first
            windows = {point: self.at(point, whole) for point in points}
            fine = {p: samples(w) for p, w in windows.items() if not estimand.fault(w, dtype)}
            if goal.sample_size.steps or not fine or not (more := goal.more(fine, steps)):
                break
            first, second, steps = whole, self.advance(points, more, "measuring"), steps + more
        self.monitor.look()
        for point, window in windows.items():
            pair = self.at(point, first), self.at(point, second)
            if fault := estimand.fault(window, dtype, final=True):
                self._give_up(point, fault)
                continue
            flaw, part = self._last_word(point, window, int(burn_in[point]))
            if flaw:
                self.readings[point] = Reading(flaw)
            elif not (part or drifts(*pair)):
                self.readings[point] = Reading(
                    None, samples(window), int(burn_in[point]), steps, dtype
                )
            elif burn_in[point] > latest:
                taken = int(self.taken[point])
                fault = _restless(part, taken) if part else estimand.unsettled(taken, *pair)
                self.readings[point] = Reading(fault)

    def _last_word(
        self, point: int, window: Window, burn_in: int
    ) -> tuple[Fault | None, str | None]:
        """After a measurement: a premise that fails, and a part of the state that still moves."""
        monitor, steps = self.monitor, _INSPECTED // len(self.taken)
        flaw, part = monitor.flaw(point, steps), monitor.restless(point, window, forgetting=False)
        if monitor.blind and not (flaw or part):  # the checkpoint is older than these checks
            monitor, window = monitor.caught_up(point, burn_in)
            flaw, part = (
                monitor.flaw(point, steps),
                monitor.restless(point, window, forgetting=True),
            )
        return flaw, part

    def read(self, goal: Goal, doubling: Doubling, latest: int) -> list[Reading]:
        """Settles and measures the points that have no reading, until all have."""
        while points := [point for point in range(len(self.taken)) if point not in self.readings]:
            if ready := self.settle(points, doubling):
                self.measure(ready, goal, latest)
        return [self.readings[point] for point in range(len(self.taken))]


def _restless(part: str, steps: int) -> Fault:
    return Fault(
        Status.UNCONVERGED,
        f"After {steps:,} steps {part} was still changing, and the chains feel it, so what they "
        "show now is not their limit. Raise max_burn_in. A schedule or an adaptation that never "
        "ends has no limit to measure, and a scale that drifts needs a normalize method.",
    )


def until_stopped(
    ensemble: Ensemble,
    earliest: int,
    most: int,
    label: str,
    awaited: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Clocked:
    """Runs a `Stopping` kernel until all chains have stopped, or for `most` steps.

    Args:
        awaited: Which of the chains that are flagged as going on are still worth the wait.
    """
    going = np.ones(ensemble.chains, bool)
    while ensemble.steps < most and going.any():
        more = max(ensemble.steps // 4, max(earliest - ensemble.steps, 0) + _LEAST_STRETCH)
        window = ensemble.advance(
            min(more, most - ensemble.steps), label=label, active=going, hold=False
        )
        going = awaited(going & (window.moments.last == 0))
    return Clocked(*ensemble.state)
