"""Effective sample sizes: of weighted draws, and of the steps of many chains."""

import math

import numpy as np

from jbea.numerics.moments import Moments
from jbea.results import PyTree


def kish_ess(weights: PyTree) -> PyTree:
    """How many equal weights would give as precise a mean: (sum w)^2 / sum w^2.

    It is taken along the first axis, of a NumPy or a JAX array. Where all weights are 0 it is 0.

    >>> float(kish_ess(np.array([3.0, 3.0, 0.0])))
    2.0
    """
    squares = (weights**2).sum(0)
    return weights.sum(0) ** 2 / (squares + (squares == 0))


def carried_by_few(samples: PyTree, fewest: float) -> PyTree:
    """Whether under `fewest` rows carry the variance of some column, as with a heavy tail."""
    gaps = samples - samples.mean(0)
    largest = abs(gaps).max(0)
    sharing = kish_ess((gaps / (largest + (largest == 0))) ** 2)
    return ((sharing > 0) & (sharing < fewest)).any()


def chain_ess(moments: Moments) -> np.ndarray:
    """How many independent draws would give as precise a mean as the steps of one chain do.

    It is the variance of a draw over that of a chain's mean, so it needs many chains and no
    autocorrelation. Antithetic steps count for at most log10(steps) draws each, as in Stan.
    """
    most = moments.steps * math.log10(moments.steps + 10)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = moments.variance / moments.mean.var(0, ddof=1)
    return np.asarray(np.nan_to_num(np.minimum(found, most)))
