"""Newton steps, damped or not, from the eigendecomposition of a Hessian.

Every array may have leading axes, which run over many points.
"""

from typing import NamedTuple

import numpy as np

from jbea.results import PyTree

_UNDERFLOWING = 1e-280  # a second derivative below this gives no unit whose square is a float


class QuadraticModel(NamedTuple):
    """A function about a point: f(x + axes @ z) = f(x) + slopes . z + sum(curvatures z^2) / 2.

    Attributes:
        axes: The principal axes, in columns.
        slopes: The first derivative along each axis.
        curvatures: The second derivative along each axis.
    """

    axes: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray

    def damped_step(self, damping: PyTree) -> np.ndarray:
        """Returns the step of Levenberg and Marquardt, with `damping` added to the curvatures.

        A negative curvature counts with its size, so the step leads downhill at a saddle too.
        `damping` is broadcast against the curvatures: further leading axes give several steps.
        """
        return self._along_axes(-self.slopes / (np.abs(self.curvatures) + damping))

    def newton_step(self) -> np.ndarray:
        """Returns the step to where the model's gradient vanishes, which may be a saddle.

        As with a pseudo-inverse, it does not move along an axis whose curvature is only rounding.
        """
        sizes = np.abs(self.curvatures)
        resolved = sizes > np.finfo(float).eps * sizes.shape[-1] * sizes.max(-1, keepdims=True)
        return self._along_axes(-self.slopes / np.where(resolved, self.curvatures, np.inf))

    def _along_axes(self, lengths: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("...ij,...j->...i", self.axes, lengths))


def balancing_units(hessian: np.ndarray, default: float) -> np.ndarray:
    """Returns the length in each coordinate that makes its second derivative 1 or -1.

    In these units the eigenvalues do not depend on the units that the coordinates came in, and
    small ones keep their digits. A coordinate without a second derivative gets the `default`.
    """
    diagonal = np.abs(np.diagonal(hessian, axis1=-2, axis2=-1))
    curved = diagonal > _UNDERFLOWING
    return np.where(curved, np.where(curved, diagonal, 1) ** -0.5, default)


def quadratic_model(gradient: np.ndarray, hessian: np.ndarray, units: PyTree = 1) -> QuadraticModel:
    """Decomposes the Hessian, with each coordinate measured in its entry of `units`.

    No step of the model moves a coordinate whose unit is 0.

    >>> quadratic_model(np.array([2.0, -8.0]), np.diag([1.0, 4.0])).newton_step().tolist()
    [-2.0, 2.0]
    """
    units = np.broadcast_to(units, gradient.shape)
    curvatures, rotation = np.linalg.eigh(hessian * units[..., :, None] * units[..., None, :])
    axes = units[..., :, None] * rotation
    return QuadraticModel(axes, np.einsum("...ij,...i->...j", axes, gradient), curvatures)
