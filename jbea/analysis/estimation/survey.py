"""An average at all points of a grid, measured in one ensemble."""

from abc import abstractmethod
from functools import partial

from jbea.analysis.estimation.controller import Controller, Reading
from jbea.analysis.estimation.estimand import Average
from jbea.analysis.estimation.sample_size import (
    LEAST_PATIENCE,
    Doubling,
    Excess,
    Goal,
    Samples,
    SampleSize,
)
from jbea.analysis.estimation.settling import FEWEST
from jbea.core.draws import Key, branch
from jbea.core.kernel import Transition
from jbea.core.precision import DType, float_type
from jbea.engine.ensemble import Ensemble
from jbea.engine.varying import Grid
from jbea.results import Status
from jbea.results.memory import require_memory

LEAST_CHAINS = 64  # at a point, for its burn-in to be judged
_FIRST = 32  # steps in the first stretch
_SLOW = 8  # one point in so many is expected to need the longest burn-in
# What float32 may cause: a small step is lost far from 0.
_ROUNDED = Status.IMPRECISE, Status.STUCK
_BYTES = 256  # that a chain takes at the least


class Controlled(Average):
    """Is measured in a way of its own, once its chains have settled."""

    @abstractmethod
    def controller(self, ensemble: Ensemble, points: int) -> Controller: ...


class Pointwise(Average):
    """Needs ensembles of its own, so the points are read one by one, with one key."""

    @abstractmethod
    def read(
        self, kernel: Transition, sample_size: SampleSize, key: Key, dtype: DType
    ) -> Reading: ...


def survey(
    estimand: Average,
    grid: Grid,
    sample_size: SampleSize,
    excess: Excess,
    *,
    key: Key,
    dtype: DType = None,
    patience: float = 1,
) -> list[Reading]:
    """A point that fails does not spoil the rest. `patience` scales the budget of work."""
    total, chains = (
        grid.size * (sample_size.chains or 0),
        max(sample_size.chains or 0, LEAST_CHAINS),
    )
    require_memory(_BYTES * total, f"{total:,} chains", "use fewer chains or points")
    if isinstance(estimand, Pointwise):
        kernels = (grid.kernel_at(estimand.kernel, point) for point in range(grid.size))
        return [estimand.read(kernel, sample_size, key, dtype) for kernel in kernels]
    (grid, faults), dtype = estimand.completed(grid), dtype or estimand.dtype
    for check in (estimand.premises, partial(estimand.screen, key=branch(key, 0))):
        if not all(faults):
            faults = [first or second for first, second in zip(faults, check(grid), strict=True)]

    def read(points: list[int], dtype: str) -> list[Reading]:
        def left(found: Samples) -> float:
            return excess({points[index]: samples for index, samples in found.items()})

        part, starts = grid.take(points), estimand.starts(chains)
        ensemble = part.ensemble(estimand.kernel, starts, estimand.watch, key=key, dtype=dtype)
        budget = ensemble.budget.times(patience)
        shared = budget.over(max(ensemble.chains // _SLOW, chains, FEWEST))
        most = sample_size.max_burn_in or max(shared, estimand.patience, LEAST_PATIENCE)
        goal = Goal(sample_size, left, budget.over(ensemble.chains))
        controller = (
            estimand.controller(ensemble, part.size)
            if isinstance(estimand, Controlled)
            else Controller(ensemble, estimand.on(part), part.size)
        )
        return controller.read(goal, Doubling(_FIRST, most), most)

    readings = [Reading(fault) for fault in faults]
    points = [point for point, fault in enumerate(faults) if not fault]
    for working in (float_type(dtype), "float64") if dtype is None else (float_type(dtype),):
        for point, reading in zip(points, read(points, working) if points else (), strict=True):
            readings[point] = reading
        points = [p for p in points if (f := readings[p].fault) and f.status in _ROUNDED]
    return readings
