"""A target's covariance, estimated from draws and from the gradients at them.

For a normal target the positions have the covariance C, and the gradients C^-1. The geometric mean
of the two estimates of C is exact with as many draws as dimensions, as in nutpie.
"""

import numpy as np

_OUTLYING = 12  # median deviations, which are 8 sd of a normal: such an individual is in a funnel
_RIDGE = 1e-9  # on each standardized covariance, for the directions that no draw has explored
_NOISE = 2.0  # a variance within this factor of the diagonal's is taken for noise


def _deviations(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the deviations from the median, and the median of their sizes."""
    gaps = x - _medians(x)
    return gaps, _medians(np.abs(gaps))


def _medians(x: np.ndarray) -> np.ndarray:
    """Sorting each column where it lies in one piece is several times faster than `np.median`."""
    ordered = np.sort(np.ascontiguousarray(x.T))
    return np.asarray(ordered[:, (len(x) - 1) // 2] / 2 + ordered[:, len(x) // 2] / 2)


def typical_sizes(x: np.ndarray) -> np.ndarray:
    """Returns each column's median deviation or, if most rows are equal, its largest."""
    gaps, width = _deviations(x)
    return np.where(width > 0, width, np.maximum(np.abs(gaps).max(0), 1e-100))


def _matrix_power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.maximum(values, _RIDGE**2) ** exponent @ axes.T)


def covariance_root(
    x: np.ndarray, gradient: np.ndarray, *, dense: bool, noise: float = _NOISE
) -> np.ndarray:
    """Returns L, for which L @ L.T estimates the covariance, from draws and their gradients.

    Both are in rows. Without `dense`, L is diagonal, and is returned as a vector. A variance
    that is within the factor `noise` of the diagonal's is left at that.
    """
    width, x = typical_sizes(x), _deviations(x)[0]
    gradient, steepness = _deviations(gradient)
    with np.errstate(divide="ignore"):
        scales = np.minimum(np.sqrt(width / steepness), _OUTLYING * width)
    if not dense:
        return np.asarray(scales)
    usual = np.all((abs(x) <= _OUTLYING * width) & (abs(gradient) <= _OUTLYING * steepness), 1)
    if usual.sum() < len(x) / 4:
        return np.diag(scales)
    ridge = _RIDGE * np.eye(len(scales))
    of_x, of_gradient = (np.cov(z[usual].T) + ridge for z in (x / scales, gradient * scales))
    half = _matrix_power(of_gradient, 0.5)
    inverse = np.linalg.inv(half)
    variances, axes = np.linalg.eigh(inverse @ _matrix_power(half @ of_x @ half, 0.5) @ inverse)
    variances = np.clip(variances, _RIDGE, 1 / _RIDGE)
    distinct = (variances > noise) | (variances < 1 / noise)
    return np.asarray(scales[:, None] * axes * np.where(distinct, variances, 1) ** 0.5)


def widest(x: np.ndarray, root: np.ndarray) -> float:
    """Returns the largest standard deviation of a coordinate, in units of the root's for it."""
    return float(np.max(x.std(0) / (np.linalg.norm(root, axis=1) if root.ndim == 2 else root)))
