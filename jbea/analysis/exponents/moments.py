"""The exponent of a moment, lim (1/t) ln E|x_t|^p, as an estimand."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jbea.analysis.checks.check import failing
from jbea.analysis.checks.floats import NoStepUndone
from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import Excess, Goal, SampleSize, within
from jbea.analysis.driver.survey import SelfRead, survey
from jbea.analysis.exponents.checks import Commutes
from jbea.analysis.exponents.exponent import ExponentOf, widened
from jbea.analysis.exponents.islands import Islands
from jbea.analysis.exponents.products import Products
from jbea.analysis.exponents.rescaled import Rescaled
from jbea.analysis.exponents.subspace import confining_subspace, directions_of
from jbea.core import limits
from jbea.core.constants import REAL, constant
from jbea.core.draws import Key
from jbea.core.precision import DType, float_type
from jbea.core.streams import Stream, stream
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.results import Document, Fault, InputError, PyTree, Status, count, mean_of

ISLANDS, LEAST_ISLANDS = 32, 8
SIZES = (256, 2048, 16_384)  # members of an island. Each size compiles anew
BATCH = 16  # steps, at first
_BURN_IN, _MEASURED = 4, 16  # batches
_LONGEST = 2**11  # steps in a batch
_USUAL, _PRECISE = 1 / 4, 4  # budgets that an attempt may take, without and with a precision
_LOWER = 3  # standard errors by which a lost direction must grow more slowly, to be of no account
_DEEPEST = 24  # subspaces, one outside the other, that are searched for a faster growth
_NEARER = "Take an order nearer to 0, or ask for a precision, which allows more work."


class Attempt(NamedTuple):
    """The work at some points."""

    size: int = SIZES[0]
    batch: int = BATCH

    @property
    def work(self) -> int:
        """In steps of one member of each island."""
        return self.size * self.batch * (_BURN_IN + _MEASURED)


@dataclass(frozen=True)
class Resampler:
    """Measures moments of one estimand's kernel on grids whose last column is the order.

    Attributes:
        patience: The budgets of work that a precision is worth.
    """

    exponent: ExponentOf
    sample_size: SampleSize
    key: Key
    dtype: str
    patience: float

    def grid(self, orders: PyTree, constants: Grid | None = None) -> Grid:
        """`constants` is a grid of the estimand's own kernel."""
        paths, columns = constants or Grid()
        orders = np.zeros(constants.size if constants else 1) + orders
        return Grid((*(("kernel", *path) for path in paths), ("order",)), (*columns, orders))

    def ensemble(self, grid: Grid, size: int, removed: PyTree = None) -> Ensemble:
        kernel = Islands(self.exponent.kernel, 0.0, size, removed)
        starts = self.exponent.starts(self.sample_size.chains or ISLANDS)
        return grid.ensemble(kernel, starts, None, key=self.key, dtype=self.dtype)

    def read(self, grid: Grid, excess: Excess) -> list[Reading]:
        found = dict(self._attempts(grid, excess, None))
        return [self._searched(grid.take([point]), *found[point]) for point in range(grid.size)]

    def _attempts(
        self, grid: Grid, excess: Excess, removed: PyTree
    ) -> Iterator[tuple[int, tuple[Reading, np.ndarray]]]:
        """Yields each point's reading, with the directions that its members ended in."""
        waiting = {Attempt(): list(range(grid.size))}
        while waiting:
            points = waiting.pop(attempt := min(waiting))
            ensemble = self.ensemble(grid.take(points), attempt.size, removed)
            ends = self._measured(ensemble, points, grid, attempt, excess)
            directions = directions_of(ensemble, self.exponent.kernel.scaling, len(points))
            # The cost of a step is that of a whole island.
            paid = ensemble.budget.chain_steps * attempt.size / (ensemble.chains // len(points))
            paid *= _PRECISE if self.sample_size.precision else _USUAL
            for point, own, (reading, better) in zip(points, directions, ends, strict=True):
                if better and better.work <= max(paid, 4 * Attempt().work):
                    waiting.setdefault(better, []).append(point)
                else:
                    yield point, (reading, own)

    def _measured(
        self, ensemble: Ensemble, points: list[int], grid: Grid, attempt: Attempt, excess: Excess
    ) -> list[tuple[Reading, Attempt | None]]:
        """For each point, a reading, and an attempt that may mend its fault."""
        islands, burn_in = ensemble.chains // len(points), _BURN_IN * attempt.batch
        goal = Goal(
            self.sample_size, excess, ensemble.budget.times(self.patience).over(ensemble.chains)
        )
        steps = max(self.sample_size.steps or 0, _MEASURED * attempt.batch)
        window = ensemble.advance(burn_in + steps, thin=1, label="resampling")
        trace = window.trace[:, burn_in:]
        while True:
            found = []
            for index, point in enumerate(points):
                rows = slice(index * islands, (index + 1) * islands)
                products = Products(trace[rows].astype(float), attempt.size, attempt.batch)
                found.append(_judged(window.of(rows), products, grid.columns[-1][point]))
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


def _judged(window: Window, products: Products, order: float) -> tuple[Reading, Attempt | None]:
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

    larger = next((Attempt(each, batch) for each in SIZES if each > size), None)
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
        longer = Attempt(size, 2 * batch) if batch < _LONGEST else None
        return Reading(Fault(Status.UNCONVERGED, message)), longer
    steps = products.log_means.shape[1]
    return Reading(None, products.samples, window.steps - steps, steps, window.dtype), None


class MomentOf(SelfRead):
    """A chain is an island. The plain chains go first, since they can check more premises."""

    name, sense, dtype, chains = "mean", -1, "float64", ISLANDS
    kernel: Rescaled

    def __init__(self, exponent: ExponentOf, order: float) -> None:
        self.exponent, self.order, self.kernel = exponent, order, exponent.kernel

    def settings(self) -> Document:
        return self.exponent.settings() | {"moment": self.order}

    def starts(self, chains: int) -> Starts:
        return self.exponent.starts(chains)

    def remark(self, key: Key) -> str:
        return self.exponent.remark(key)

    def read_all(
        self,
        grid: Grid,
        sample_size: SampleSize,
        excess: Excess,
        key: Key,
        dtype: DType,
        patience: float,
    ) -> list[Reading]:
        if (sample_size.chains or ISLANDS) < LEAST_ISLANDS:
            raise InputError(
                f"for a moment, chains is the number of islands: give {LEAST_ISLANDS} or more"
            )
        exponent = self.exponent.of(self.kernel)  # a sweep may have set a count in it
        plain = SampleSize(None, None, None, sample_size.max_burn_in)
        readings = survey(
            exponent, grid, plain, within(1), key=key, dtype=dtype, patience=patience / 64
        )
        points = [p for p, reading in enumerate(readings) if allows_moments(reading)]
        if points:
            own = stream(key, Stream.MOMENTS)
            resampler = Resampler(
                exponent, sample_size, own, float_type(dtype or self.dtype), patience / 4
            )
            found = resampler.read(
                resampler.grid(self.order, grid.take(points)),
                lambda samples: excess({points[index]: x for index, x in samples.items()}),
            )
            for point, reading in zip(points, found, strict=True):
                readings[point] = reading
        return readings


def allows_moments(exponent: Reading) -> bool:
    return not exponent.fault or exponent.fault.status == Status.VANISHES


def as_orders(name: str, given: object) -> list[float]:
    """The orders of moments, checked."""
    orders = np.atleast_1d(constant(name, given, REAL, array=True))
    if orders.ndim > 1:
        raise InputError(f"{name} must be one number, or a list of numbers")
    count("the number of moments", len(orders), least=0, most=limits.MOMENTS)
    return list(dict.fromkeys(orders.tolist()))
