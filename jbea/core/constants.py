"""The continuous constants of a kernel, and the intervals that they live in."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jbea.results import InputError, Named, PyTree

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


class Whole(Domain):
    """Of a count, such as of leapfrog steps. Each value has a program of its own."""

    def contains(self, value: float | np.ndarray) -> bool:
        return super().contains(value) and not np.any(value % 1)

    def __str__(self) -> str:
        return f"the whole numbers of {super().__str__()}"


COUNT = Whole(1, closed=("low",))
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
    except OverflowError:
        raise InputError(f"{name} is too large for a float") from None
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, got {value!r:.60}") from None
    if number.ndim and not array:
        raise InputError(f"{name} must be one number, got shape {number.shape}")
    if not domain.contains(number):
        shown = np.array2string(number, threshold=8, max_line_width=200).replace("\n", "")
        raise InputError(f"{name} must lie in {domain}, got {shown}")
    return number if number.ndim else float(number)


def switch(name: str, value: PyTree) -> bool:
    if np.ndim(value) or value not in (True, False):
        raise InputError(f"{name} must be true or false, got {value!r:.60}")
    return bool(value)


def is_structured(value: object) -> bool:
    """Whether it is a pytree with parts of its own, such as a dict, and not one array."""
    if isinstance(value, list | tuple) and not isinstance(value, Named):
        return any(map(is_structured, value)) or len({np.shape(entry) for entry in value}) > 1
    return value is not None and not jax.tree_util.all_leaves([value])


def scales(name: str, value: PyTree) -> PyTree:
    """Positive numbers: one, an array, or any pytree of those."""
    if not is_structured(value):
        return constant(name, value, array=True)
    return jax.tree.map(
        lambda part: constant(name, part, array=True),
        value,
        is_leaf=lambda node: not is_structured(node),
    )
