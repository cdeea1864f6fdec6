"""Bisection of many intervals at once."""

from collections.abc import Callable

import numpy as np
from jax import lax

from jbea.numerics.arrays import array_module
from jbea.results import PyTree


def bisect(
    holds: Callable[[PyTree], PyTree], inside: PyTree, outside: PyTree, halvings: int
) -> tuple[PyTree, PyTree]:
    """Narrows down where a condition ends that holds at `inside` and not at `outside`.

    Returns the last points at which it held, and the first at which it did not. If an end is a
    JAX array, the loop is JAX's, so that `holds` is traced only once.

    >>> [float(end) for end in bisect(lambda x: x * x < 2, 0.0, 2.0, 4)]
    [1.375, 1.5]
    """
    xp = array_module(inside, outside)

    def halve(_: int, ends: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
        middle = (ends[0] + ends[1]) / 2
        held = holds(middle)
        return xp.where(held, middle, ends[0]), xp.where(held, ends[1], middle)

    ends = inside, outside
    if xp is np:
        for index in range(halvings):
            ends = halve(index, ends)
    else:
        ends = lax.fori_loop(0, halvings, halve, ends)
    return ends
