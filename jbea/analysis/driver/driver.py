"""The one loop around an ensemble: burn in, measure, stop."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from jbea.analysis.checks.check import failing
from jbea.analysis.density.bias import Bias
from jbea.analysis.driver.estimand import Estimand
from jbea.analysis.driver.sample_size import Doubling, Goal
from jbea.analysis.driver.state_drift import StateDriftMonitor
from jbea.engine.ensemble import Ensemble
from jbea.engine.progress import followed_by, spanning
from jbea.engine.window import Window
from jbea.results import Estimate, Fault, PyTree, Status, mean_of

_INSPECTED = 768  # steps from the last states on which premises are checked, over all points


class Reading(NamedTuple):
    """What was found at one point: a fault, or one sample from each chain."""

    fault: Fault | None
    samples: np.ndarray = np.zeros(0)
    burn_in: int | None = None
    steps: int | None = None
    dtype: str | None = None
    bias: Bias | None = None  # of a sampler that is biased by design
    remark: str = ""  # on whether the kernel keeps its density
    estimate: Estimate | None = None  # if its interval is not just that of the samples' mean

    @property
    def found(self) -> Estimate | None:
        return None if self.fault else self.estimate or mean_of(self.samples)


class Driver:
    """The ensemble's chains belong to `points` in turn, and each point has its own burn-in.

    Attributes:
        taken: The steps of each point so far.
        readings: Of the points that are done.
        scattered: The points whose chains each have constants of their own, and so never forget
            how they differ. They have settled once their means have, and the first point has.
        first, before_last, last: The first and the latest two stretches of each point's burn-in.
        measured: The latest measurement of each point.
    """

    def __init__(self, ensemble: Ensemble, estimand: Estimand, points: int = 1) -> None:
        self.ensemble, self.estimand, self.chains = ensemble, estimand, ensemble.chains // points
        self.taken = np.zeros(points, int)
        self.readings: dict[int, Reading] = {}
        self.first: dict[int, Window] = {}
        self.before_last: dict[int, Window] = {}
        self.last: dict[int, Window] = {}
        self.measured: dict[int, Window] = {}
        self._agreed = np.zeros(points, bool)
        self.scattered: set[int] = set()
        self._calm: set[int] = set()
        self._checks = estimand.checks()
        self._monitor = StateDriftMonitor(ensemble, estimand, points)
        self._now: PyTree = None  # what was last observed of each chain

    def read(self, goal: Goal, doubling: Doubling, latest: int) -> list[Reading]:
        """Settles and measures the points that have no reading, until all have."""
        while points := [point for point in range(len(self.taken)) if point not in self.readings]:
            if ready := self.settle(points, doubling):
                self.measure(ready, goal, latest)
        return [self.readings[point] for point in range(len(self.taken))]

    def advance(self, points: list[int], steps: int, label: str) -> dict[int, Window]:
        """Steps the chains of these points, and returns the window of each."""
        self.taken[points] += steps
        active = np.isin(np.arange(len(self.taken)), points).repeat(self.chains)
        window = replace(self.ensemble.advance(steps, label=label, active=active), before=self._now)
        now = jax.tree.map(lambda moments: moments.last, window.moments)
        self._now = jax.tree.map(
            lambda new, old: np.where(active, new.T, old.T).T,
            now,
            now if self._now is None else self._now,
        )
        return {p: window.of(slice(p * self.chains, (p + 1) * self.chains)) for p in points}

    def fault(self, window: Window, *, complete: bool = False) -> Fault | None:
        """That of the first check that fails. Only a `complete` measurement has an error."""
        checks = (check for check in self._checks if complete or not check.of_the_error)
        failed = failing(checks, window, self.estimand.samples(window))
        return failed[0].fault(window) if failed else None

    def settle(self, points: list[int], doubling: Doubling) -> list[int]:
        """Doubles the steps of each point until two stretches agree, and returns those that do.

        The others get a reading with their fault.
        """
        ready, first = [], max(int(self.taken[points].max()) // 2, doubling.first)
        self.last |= self.advance(points, first, "burn-in")
        self.first = self.last | self.first
        self._monitor.look()
        while points:
            self.before_last |= {point: self.last[point] for point in points}
            earlier, steps = self.before_last, 2 * int(self.taken[points].max())
            with followed_by(steps // 2):  # the shortest measurement
                self.last |= self.advance(points, steps // 2, f"burn-in to {steps:,}")
            self._monitor.look()
            for point in points:
                found = self._progress(point, earlier[point], self.last[point], steps, doubling)
                if isinstance(found, Fault):
                    self._give_up(point, found)
                elif found:
                    ready.append(point)
                    self._calm.add(point)
            points = [point for point in points if point not in (*ready, *self.readings)]
        return sorted(ready)

    def _progress(
        self, point: int, earlier: Window, later: Window, steps: int, doubling: Doubling
    ) -> bool | Fault:
        """Whether a point has settled after `steps`, or why it never will."""
        scattered = point in self.scattered
        if scattered:
            calm = self._follows(earlier, later)
        else:
            calm = self._agreed_enough(point, earlier, later)
        calm &= steps >= doubling.least
        part = self._monitor.changing_part(point, later, forgetting=not scattered) if calm else None
        checks = (check for check in self._checks if not check.of_the_error)
        failed = failing(checks, later, self.estimand.samples(later))
        if failed and (calm or any(check.lasts(earlier, later) for check in failed)):
            return failed[0].fault(later)
        if calm and not part:
            return self._monitor.dropped_changes(point, later.steps) or True
        if 2 * steps <= doubling.most:
            return self._monitor.broken_premise(point, 1) or False
        if part:
            return _still_changing(part, steps)
        fault = self.estimand.unsettled(steps, earlier, later)
        if fault.status == Status.UNCONVERGED and (  # it may follow a slower part of the state
            part := self._monitor.changing_part(point, later, forgetting=False)
        ):
            return fault._replace(message=f"{fault.message} Also, {part} was still changing.")
        return fault

    def _agreed_enough(self, point: int, earlier: Window, later: Window) -> bool:
        """Whether two stretches agree and, if they are short, whether the two before did."""
        before, self._agreed[point] = self._agreed[point], self.estimand.settled(earlier, later)
        return bool(
            self._agreed[point] and (before or later.steps >= self.estimand.confirmed_below)
        )

    def _follows(self, earlier: Window, later: Window) -> bool:
        waits = 0 not in (*self.scattered, *self._calm, *self.readings)
        return not (waits or self.estimand.drifting(earlier, later))

    def _give_up(self, point: int, fault: Fault) -> None:
        """A premise that has failed is the deeper cause."""
        self.readings[point] = Reading(self._monitor.broken_premise(point, 1) or fault)

    def measure(self, points: list[int], goal: Goal, latest: int) -> None:
        """Reads each point, unless it was still drifting: then this stretch was burn-in too.

        Args:
            latest: The burn-in past which a drift is a fault.
        """
        burn_ins = self.taken.tolist()
        self._monitor.look()
        steps = goal.first(int(self.taken[points].max()))
        if not goal.sample_size.steps:
            steps = max(self.ensemble.affordable(steps), goal.first(0))
        with spanning(steps):
            first = self.advance(points, steps - steps // 2, "measuring")
            second = self.advance(points, steps // 2, "measuring") if steps > 1 else first
        while True:
            whole = {p: first[p].then(second[p]) for p in points} if steps > 1 else first
            sound = {p: self.samples(w, goal) for p, w in whole.items() if not self.fault(w)}
            more = 0 if goal.sample_size.steps or not sound else goal.more(sound, steps)
            if not more or (more := self.ensemble.affordable(more)) < steps // 4:
                break
            with followed_by(goal.expected(sound, steps) - steps - more):
                first, second, steps = whole, self.advance(points, more, "measuring"), steps + more
        self._monitor.look()
        for point in points:
            window = self.measured[point] = self.completed(point, whole[point])
            if fault := self.fault(window, complete=True):
                self._give_up(point, fault)
                continue
            broken = self._monitor.broken_premise(point, _INSPECTED // len(self.taken))
            part = self._monitor.changing_part(point, window, forgetting=False)
            halves, taken = (first[point], second[point]), int(self.taken[point])
            if broken:
                self.readings[point] = Reading(broken)
            elif not (part or self.estimand.drifting(*halves)):
                samples = self.samples(window, goal)
                self.readings[point] = Reading(None, samples, burn_ins[point], steps, window.dtype)
            elif burn_ins[point] > latest:
                self.readings[point] = Reading(
                    _still_changing(part, taken)
                    if part
                    else self.estimand.unsettled(taken, *halves)
                )

    def completed(self, point: int, window: Window) -> Window:
        """A measurement, with anything that only further steps can tell of it."""
        return window

    def samples(self, window: Window, goal: Goal) -> np.ndarray:
        """Of as many chains as were asked for. More may run, for the burn-in to be judged."""
        return np.asarray(self.estimand.samples(window)[: goal.sample_size.chains])


def _still_changing(part: str, steps: int) -> Fault:
    return Fault(
        Status.UNCONVERGED,
        f"After {steps:,} steps {part} was still changing, and the chains feel it, so what they "
        "show now is not their limit. Raise max_burn_in. A schedule or an adaptation that never "
        "ends has no limit to measure, and a scale that drifts may need a normalize method.",
    )
