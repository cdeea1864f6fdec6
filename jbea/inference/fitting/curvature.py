"""The covariance at an optimum from its curvature, and whether the surface bears that out."""

import numpy as np

from jbea.inference.fitting.cloning import Cloning
from jbea.inference.fitting.polish import FLAT, quadratic
from jbea.inference.surface import CLEARLY, Rounding, Surface

_FALLS = np.array([1e-8, 1e-6])  # of the log likelihood, over which a smooth peak is a parabola
_FARTHEST = 0.01  # the largest of them, if rounding needs them larger
_STEADY = 1.1  # the factor within which both show one curvature. At a kink it is 10
# Fisher's information leaves out the residuals' share of the curvature. On NIST's problems that
# changes a variance by up to a half, and a fit in which it does much more is not near to linear.
ALIKE = 4


def root_at(surface: Surface, x: np.ndarray) -> np.ndarray:
    """R, such that R.T @ R is the inverse curvature. Its rows are the principal axes."""
    near = quadratic(surface, x[None])
    return np.asarray(near.axes[0].T / np.sqrt(near.curvatures[0] + FLAT)[:, None])


def is_peak(surface: Surface, x: np.ndarray, root: np.ndarray, rounding: Rounding) -> bool:
    """Whether the surface falls along each axis, on both sides, as a parabola of that width."""
    value = surface(x[None])[0]
    falls = _FALLS / surface.unit(value)
    falls *= max(1, CLEARLY * rounding.error / falls[0])
    steps = np.sqrt(2 * falls)[:, None, None] * root
    with np.errstate(all="ignore"):
        seen = [value - surface((x + sign * steps).reshape(-1, len(x))) for sign in (1, -1)]
        ratios = np.reshape(seen, (2, 2, -1)) / falls[:, None]
        short, long = ratios.mean(0)
        return bool(
            falls[1] * surface.unit(value) < _FARTHEST
            and (np.abs(np.log(ratios)) < np.log(ALIKE)).all()
            and (np.abs(np.log(short / long)) < np.log(_STEADY)).all()
        )


def confirmed(root: np.ndarray, cloning: Cloning) -> bool:
    """Whether the clones have about the variances that the curvature gives."""
    with np.errstate(all="ignore"):
        ratios = np.sum(root**2, 0) / np.diag(cloning.covariance)
        return bool((np.abs(np.log(ratios)) < np.log(ALIKE)).all())
