"""How a spread compares with the spacing of floating-point numbers."""

import numpy as np

from jbea.results.aliases import PyTree


def within_roundings(size: PyTree, at: PyTree, dtype: str, roundings: float) -> PyTree:
    """Whether `size` is no more than so many roundings of a number such as `at`.

    >>> bool(within_roundings(60.0, 1.7e9, "float32", 1))
    True
    """
    return size <= roundings * float(np.finfo(dtype).eps) * abs(at)
