"""The root L of a preconditioner, improved round by round in the coordinates that it whitens.

A root is a lower triangle, or a diagonal as a vector. Since each round corrects only what the last
has left, no matrix here is ill-conditioned, whatever the target's scales.
"""

import numpy as np

from jbea.numerics.preconditioning import covariance_root

_NORMAL_MAD = 1.48  # a normal's standard deviation, in median absolute deviations
_CLIP = 4  # such standard deviations, to which a heavy tail is drawn in
_LEAST = 1e-8  # factor on a variance in one round
_MARGIN = 1.1  # on the edges of the eigenvalues that noise gives
_UNEXPLAINED = 0.02  # of the gradients' variance, by a linear fit, in a target that is near normal
_PAYS = 2  # the condition number beyond noise from which a dense preconditioner is worth its cost


def whitened(x: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Returns L^-1 (x - the median), for points in rows."""
    from scipy.linalg import solve_triangular

    gaps = x - np.median(x, 0)
    if root.ndim == 1:
        return np.asarray(gaps / root)
    return np.asarray(solve_triangular(root, gaps.T, lower=True, check_finite=False).T)


def deviations(root: np.ndarray) -> np.ndarray:
    return np.asarray(np.hypot.reduce(root, 1, initial=0)) if root.ndim == 2 else root


def drawn_in(w: np.ndarray) -> np.ndarray:
    """Returns deviations from a median, with the tails clipped."""
    reach = _CLIP * _NORMAL_MAD * np.median(abs(w), 0)
    return np.asarray(np.where(reach > 0, np.clip(w, -reach, reach), w))


def _times(root: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Returns a root of the same kind for (L F) (L F)'."""
    if factor.ndim == 1:
        return np.asarray(root * factor)
    triangle = np.asarray(np.linalg.qr(factor.T, "r")).T
    return np.asarray(root @ (triangle * np.where(np.diag(triangle) < 0, -1, 1)))


def from_gradients(root: np.ndarray, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Returns the root that the curvature suggests, which chains show long before they spread."""
    slopes = gradient @ root if root.ndim == 2 else gradient * root
    with np.errstate(all="ignore"):
        try:
            factor = covariance_root(whitened(x, root), slopes, dense=root.ndim == 2)
        except np.linalg.LinAlgError:  # gradients so steep that their squares overflow
            return root
    usable = np.isfinite(factor).all() and (deviations(factor) > 0).all()
    return _times(root, factor) if usable else root


def if_normal(root: np.ndarray, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Returns the exact root if the gradient is linear, since what is left is then no noise."""
    if root.ndim == 1:
        return root
    w, slopes = (part - part.mean(0) for part in (whitened(x, root), gradient @ root))
    fit = np.linalg.lstsq(w, slopes)[0]
    precisions, axes = np.linalg.eigh(-(fit + fit.T) / 2)
    linear = (np.var(slopes - w @ fit, 0) < _UNEXPLAINED * slopes.var(0)).all()
    return _times(root, axes / precisions**0.5) if linear and precisions[0] > _LEAST else root


def from_draws(root: np.ndarray, x: np.ndarray, effective: float, most: float) -> np.ndarray:
    """Returns the root, corrected where the draws' own variance differs by more than noise.

    Gradients know nothing of a boundary or of a heavy tail. A variance grows by at most `most`.
    """
    w = drawn_in(whitened(x, root))
    variances, noise = w.var(0), ((2 + 2 * np.log(w.shape[1])) * 2 / effective) ** 0.5
    distinct = abs(np.log(variances + _LEAST)) > noise
    scales = np.where(distinct, np.clip(variances, _LEAST, most), 1) ** 0.5
    if root.ndim == 1:
        return _times(root, scales)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((w / scales).T)))
    low, high = _edges(len(root), effective)
    distinct = (variances < low) | (variances > high)
    variances = np.where(distinct, np.clip(variances, _LEAST, most), 1)
    return _times(root, scales[:, None] * axes * variances**0.5)


def _edges(dim: int, effective: float) -> tuple[float, float]:
    """Between which a sample's eigenvalues lie if all are truly 1 (Marchenko and Pastur)."""
    reach = ((dim + 2) / effective) ** 0.5
    return max(1 - reach, 0) ** 2 / _MARGIN, (1 + reach) ** 2 * _MARGIN


def stretch(old: np.ndarray, new: np.ndarray) -> float:
    """Returns the greatest factor by which a length differs between two roots."""
    from scipy.linalg import solve_triangular

    if old.ndim == 1:
        return float(np.exp(abs(np.log(new / old)).max()))
    factors = np.linalg.svd(solve_triangular(old, new, lower=True), compute_uv=False)
    return float(max(factors[0], 1 / (factors[-1] + 1e-300)))


def condition(root: np.ndarray) -> float:
    """Returns the condition number of the correlations."""
    return float(np.linalg.cond(root / deviations(root)[:, None]) ** 2) if root.ndim == 2 else 1.0


def where_it_pays(root: np.ndarray, effective: float) -> np.ndarray:
    """Returns the root, or its diagonal form if the correlations are weak or may be noise."""
    noise = (1 + (len(root) / effective) ** 0.5) ** 4
    return root if condition(root) > _PAYS * noise else deviations(root)
