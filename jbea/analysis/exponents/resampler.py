"""Measures moments in islands, which grow until they support a number or the work runs out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jbea.analysis.checks.check import failing
from jbea.analysis.checks.floats import NoStepUndone
from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import Excess, Goal, SampleSize
from jbea.analysis.exponents.checks import Commutes
from jbea.analysis.exponents.exponent import ExponentOf
from jbea.analysis.exponents.islands import Islands
from jbea.analysis.exponents.products import Products
from jbea.analysis.exponents.subspace import confining_subspace, directions_of
from jbea.core.draws import Key
from jbea.engine.ensemble import Ensemble
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.numerics.systematic import widened
from jbea.results import Fault, PyTree, Status, mean_of

ISLANDS = 32
SIZES = (256, 1024, 4096, 16_384)  # members of an island. Each size compiles anew
BATCH = 16  # steps, at first
_BURN_IN, _MEASURED = 4, 16  # batches
_HEAD_START = 64, 1024  # plain steps, at least and at most, that spread the members of an island
_LONGEST = 2**11  # steps in a batch
_USUAL, _PRECISE = 1 / 4, 4  # budgets that an attempt may take, without and with a precision
_LOWER = 3  # standard errors by which a lost direction must grow more slowly, to be of no account
_DEEPEST = 24  # subspaces, one outside the other, that are searched for a faster growth
_NEARER = "Take an order nearer to 0, or ask for a precision, which allows more work."
_ALWAYS = 16  # times the least work, which a first attempt may take however dear a step is
_SLOW = Fault(
    Status.UNCONVERGED,
    "The kernel forgets its start so slowly that the burn-in of the islands would take long. Ask "
    "for a precision, which allows more work.",
)


class Attempt(NamedTuple):
    """The work at some points."""

    size: int = SIZES[0]
    batch: int = BATCH
    relaxation: int = 0  # the burn-in that plain chains took

    @property
    def burn_in(self) -> int:
        return max(_BURN_IN * self.batch, self.relaxation)

    @property
    def work(self) -> int:
        """In steps of one member of each island."""
        return self.size * (self.burn_in + _MEASURED * self.batch)


@dataclass(frozen=True)
class Resampler:
    """Measures moments of one estimand's kernel on grids whose last column is the order.

    Attributes:
        patience: The budgets of work that a precision is worth.
        relaxation: The burn-in that plain chains took, and so the least for the islands.
        shared: What `shared_growth` allows for those chains. Times the order, it is an error.
    """

    exponent: ExponentOf
    sample_size: SampleSize
    key: Key
    dtype: str
    patience: float
    relaxation: int = 0
    shared: float = 0.0

    def grid(self, orders: PyTree, constants: Grid | None = None) -> Grid:
        """`constants` is a grid of the estimand's own kernel."""
        paths, columns = (constants or Grid())[:2]
        orders = np.zeros(constants.size if constants else 1) + orders
        return Grid((*(("kernel", *path) for path in paths), ("order",)), (*columns, orders))

    def ensemble(self, grid: Grid, size: int, removed: PyTree = None) -> Ensemble:
        head_start = np.array(np.clip(self.relaxation, *_HEAD_START), np.int32)
        kernel = Islands(self.exponent.kernel, 0.0, size, head_start, removed)
        starts = self.exponent.starts(self.sample_size.chains or ISLANDS)
        return grid.ensemble(kernel, starts, None, key=self.key, dtype=self.dtype)

    def read(self, grid: Grid, excess: Excess) -> list[Reading]:
        found, readings = dict(self._attempts(grid, excess, None)), []
        for point, order in enumerate(grid.columns[-1]):
            reading = self._searched(grid.take([point]), *found[point])
            if self.shared and not reading.fault:
                reading = reading._replace(
                    samples=widened(reading.samples, abs(order) * self.shared)
                )
            readings.append(reading)
        return readings

    def _attempts(
        self, grid: Grid, excess: Excess, removed: PyTree
    ) -> Iterator[tuple[int, tuple[Reading, np.ndarray]]]:
        """Yields each point's reading, with the directions that its members ended in."""
        waiting = {Attempt(relaxation=self.relaxation): list(range(grid.size))}
        while waiting:
            points = waiting.pop(attempt := min(waiting))
            ensemble = self.ensemble(grid.take(points), attempt.size, removed)
            # The cost of a step is that of a whole island.
            paid = ensemble.budget.chain_steps * attempt.size / (ensemble.chains // len(points))
            paid *= _PRECISE if self.sample_size.precision else _USUAL
            if attempt.work > max(paid, _ALWAYS * Attempt().work):
                yield from ((point, (Reading(_SLOW), np.zeros(0))) for point in points)
                continue
            ends = self._measured(ensemble, points, grid, attempt, excess)
            directions = directions_of(ensemble, self.exponent.kernel.scaling, len(points))
            for point, own, (reading, better) in zip(points, directions, ends, strict=True):
                if better and better.work <= max(paid, Attempt(SIZES[1]).work):
                    waiting.setdefault(better, []).append(point)
                else:
                    yield point, (reading, own)

    def _measured(
        self, ensemble: Ensemble, points: list[int], grid: Grid, attempt: Attempt, excess: Excess
    ) -> list[tuple[Reading, Attempt | None]]:
        """For each point, a reading, and an attempt that may mend its fault."""
        islands, burn_in = ensemble.chains // len(points), attempt.burn_in
        goal = Goal(
            self.sample_size, excess, ensemble.budget.times(self.patience).over(ensemble.chains)
        )
        steps = max(self.sample_size.steps or 0, _MEASURED * attempt.batch)
        window = ensemble.advance(burn_in, thin=burn_in, label="resampling")  # in the same program
        later = ensemble.advance(steps, thin=1, label="resampling")
        window, trace = window.then(later), later.trace
        while True:
            found = []
            for index, point in enumerate(points):
                rows = slice(index * islands, (index + 1) * islands)
                products = Products(trace[rows].astype(float), attempt.size, attempt.batch)
                found.append(_judged(window.of(rows), products, attempt, grid.columns[-1][point]))
            sound = {p: r.samples for p, (r, _) in zip(points, found, strict=True) if not r.fault}
            if self.sample_size.steps or not sound or not (more := goal.more(sound, steps)):
                return found
            later = ensemble.advance(more, thin=1, label="resampling")
            window, trace, steps = window.then(later), np.hstack([trace, later.trace]), steps + more

    def _searched(self, point: Grid, reading: Reading, directions: np.ndarray) -> Reading:
        """Where all members lie in one subspace, a moment may grow faster outside it.

        The paths that would show it have become too rare to be among the members. Under a negative
        order the small paths count, and a further direction only makes a path larger.
        """
        if reading.fault or (order := point.columns[-1][0]) < 0:
            return reading
        removed, found, samples = None, mean_of(reading.samples), reading.samples
        rough = replace(self, sample_size=SampleSize(self.sample_size.chains, None, None, None))
        for _ in range(_DEEPEST):
            if (removed := confining_subspace(directions, removed)) is None:
                return reading._replace(samples=samples)
            ((_, (rival, directions)),) = rough._attempts(point, lambda _: 0, removed)
            if rival.fault and rival.fault.status == Status.VANISHES:
                return reading._replace(samples=samples)
            if rival.fault:
                return Reading(_lost(order, "cannot be measured"))
            other = mean_of(rival.samples)
            gap, noise = other.value - found.value, math.hypot(other.stderr, found.stderr)
            if gap > _LOWER * noise:
                seen = f"is about {other.value:.3g}, against {found.value:.3g} inside"
                return Reading(_lost(order, seen))
            if gap > -_LOWER * noise:  # either may be the larger
                samples = widened(reading.samples, max(gap, other.stderr))
        return Reading(_lost(order, "lies in too many further subspaces to be searched"))


def _lost(order: float, seen: str) -> Fault:
    return Fault(
        Status.REDUCIBLE,
        "All paths come to lie in one subspace, but the rare ones that stay outside it may carry "
        f"the moment of order {order:g}: its exponent there {seen}. Measure each block of the "
        "kernel by itself, and take the largest.",
    )


def _judged(
    window: Window, products: Products, attempt: Attempt, order: float
) -> tuple[Reading, Attempt | None]:
    """A reading, and an attempt that may mend its fault."""
    size, batch, health = products.size, products.batch, window.health
    moment = f"the moment of order {order:g}"
    window = replace(window, health=health | {"parted": health["parted"] / size})
    if failed := failing([NoStepUndone(), Commutes()], window, np.zeros(0)):
        return Reading(failed[0].fault(window)), None
    if order < 0 and health["vanished"].any():
        return Reading(Fault(Status.VANISHES, f"Paths reach 0, so {moment} is infinite.")), None
    if health["extinct"].mean() > 1:
        seen = f"All {size:,} paths of an island reach 0 at once"
        return Reading(Fault(Status.VANISHES, f"{seen}, so {moment} may be 0 from then on.")), None

    needed = size * max(products.scatter, 1 / products.sharing, 2)
    enough = next((each for each in SIZES if each >= needed), SIZES[-1])
    larger = attempt._replace(size=enough) if enough > size else None
    if products.sharing < 1:
        message = (
            f"A few of {size * products.log_means[..., 0].size:,} steps carry the variance of the "
            f"growth to the power {order:g}. So {moment} may be infinite after a single step, or "
            f"rests on steps too rare to be sampled. {_NEARER}"
        )
        return Reading(Fault(Status.HEAVY_TAILED, message)), larger
    if products.scatter > 1 or health["extinct"].any():
        message = (
            f"The paths that carry {moment} are too rare for islands of {size:,}, which disagree. "
            f"{_NEARER}"
        )
        return Reading(Fault(Status.HEAVY_TAILED, message)), larger
    if products.linked or products.drifting:
        message = (
            f"After {window.steps:,} steps the islands for {moment} had not forgotten where they "
            "had been. They are slow, or are trapped in regimes or directions of their own."
        )
        longer = attempt._replace(batch=2 * batch) if batch < _LONGEST else None
        return Reading(Fault(Status.UNCONVERGED, message)), longer
    steps = products.log_means.shape[1]
    return Reading(None, products.samples, window.steps - steps, steps, window.dtype), None
