"""The hitting times of many runs at each point of a grid, and their mean as an estimand.

A first few runs show how long a run takes, so that a set which is never hit costs little. The k-th
run has the same draws at every point, however the runs are divided into rounds.
"""

import math
from collections.abc import Sequence

import numpy as np

from jbea.analysis.checks import CHECKS
from jbea.analysis.checks.check import failing
from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import LEAST_PATIENCE, Excess, Goal, SampleSize
from jbea.analysis.driver.survey import LEAST_CHAINS, SelfRead
from jbea.analysis.hitting.stopped import Timed, Until
from jbea.core import limits
from jbea.core.adapters.adoption import as_kernel
from jbea.core.adapters.naming import describe
from jbea.core.adapters.probing import Route, as_pytree
from jbea.core.draws import Key
from jbea.core.precision import DType, float_type
from jbea.engine.backend import local_backend
from jbea.engine.batching.plan import planned
from jbea.engine.cost import Budget
from jbea.engine.starts import Starts, as_starts
from jbea.engine.stopping import THINNED, run_gathering
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.numerics.moments import Moments
from jbea.results import Document, Fault, InputError, PyTree, Status, count

FIRST_RUNS = 128  # at each point: one block of a CPU, so fewer would take no less time
MOST_RUNS = 2**18  # at all points together, unless more are asked for
LONGER = 16  # times the longest run so far: no run with an exponential tail takes as long
# The first runs get so many budgets of work, up to so many steps: a dear step gets more time.
_WAITED = {4: 2**22, 16: 2**16}
_SLOW = 8  # one point in so many is expected to have a run that never hits
_LEAST_COST = 64  # steps that a run is charged, for its start and for the looks at it
_MANY = 4096  # runs, from which to gather them costs more than many of their steps
_PRECISE = 16  # times as many runs may be made for a precision that was asked for


def enough_runs(asked: int, multiple: int) -> int:
    """At least those asked for, and those in which a heavy tail can be seen."""
    return math.ceil(max(asked, LEAST_CHAINS) / multiple) * multiple


