"""A quantity measured at all points of a grid in one ensemble. Each point has its own burn-in."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jbea.analysis.descent import Fault
from jbea.analysis.quantity import Quantity
from jbea.analysis.rate import Effort
from jbea.analysis.settling import FEWEST, affordable, drifts, settled
from jbea.engine.draws import branch
from jbea.engine.ensemble import Ensemble
from jbea.engine.machine import require_memory
from jbea.engine.precision import float_type
from jbea.engine.varying import Grid
from jbea.engine.window import Window

LEAST_CHAINS = 64  # at a point, for its burn-in to be judged

# From the samples of the points that have some, how many times too large the error still is.
Excess = Callable[[dict[int, np.ndarray]], float]


class Reading(NamedTuple):
    """One point: a fault, or one sample from each chain."""

    fault: Fault | None
    samples: Any = None
    burn_in: int | None = None
    steps: int | None = None
    dtype: str | None = None


def within(share: float) -> Excess:
    """The goal that each standard error be that share of the largest mean, or of the spread."""

    def excess(samples: dict[int, np.ndarray]) -> float:
        values = np.stack(list(samples.values()))
        stderr = values.std(1).max(0) / math.sqrt(values.shape[1])
        return float(np.max(stderr / (share * np.abs(values.mean(1)).max(0) + 1e-300)))

    return excess


def survey(
    quantity: Quantity,
    grid: Grid,
    effort: Effort,
    excess: Excess,
    *,
    key: Any,
    dtype: Any = None,
    patience: float = 1,
) -> list[Reading]:
    """A point that fails does not spoil the rest. `patience` scales the budget of work."""
    assert effort.chains is not None
    total = grid.size * effort.chains
    require_memory(256 * total, f"{total:,} chains", "use fewer chains or points")
    faults = quantity.premises(grid)
    if not all(faults):
        screened = quantity.screen(grid, branch(key, 0))
        faults = [first or second for first, second in zip(faults, screened, strict=True)]
    readings = [Reading(fault) for fault in faults]
    points = [point for point, fault in enumerate(faults) if not fault]
    for working in (float_type(dtype), "float64") if dtype is None else (float_type(dtype),):
        if points:
            run = _Run(quantity, grid.take(points), effort, patience, key, working)

            def left(found: dict[int, np.ndarray], points: list[int] = points) -> float:
                return excess({points[index]: samples for index, samples in found.items()})

            for point, reading in zip(points, run.read(left), strict=True):
                readings[point] = reading
        points = [p for p in points if (f := readings[p].fault) and f.status == "imprecise"]
    return readings


class _Run:
    def __init__(
        self, quantity: Quantity, grid: Grid, effort: Effort, patience: float, key: Any, dtype: str
    ) -> None:
        self.quantity, self.effort, self.size = quantity, effort, grid.size
        self.chains = max(effort.chains or 0, LEAST_CHAINS)
        spread = grid.spread(quantity.kernel, quantity.starts(self.chains), quantity.watch)
        self.ensemble = Ensemble(**spread, key=key, dtype=dtype)
        work = self.ensemble.work / patience
        self.budget = affordable(work, self.ensemble.chains)
        shared = affordable(work, max(self.ensemble.chains // 8, self.chains, FEWEST))
        self.most = effort.max_burn_in or max(shared, quantity.patience, 2**13)
        self.taken = np.zeros(self.size, int)
        self.readings: dict[int, Reading] = {}

    def rows(self, point: int) -> slice:
        return slice(point * self.chains, (point + 1) * self.chains)

    def advance(self, points: list[int], steps: int, label: str) -> Window:
        self.taken[points] += steps
        active = np.isin(np.arange(self.size), points).repeat(self.chains)
        return self.ensemble.advance(steps, label=label, active=active)

    def read(self, excess: Excess) -> list[Reading]:
        while points := [point for point in range(self.size) if point not in self.readings]:
            if ready := self.settle(points):
                self.measure(ready, excess)
        return [self.readings[point] for point in range(self.size)]

    def settle(self, points: list[int]) -> list[int]:
        """Doubles the steps of each point until its last two stretches agree."""
        quantity, ready = self.quantity, []
        earlier = self.advance(points, max(int(self.taken[points].max()) // 2, 32), "burn-in")
        while points:
            steps = 2 * int(self.taken[points].max())
            later = self.advance(points, steps // 2, f"burn-in to {steps:,}")
            for point in points:
                rows, fault = self.rows(point), None
                done = settled(earlier, later, rows) and quantity.ready(later, rows)
                if done or quantity.hopeless(earlier, later, rows):
                    fault = quantity.fault(later, self.ensemble.dtype, rows, final=False)
                if not (done or fault) and 2 * steps > self.most:
                    fault = quantity.unsettled(steps, earlier, later, rows)
                if fault:
                    self.readings[point] = Reading(fault)
                elif done:
                    ready.append(point)
            points = [point for point in points if point not in (*ready, *self.readings)]
            earlier = later
        return sorted(ready)

    def samples(self, window: Window, points: list[int]) -> dict[int, np.ndarray]:
        values = self.quantity.samples(window)
        return {point: values[self.rows(point)][: self.effort.chains] for point in points}

    def measure(self, points: list[int], excess: Excess) -> None:
        """Records each point, unless this longer look shows that it was still drifting."""
        burn_in, dtype = self.taken.copy(), self.ensemble.dtype
        steps = self.effort.steps or max(min(int(burn_in[points].max()) // 2, self.budget), 256)
        first = self.advance(points, steps - steps // 2, "measuring")
        second = self.advance(points, steps // 2, "measuring") if steps > 1 else None
        whole = first.then(second) if second else first
        # A precision that was asked for is worth more work, but not without end.
        budget = self.budget * (16 if self.effort.precision else 1)
        while not self.effort.steps and steps < budget:
            fine = [
                p
                for p in points
                if not self.quantity.fault(whole, dtype, self.rows(p), final=False)
            ]
            times = excess(self.samples(whole, fine)) if fine else 0
            if not times > 1:
                break
            more = math.ceil(steps * min(max(1.2 * min(times, 9) ** 2 - 1, 0.25), 3))
            more = min(more, max(budget - steps, steps // 4))
            first, second, steps = whole, self.advance(points, more, "measuring"), steps + more
            whole = first.then(second)
        for point, samples in self.samples(whole, points).items():
            rows = self.rows(point)
            if fault := self.quantity.fault(whole, dtype, rows, final=True):
                self.readings[point] = Reading(fault)
            elif not (second and drifts(first, second, 4, rows)):
                self.readings[point] = Reading(None, samples, int(burn_in[point]), steps, dtype)
            elif burn_in[point] > self.most:
                late = self.quantity.unsettled(int(self.taken[point]), first, second, rows)
                self.readings[point] = Reading(late)
