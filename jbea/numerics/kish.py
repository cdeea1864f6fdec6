"""Kish's effective sample size."""

from jbea.results import PyTree


def kish_ess(weights: PyTree) -> PyTree:
    """How many equal weights would give as precise a mean: (sum w)^2 / sum w^2.

    It is taken along the first axis, of a NumPy or a JAX array. Where all weights are 0 it is 0.

    >>> import numpy as np
    >>> float(kish_ess(np.array([3.0, 3.0, 0.0])))
    2.0
    """
    squares = (weights**2).sum(0)
    return weights.sum(0) ** 2 / (squares + (squares == 0))