class HittingTimeOf(SelfRead):
    """The mean number of steps until a condition holds."""

    name, title, sense, dtype = "mean", "hitting_time", -1, "float64"
    kernel: Until

    def __init__(
        self, kernel: object, start: PyTree, starts: PyTree, until: object, max_steps: int | None
    ) -> None:
        if not callable(until):
            raise InputError(
                "until must be a function that says whether a position has hit, as in "
                f"until=lambda x: x.sum() == 0; got {until!r:.40}"
            )
        self.kernel = Until(as_kernel(kernel), as_pytree(until))
        self._start, self._starts = start, starts
        self.max_steps = None if max_steps is None else count("max_steps", max_steps)

    def settings(self) -> Document:
        starts = self.starts(1)
        return {
            "kernel": describe(self.kernel.kernel),
            "start": describe(starts.point),
            "starts": describe(self._starts if starts.points is not None else starts.draw),
            "observable": self.title,
            "until": describe(self.kernel.until),
            "max_steps": self.max_steps,
        }

    def starts(self, chains: int) -> Starts:
        return self.given_starts().repeated(chains)

    def given_starts(self, chains: int | None = None) -> Starts:
        return as_starts(self._start, self._starts, chains, self.kernel.kernel)

    def scatters(self, paths: Sequence[Route]) -> bool:
        return True

    def is_random(self, stepped: bool) -> bool:
        """Whether draws bear on the times, given whether any run has taken a step."""
        starts = self.starts(1)
        if starts.draw or not stepped:
            return bool(starts.draw)
        return planned(self.kernel.kernel, starts, None, self.dtype, local_backend(self.dtype))[
            0
        ].draws

    def filled(
        self, sample_size: SampleSize, usual: int, dtype: DType, points: int = 1
    ) -> SampleSize:
        if sample_size.steps or sample_size.max_burn_in:
            raise InputError(
                "a hitting time takes no steps or max_burn_in: give chains, precision or max_steps"
            )
        return self.evenly(super().filled(sample_size, usual, dtype, points), self.given_starts())

    def read_all(
        self,
        grid: Grid,
        sample_size: SampleSize,
        excess: Excess,
        key: Key,
        dtype: DType,
        patience: float,
    ) -> list[Reading]:
        """Each chain makes as many runs as the goal needs, and its sample is their mean."""
        chains = self.filled(sample_size, FIRST_RUNS, dtype).chains or FIRST_RUNS
        runs = Runs(self, grid, key, dtype, chains)
        runs.add(runs.complete(), enough_runs(chains, chains))
        most = MOST_RUNS * (_PRECISE if sample_size.precision else 1)

        def samples(point: int) -> np.ndarray:
            return np.asarray(runs.times[point].reshape(-1, chains).mean(0))

        while points := runs.complete():
            rounds, affordable = runs.made // chains, runs.affordable(points, patience) // chains
            goal = Goal(sample_size, excess, affordable)
            more = goal.more({point: samples(point) for point in points}, rounds)
            if not more and rounds < affordable and any(map(runs.fault, points)):
                more = min(3 * rounds, affordable - rounds)  # a long tail may be seen to end
            if (more := min(more, most // (chains * len(points)) - rounds)) <= 0:
                break
            runs.add(points, (rounds + more) * chains)
        return [
            Reading(fault)
            if (fault := runs.fault(point))
            else Reading(None, samples(point), steps=runs.longest([point]), dtype=runs.dtype)
            for point in range(grid.size)
        ]


class Runs:
    """Begins with at most `FIRST_RUNS` of `chains` at each point.

    Attributes:
        times: By point. A run that did not hit has infinity.
        broken: By point, the runs in which a step left the range of its numbers.
        limits: By point, the steps after which its latest runs were cut off.
        made: The runs at each point that took part in all rounds.
    """

    budget: Budget

    def __init__(
        self, estimand: HittingTimeOf, grid: Grid, key: Key, dtype: DType, chains: int
    ) -> None:
        self.estimand, self.grid, self.key = estimand, grid, key
        self.dtype, self.made = float_type(dtype or estimand.dtype), 0
        self.times = [np.zeros(0)] * grid.size
        self.broken, self.limits = np.zeros((2, grid.size), int)
        self.add(list(range(grid.size)), min(chains, FIRST_RUNS))

    def add(self, points: list[int], total: int, limit: int | None = None) -> None:
        """Makes runs until these points have `total`."""
        if not points or total <= self.made:
            return
        starts, more = self.estimand.starts(total), total - self.made
        ensemble = self.grid.take(points).ensemble(
            self.estimand.kernel, starts, None, first=self.made, key=self.key, dtype=self.dtype
        )
        self.budget = ensemble.budget
        limit = self.estimand.max_steps or limit or self._patience(points)
        thinned = THINNED if ensemble.chains <= _MANY else THINNED**4
        last: Timed = run_gathering(ensemble, "runs", limit, thinned).inner
        times = np.where(last.hit, last.steps, np.inf).reshape(len(points), more)
        # All that is known of the runs ends with the step before the first of them broke.
        ends = np.where(last.broken, last.steps - 1, limit).reshape(len(points), more).min(1)
        for point, own, end in zip(points, times, ends, strict=True):
            both = np.concatenate([self.times[point], own])
            self.times[point] = np.where(both <= end, both, np.inf)
        self.broken[points] += last.broken.reshape(len(points), more).sum(1)
        self.limits[points], self.made = ends, total

    def _patience(self, points: list[int]) -> int:
        waited_for = FIRST_RUNS * math.ceil(self.grid.size / _SLOW)
        paid = (min(self.budget.times(n).over(waited_for), most) for n, most in _WAITED.items())
        return min(max(*paid, LEAST_PATIENCE, LONGER * self.longest(points)), limits.STEPS)

    def longest(self, points: list[int]) -> int:
        """Of the runs that hit."""
        times = np.concatenate([self.times[point] for point in points])
        return int(times.max(initial=0, where=np.isfinite(times)))

    def complete(self) -> list[int]:
        """The points at which every run has hit."""
        return [point for point, times in enumerate(self.times) if np.isfinite(times).all()]

    def affordable(self, points: list[int], budgets: float, limit: float = math.inf) -> int:
        """The runs at each of these points that so many budgets of work pay for."""
        cost = sum(
            np.minimum(self.times[point], min(limit, self.limits[point])).mean() + _LEAST_COST
            for point in points
        )
        return int(budgets * self.budget.chain_steps * self.budget.scale / cost)

    def fault(self, point: int) -> Fault | None:
        """Why the times at a point support no mean."""
        times, limit = self.times[point], self.limits[point]
        if broken := self.broken[point]:
            return Fault(
                Status.UNSTABLE,
                f"In {broken:,} of {len(times):,} runs a step gave NaN, overflowed, or hit only by "
                f"underflow to 0, first at step {limit + 1:,}. Check the algorithm and its "
                "constants. If its numbers are meant to go so far, keep their logarithms, or give "
                "a lower max_steps.",
            )
        if missed := int(np.isinf(times).sum()):
            return Fault(
                Status.NOT_REACHED,
                f"{missed:,} of {len(times):,} runs had not hit after {limit:,} steps, so the mean "
                "is unknown, and may be infinite. If they can still hit, raise max_steps.",
            )
        moments = {"value": Moments(1, times, np.zeros_like(times), times)}
        window = Window(moments, times, {"undone": np.zeros_like(times)}, self.dtype)
        if not (failed := failing(CHECKS, window, times)):
            return None
        if (fault := failed[0].fault(window)).status != Status.HEAVY_TAILED:
            return fault
        return fault._replace(
            message=f"All {len(times):,} runs hit, but a few long ones carry the spread: half "
            f"took at most {np.median(times):,.0f} steps, and one took {times.max():,.0f}. The "
            "variance or the mean may be infinite, so no interval can be given. Use the "
            "quantiles, or more chains if the tail is known to end."
        )
