"""The exponent of a moment, lim (1/t) ln E|x_t|^p, as an estimand."""

import numpy as np

from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import Excess, Samples, SampleSize, within
from jbea.analysis.driver.survey import SelfRead, survey
from jbea.analysis.exponents.exponent import ExponentOf
from jbea.analysis.exponents.resampler import ISLANDS, Resampler
from jbea.analysis.exponents.rescaled import Rescaled
from jbea.analysis.exponents.shared_term import shared_growth
from jbea.core import limits
from jbea.core.constants import REAL, constant
from jbea.core.draws import Key
from jbea.core.precision import DType, float_type
from jbea.core.streams import Stream, stream
from jbea.engine.starts import Starts
from jbea.engine.varying import Grid
from jbea.results import Document, InputError, Status, count

LEAST_ISLANDS = 8  # from which the jackknife and the tests of their spread hold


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
        by_burn_in: dict[int, list[int]] = {}
        for point, reading in enumerate(readings):
            if allows_moments(reading):
                by_burn_in.setdefault(reading.burn_in or 0, []).append(point)
        key, dtype = stream(key, Stream.MOMENTS), float_type(dtype or self.dtype)
        known: Samples = {}  # the goal may rest on the points of all groups

        for burn_in, points in by_burn_in.items():

            def left(found: Samples, points: list[int] = points) -> float:
                return excess(known | {points[index]: samples for index, samples in found.items()})

            share = patience / 4 * len(points) / grid.size
            shared = max(shared_growth(readings[point]) for point in points)
            resampler = Resampler(exponent, sample_size, key, dtype, share, burn_in, shared)
            found = resampler.read(resampler.grid(self.order, grid.take(points)), left)
            for point, reading in zip(points, found, strict=True):
                readings[point] = reading
                known.update({} if reading.fault else {point: reading.samples})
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
