"""Bounds as users write them: a pair (low, high), in which None is a missing end."""

from collections.abc import Mapping

import numpy as np

from jbea.results import InputError, PyTree

OVERFLOWING = 1e300  # a bound past this gives no width, since high - low may overflow

Ends = tuple[PyTree, PyTree]


def as_pair(bounds: PyTree, expected: str = "they must be (low, high)") -> Ends:
    """Returns the two ends as they were written. None is a pair without ends.

    Args:
        expected: The message with which anything else is refused.
    """
    if bounds is None:
        return None, None
    if isinstance(bounds, Mapping | str | set):
        raise InputError(expected)
    try:
        low, high = bounds
    except (TypeError, ValueError):
        raise InputError(expected) from None
    return low, high


def as_numbers(name: str, value: PyTree, missing: float) -> np.ndarray:
    """Returns a number or nested lists of numbers as floats, with `missing` for each None."""
    try:
        entries = np.asarray(value, object)
        numbers = [missing if entry is None else entry for entry in entries.flat]
        return np.array(numbers, float).reshape(entries.shape)
    except OverflowError:
        raise InputError(f"{name} is too large for a float") from None
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, got {value!r:.60}") from None


def as_interval(low: PyTree, high: PyTree) -> Ends:
    """Returns the ends as arrays of one shape, in which a missing end is infinite.

    >>> [end.tolist() for end in as_interval(0, [1, None])]
    [[0.0, 0.0], [1.0, inf]]
    """
    ends = as_numbers("low", low, -np.inf), as_numbers("high", high, np.inf)
    try:
        low, high = (np.array(end) for end in np.broadcast_arrays(*ends))
    except ValueError:
        raise InputError("low and high must have the same shape") from None
    if not np.all(low < high):
        raise InputError(f"low must be below high, got {low.tolist()} and {high.tolist()}")
    return low, high
