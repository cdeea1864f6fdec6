"""An average at all points of a grid, measured in one ensemble."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from jbea.analysis.driver.driver import Driver, Reading
from jbea.analysis.driver.estimand import Estimand
from jbea.analysis.driver.sample_size import (
    LEAST_PATIENCE,
    Doubling,
    Excess,
    Goal,
    Samples,
    SampleSize,
)
from jbea.core.adapters.probing import Route
from jbea.core.draws import Key
from jbea.core.kernel import Transition
from jbea.core.precision import DType, float_type
from jbea.core.streams import Stream, stream
from jbea.engine.ensemble import Ensemble
from jbea.engine.questions import filled
from jbea.engine.starts import Starts
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.numerics.convergence import FEWEST
from jbea.results import Document, Fault, Function, PyTree, Status
from jbea.results.memory import require_memory

LEAST_CHAINS = 64  # at a point, for its burn-in to be judged
_FIRST = 32  # steps in the first stretch
_SLOW = 8  # one point in so many is expected to need the longest burn-in
# What float32 may cause: a small step is lost far from 0.
_ROUNDED = Status.IMPRECISE, Status.STUCK
_BYTES = 256  # that a chain takes at the least


class Average(Estimand):
    """A stationary average of a kernel, which can be surveyed over a grid of its constants.

    Attributes:
        name: The field of a result that holds it.
        watch: What is observed in place of the kernel's own choice.
        evaluations: Of the objective, in one step.
        patience: Steps that a burn-in may take whatever the budget.
        sense: -1 if less is better.
        dtype: That it needs, unless the caller asks for another.
        chains: That it takes by default in any study, if each is far dearer than a plain one.
    """

    name: str
    kernel: Transition
    watch: Function | None = None
    evaluations = 1
    patience = 0
    sense = 1
    dtype: str | None = None
    chains: int | None = None

    @abstractmethod
    def settings(self) -> Document: ...

    @abstractmethod
    def starts(self, chains: int) -> Starts: ...

    def filled(
        self, sample_size: SampleSize, usual: int, dtype: DType, points: int = 1
    ) -> SampleSize:
        """With `usual` chains at each point, or more on an accelerator, unless it has its own."""
        more = filled(
            self.chains or usual, dtype or self.dtype, dim=self.starts(2).dim, points=points
        )
        return sample_size._replace(chains=sample_size.chains or more)

    def screened(self, grid: Grid, key: Key) -> tuple[Grid, list[Fault | None]]:
        """The grid with the columns that follow from the others, and where there is no average."""
        return grid, [None] * grid.size

    def driver(self, ensemble: Ensemble, grid: Grid) -> Driver:
        """For an ensemble that `grid` has made."""
        return Driver(ensemble, self, grid.size)

    def retried(
        self, grid: Grid, readings: list[Reading], excess: Excess, read: "Reader"
    ) -> list[Reading]:
        """The readings, with those that failed taken again in another way, if there is one."""
        return readings

    def carries(self, paths: Sequence[Route]) -> bool:
        """Whether one window of chains that have changed these constants gives its samples."""
        return True

    def scatters(self, paths: Sequence[Route]) -> bool:
        """Whether a chain's sample still means the same if it has its own values of these."""
        return self.carries(paths)

    def algorithm_in(self, kernel: Transition) -> PyTree:
        """What the user handed in, with the constants of a copy of its kernel."""
        return kernel.given()

    def verified(self, kernel: Transition, reading: Reading, key: Key) -> Reading:
        """The reading at one point, after the checks that need chains of their own."""
        return reading

    def remark(self, key: Key) -> str:
        """What qualifies a number, for the message of a result."""
        return ""


Reader = Callable[[Average, Grid, Excess], list[Reading]]


class SelfRead(Average):
    """Is no average along settled chains, and so makes its own ensembles for a grid."""

    @abstractmethod
    def read_all(
        self,
        grid: Grid,
        sample_size: SampleSize,
        excess: Excess,
        key: Key,
        dtype: DType,
        patience: float,
    ) -> list[Reading]:
        """The k-th samples of all points share their draws."""

    def carries(self, paths: Sequence[Route]) -> bool:
        return False

    @staticmethod
    def evenly(sample_size: SampleSize, starts: Starts) -> SampleSize:
        """With so many chains that starts which are listed are all taken equally often."""
        listed = 1 if starts.points is None else starts.chains
        return sample_size._replace(chains=-(-(sample_size.chains or 1) // listed) * listed)

    def samples(self, window: Window) -> PyTree:
        raise TypeError("no driver reads this estimand")

    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        raise TypeError("no driver reads this estimand")


class Pointwise(SelfRead):
    """Its points are read one by one, with one key."""

    def read_all(
        self,
        grid: Grid,
        sample_size: SampleSize,
        excess: Excess,
        key: Key,
        dtype: DType,
        patience: float,
    ) -> list[Reading]:
        kernels = (grid.kernel_at(self.kernel, point) for point in range(grid.size))
        return [self.read(kernel, sample_size, key, dtype) for kernel in kernels]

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
    reported: int | None = None,
) -> list[Reading]:
    """A point that fails does not spoil the rest.

    Args:
        patience: The factor on the budget of work.
        reported: How many of the first points a result speaks of, if not all. Only those are
            `verified`.
    """

    def read(estimand: Average, grid: Grid, excess: Excess) -> list[Reading]:
        return _read(estimand, grid, sample_size, excess, key, dtype, patience)

    readings = estimand.retried(grid, read(estimand, grid, excess), excess, read)
    for point, reading in enumerate(readings[:reported]):
        if not reading.fault:
            kernel = grid.kernel_at(estimand.kernel, point)
            readings[point] = estimand.verified(kernel, reading, stream(key, Stream.DENSITY_CHECK))
    return readings


def _read(
    estimand: Average,
    grid: Grid,
    sample_size: SampleSize,
    excess: Excess,
    key: Key,
    dtype: DType,
    patience: float,
) -> list[Reading]:
    total = grid.size * (sample_size.chains or 0)
    chains = max(sample_size.chains or 0, LEAST_CHAINS)
    require_memory(_BYTES * total, f"{total:,} chains", "use fewer chains or points")
    if isinstance(estimand, SelfRead):
        return estimand.read_all(grid, sample_size, excess, key, dtype, patience)
    grid, faults = estimand.screened(grid, stream(key, Stream.PRELIMINARY))
    dtype = dtype or estimand.dtype

    def read(points: list[int], dtype: str) -> list[Reading]:
        def left(found: Samples) -> float:
            return excess({points[index]: samples for index, samples in found.items()})

        part, starts = grid.take(points), estimand.starts(chains)
        ensemble = part.ensemble(estimand.kernel, starts, estimand.watch, key=key, dtype=dtype)
        budget = ensemble.budget.times(patience)
        shared = budget.over(max(ensemble.chains // _SLOW, chains, FEWEST))
        most = sample_size.max_burn_in or max(shared, estimand.patience, LEAST_PATIENCE)
        goal = Goal(sample_size, left, budget.over(ensemble.chains))
        driver = estimand.driver(ensemble, part)
        driver.scattered = set(np.flatnonzero(part.scattered).tolist())
        return driver.read(goal, Doubling(_FIRST, most), most)

    readings = [Reading(fault) for fault in faults]
    points = [point for point, fault in enumerate(faults) if not fault]
    for working in (float_type(dtype), "float64") if dtype is None else (float_type(dtype),):
        for point, reading in zip(points, read(points, working) if points else (), strict=True):
            readings[point] = reading
        points = [p for p in points if (f := readings[p].fault) and f.status in _ROUNDED]
    return readings
