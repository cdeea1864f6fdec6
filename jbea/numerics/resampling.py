"""Systematic resampling."""

import numpy as np

from jbea.numerics.arrays import array_module
from jbea.results import PyTree

_COMPARED = 2**12  # pairs, up to which comparing all compiles sooner than a search does


def systematic_resampling(weights: PyTree, count: int, offset: PyTree) -> PyTree:
    """Returns `count` indices in ascending order, each about as often as its weight is due.

    The weights are laid end to end and sampled at even steps. So an index is taken within one copy
    of its expected number, and never if its weight is 0.

    Args:
        weights: A NumPy or a JAX vector, of which at least one entry is positive.
        offset: A uniform draw from [0, 1), which places the first step.

    >>> systematic_resampling(np.array([3.0, 0.0, 1.0]), 4, 0.5).tolist()
    [0, 0, 0, 2]
    """
    xp = array_module(weights, offset)
    ends = xp.cumsum(weights)
    marks = (xp.arange(count) + offset) / count * ends[-1]
    last = (
        len(weights) - 1 - xp.argmax(weights[::-1] > 0)
    )  # rounding can put a mark at the very end
    if xp is not np and count * len(weights) <= _COMPARED:
        return xp.minimum((ends[None] <= marks[:, None]).sum(1), last)
    return xp.minimum(xp.searchsorted(ends, marks, side="right"), last)
