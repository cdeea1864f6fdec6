"""Bands about a fitted curve: for its value, and for a new response. Both are to first order."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.engine.batching.once import probe
from jbea.engine.batching.slopes import with_slopes
from jbea.models.families import Counting, Family, NormalErrors
from jbea.models.regression import Regression
from jbea.numerics.bisection import bisect
from jbea.results import Estimate, Function, PyTree, with_error

_NODES = 32  # equally likely values of the curve, over which a new response is averaged
_HALVINGS = 25  # which leave an error below 1e-4 standard deviations
_ROUNDING = 1e-9
_FAR = 1e3  # standard deviations, past any 2.5% quantile, even of a Cauchy error


class Uncertainty(NamedTuple):
    """Attributes:
    root: R, such that R.T @ R is the covariance. A sum of squares does not cancel.
    freedom: Of Student's t, for intervals.
    dispersion: The factor on the variance of a response of weight 1.
    """

    root: np.ndarray
    freedom: float
    dispersion: float


@probe
def _sloped(function: Function, position: PyTree, x: PyTree, rows: Array, root: Array) -> PyTree:
    here, unravel = ravel_pytree(position)

    def one(row: PyTree, _: Array) -> tuple[Array, Array]:
        value, slopes = with_slopes(lambda at: jnp.asarray(function(unravel(at), row)), here)
        return value, jnp.linalg.norm(slopes @ root.T, axis=-1)

    return jax.vmap(one)(x, rows)


def linearized(
    function: Function, position: PyTree, x: PyTree, rows: int, root: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`function(position, row)` for each row, and its standard error."""
    value, stderr = _sloped(function, position, x, np.zeros(rows), root)
    return value, stderr


def confidence(family: Family, mean: np.ndarray, stderr: np.ndarray, freedom: float) -> Estimate:
    half = with_error(0 * mean, stderr, freedom).interval[1]
    with np.errstate(all="ignore"):
        return Estimate(mean, stderr, (family.moved(mean, -half), family.moved(mean, half)))


def prediction(
    family: Family, mean: np.ndarray, stderr: np.ndarray, weight: np.ndarray, freedom: float
) -> Estimate:
    """The 2.5% and 97.5% quantiles of a new response, whose weight is absolute."""
    from scipy.special import ndtri

    spread = np.sqrt(stderr**2 + family.variance(mean) / weight)
    if isinstance(family, NormalErrors):
        return with_error(mean, spread, freedom)
    wider = with_error(0, 1, freedom).interval[1] / with_error(0, 1).interval[1]
    nodes = ndtri((np.arange(_NODES)[:, None, None] + 0.5) / _NODES)
    levels = np.array([[0.025], [0.975]])
    with np.errstate(all="ignore"):
        means = family.moved(mean, nodes * stderr)

        def below(gap: np.ndarray) -> np.ndarray:
            return np.asarray(family.cdf(mean + gap, means, weight).mean(0) < levels)

        _, high = bisect(below, -_FAR * spread, _FAR * spread, _HALVINGS)
    ends = mean + wider * high
    if isinstance(family, Counting):  # the step of the distribution lies just below
        ends = np.floor(ends / family.grain(weight) + _ROUNDING) * family.grain(weight)
    return Estimate(mean, spread, (ends[0], ends[1]))


def absolute(model: Regression, position: PyTree, weight: PyTree, dispersion: float) -> np.ndarray:
    """A weight, with the size of the errors in it."""
    scale = position[model.response.scale] if model.response.scale else 1
    return np.asarray(weight / max(dispersion * scale**2, np.finfo(float).tiny))
