"""The shape of Hamiltonian paths, from a population's positions and gradients.

For a normal target the positions have the covariance C, and the gradients C^-1. The geometric mean
of the two estimates is exact with as many draws as dimensions, as in nutpie.
"""

import numpy as np

_OUTLYING = 12  # median deviations, which are 8 sd of a normal: such an individual is in a funnel
_RIDGE = 1e-9  # on each standardized covariance, for the directions that no draw has explored
_PLAIN = 2.0  # a variance within this factor of the diagonal's is taken for noise


def _standardized(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    gaps = x - np.median(x, 0)
    return gaps, np.median(np.abs(gaps), 0)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.maximum(values, _RIDGE**2) ** exponent @ axes.T)


def root_from(x: np.ndarray, gradient: np.ndarray, *, dense: bool) -> np.ndarray:
    """L, such that L @ L.T stands for the covariance; or its diagonal. Draws are in rows."""
    (x, width), (gradient, steepness) = _standardized(x), _standardized(gradient)
    width = np.where(width > 0, width, np.maximum(np.abs(x).max(0), 1e-100))
    with np.errstate(divide="ignore"):
        scales = np.minimum(np.sqrt(width / steepness), _OUTLYING * width)
    if not dense:
        return np.asarray(scales)
    usual = np.all((abs(x) <= _OUTLYING * width) & (abs(gradient) <= _OUTLYING * steepness), 1)
    if usual.sum() < len(x) / 4:
        return np.diag(scales)
    ridge = _RIDGE * np.eye(len(scales))
    places, slopes = (np.cov(z[usual].T) + ridge for z in (x / scales, gradient * scales))
    half = _power(slopes, 0.5)
    inverse = np.linalg.inv(half)
    variances, axes = np.linalg.eigh(inverse @ _power(half @ places @ half, 0.5) @ inverse)
    variances = np.clip(variances, _RIDGE, 1 / _RIDGE)
    marked = (variances > _PLAIN) | (variances < 1 / _PLAIN)
    return np.asarray(scales[:, None] * axes * np.where(marked, variances, 1) ** 0.5)


def widest(x: np.ndarray, root: np.ndarray) -> float:
    """The largest standard deviation of a coordinate, in units of what the root gives it."""
    return float(np.max(x.std(0) / (np.linalg.norm(root, axis=1) if root.ndim == 2 else root)))
