"""A guess C at the target's covariance. Samplers step in units of its root."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import solve_triangular

from jbea.core.adapters.naming import Described
from jbea.core.constants import POSITIVE, REAL, Domain, constant, is_structured, scales
from jbea.core.precision import product
from jbea.core.pytree import pytree
from jbea.core.vectors import flat, per_coordinate
from jbea.results import InputError, PyTree

_SYMMETRIC = 1e-5  # of a correlation: a matrix that was computed in float32 is off by less


class Root(NamedTuple):
    """The matrix L with L L' = C, as a lower triangle or as a diagonal."""

    factor: Array

    def times(self, z: Array) -> Array:
        return product(self.factor, z) if self.factor.ndim == 2 else self.factor * z

    def transposed(self, gradient: Array) -> Array:
        return product(gradient, self.factor) if self.factor.ndim == 2 else self.factor * gradient

    def solve(self, gap: Array) -> Array:
        dense = self.factor.ndim == 2
        return solve_triangular(self.factor, gap, lower=True) if dense else gap / self.factor


@pytree
class Preconditioner(Described):
    """The matrix C as it was given, which by default is the identity.

    `triangle` is the Cholesky factor of a full matrix.
    """

    domains: ClassVar[dict[str, Domain]] = {"preconditioner": POSITIVE}

    preconditioner: PyTree = None
    triangle: Array | None = None

    @property
    def described(self) -> PyTree:
        return self.preconditioner

    def root(self, position: PyTree, dim: int) -> Root:
        if self.preconditioner is None:
            return Root(jnp.ones(1))
        if self.triangle is None:
            return Root(jnp.sqrt(per_coordinate("preconditioner", self.preconditioner, position)))
        if len(self.triangle) != dim:
            raise InputError(
                f"preconditioner has {len(self.triangle)} rows, but the dimension is {dim}"
            )
        return Root(self.triangle)

    def deviations(self) -> np.ndarray:
        """Returns the standard deviation that C gives each coordinate."""
        given = 1.0 if self.preconditioner is None else self.preconditioner
        return np.asarray(np.sqrt(flat(given) if self.triangle is None else np.diag(given)))


@pytree
class Whitening:
    """The coordinates u of the position `centre` + L u, for a sampler that takes no C."""

    centre: np.ndarray
    preconditioner: Preconditioner

    def whitened(self, position: PyTree) -> Array:
        x = ravel_pytree(position)[0]
        return self._root(position, x.size).solve(x - self.centre)

    def position(self, u: Array, like: PyTree) -> PyTree:
        return ravel_pytree(like)[1](self.centre + self._root(like, u.size).times(u))

    def _root(self, position: PyTree, dim: int) -> Root:
        if dim != len(self.centre):
            raise InputError(
                f"the warm-up was in dimension {len(self.centre)}, but the start has {dim} numbers"
            )
        return self.preconditioner.root(position, dim)


def as_preconditioner(value: PyTree) -> Preconditioner:
    if value is None:
        return Preconditioner()
    if is_structured(value) or np.ndim(value) != 2 or len(value) != np.shape(value)[1]:
        return Preconditioner(scales("preconditioner", value))
    matrix = constant("preconditioner", value, REAL, array=True)
    complaint = "a preconditioner that is a square matrix must be symmetric and positive definite"
    try:
        triangle: PyTree = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise InputError(complaint) from None
    deviations = np.sqrt(np.diag(matrix))
    if np.any(abs(matrix - matrix.T) > _SYMMETRIC * np.outer(deviations, deviations)):
        raise InputError(complaint)
    return Preconditioner(matrix, triangle)
