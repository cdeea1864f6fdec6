"""The continuous constants of a kernel, and the intervals that they live in."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jbea.results import InputError, PyTree

Numbers = float | np.ndarray | Array | Sequence[PyTree]  # a number, an array, or nested lists


class Domain(NamedTuple):
    """The interval from `low` to `high`. An end is excluded unless `closed` names it."""

    low: float = -math.inf
    high: float = math.inf
    closed: tuple[str, ...] = ()

    def contains(self, value: float | np.ndarray) -> bool:
        above = value >= self.low if "low" in self.closed else value > self.low
        below = value <= self.high if "high" in self.closed else value < self.high
        return bool(np.all(above & below))

    def __str__(self) -> str:
        left = "[" if "low" in self.closed else "("
        right = "]" if "high" in self.closed else ")"
        return f"{left}{self.low:g}, {self.high:g}{right}"


REAL = Domain()
POSITIVE = Domain(0)
NON_NEGATIVE = Domain(0, closed=("low",))
PROBABILITY = Domain(0, 1)
FRACTION = Domain(0, 1, closed=("high",))


def constant(name: str, value: object, domain: Domain = POSITIVE, *, array: bool = False) -> PyTree:
    """`value` as a float (or a float64 array) in its domain. A traced value passes unchecked."""
    if isinstance(value, jax.core.Tracer):
        return value
    try:
        number = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, got {value!r}") from None
    if number.ndim and not array:
        raise InputError(f"{name} must be one number, got shape {number.shape}")
    if not domain.contains(number):
        shown = np.array2string(number, threshold=8, max_line_width=200).replace("\n", "")
        raise InputError(f"{name} must lie in {domain}, got {shown}")
    return number if number.ndim else float(number)
