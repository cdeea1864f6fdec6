"""Systematic resampling."""

from jbea.numerics.arrays import array_module
from jbea.results import PyTree


def systematic_resampling(weights: PyTree, count: int, offset: PyTree) -> PyTree:
    """Returns `count` indices in ascending order, each about as often as its weight is due.

    The weights are laid end to end and sampled at even steps. So an index is taken within one copy
    of its expected number, and never if its weight is 0.

    Args:
        weights: A NumPy or a JAX vector, of which at least one entry is positive.
        offset: A uniform draw from [0, 1), which places the first step.

    >>> import numpy as np
    >>> systematic_resampling(np.array([3.0, 0.0, 1.0]), 4, 0.5).tolist()
    [0, 0, 0, 2]
    """
    xp = array_module(weights, offset)
    ends = xp.cumsum(weights)
    marks = (xp.arange(count) + offset) / count * ends[-1]
    last = (
        len(weights) - 1 - xp.argmax(weights[::-1] > 0)
    )  # rounding can put a mark at the very end
    return xp.minimum(xp.searchsorted(ends, marks, side="right"), last)
