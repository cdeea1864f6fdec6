"""Bisection of many intervals at once."""

from collections.abc import Callable

import numpy as np

from jbea.results import PyTree


def bisect(
    holds: Callable[[PyTree], PyTree], inside: PyTree, outside: PyTree, halvings: int
) -> tuple[PyTree, PyTree]:
    """Narrows down where a condition ends that holds at `inside` and not at `outside`.

    Returns the last points at which it held, and the first at which it did not.

    >>> [float(end) for end in bisect(lambda x: x * x < 2, 0.0, 2.0, 4)]
    [1.375, 1.5]
    """
    for _ in range(halvings):
        middle = (inside + outside) / 2
        held = holds(middle)
        inside, outside = np.where(held, middle, inside), np.where(held, outside, middle)
    return inside, outside
