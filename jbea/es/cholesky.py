"""The update of a triangular factor A of a covariance, as C' = A (kept I + V^T D V) A^T.

V has a few rows and D is diagonal. The new factor is A L, for the Cholesky factor L of the matrix
in brackets. That is close to the identity, so an ill-conditioned C loses no digits.
"""

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jbea.core.devices import traced_for_accelerator
from jbea.core.precision import product
from jbea.core.pytree import Scalar

_ELIMINATED = 48  # up to this dimension a loop over rows, which vectorizes over chains, is used
_LOW_RANK = 3  # dimensions for each row of V, from which it pays never to form L


def is_low_rank(rows: int, dim: int) -> bool:
    """Whether `updated` takes O(rows dim^2) operations for so many rows, and not O(dim^3)."""
    return _LOW_RANK * rows <= dim and not traced_for_accelerator()  # which pays for each turn


def updated(
    factor: Array, kept: Scalar, path: Array, rate: Scalar, steps: Array, rates: Array
) -> tuple[Array, Array]:
    """Returns A L and L^-1 `path`. The rows of V are `path` and `steps`, and D has their rates."""
    if is_low_rank(1 + len(steps), len(path)):
        both = jnp.vstack([path, steps]), jnp.append(rate, rates).astype(path.dtype)
        return _by_columns(factor, kept, *lax.optimization_barrier(both))
    rank_one, rank_mu = jnp.outer(path, path), product(steps.T * rates[None], steps)
    change = kept * jnp.eye(len(path), dtype=path.dtype) + rate * rank_one + rank_mu
    root, path = _factorized(change, path)
    return product(factor, root), path


def _by_columns(factor: Array, kept: Scalar, vectors: Array, weights: Array) -> tuple[Array, Array]:
    """The method of Gill, Golub, Murray and Saunders (1974), for several vectors at once.

    After j steps of elimination, what is left is still kept I + V^T S V, for a small matrix S. So
    below its diagonal L_ij = v_i . w_j, where v_i is a column of V, and w_j = S v_j / L_jj.
    """

    def eliminate(carry: tuple[Array, Array], v: Array) -> tuple[tuple[Array, Array], Array]:
        small, solved = carry  # S, and the sum of w_j x_j for the solution x so far
        u = jnp.sum(small * v[:, None], 0)
        inverse = lax.rsqrt(kept + jnp.sum(u * v))
        w, x = inverse * u, inverse * (v[0] - jnp.sum(v * solved))
        row = lax.optimization_barrier(jnp.append(w, jnp.stack([1 / inverse, x])))
        w, x = row[:-2], row[-1]
        return (small - w[:, None] * w[None], solved + x * w), row

    def multiply(later: Array, given: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        """`later` is the sum over i > j of v_i times column i of A."""
        column, v, row = given
        new = row[-2] * column + jnp.sum(row[:-2, None] * later, 0)
        return later + v[:, None] * column[None], new

    _, rows = lax.scan(eliminate, (jnp.diag(weights), jnp.zeros_like(weights)), vectors.T)
    _, columns = lax.scan(
        multiply, jnp.zeros_like(vectors), (factor.T, vectors.T, rows), reverse=True
    )
    return columns.T, rows[:, -1]


def _factorized(matrix: Array, vector: Array) -> tuple[Array, Array]:
    """Returns the Cholesky factor L of `matrix`, and L^-1 `vector`."""
    n = len(vector)
    if n > _ELIMINATED or traced_for_accelerator():
        root = lax.linalg.cholesky(matrix)
        return root, solve_triangular(root, vector, lower=True)

    def eliminate(rest: Array, unit: Array) -> tuple[Array, Array]:
        row = jnp.sum(unit[:, None] * rest, 0)
        row = lax.optimization_barrier(row * lax.rsqrt(jnp.sum(unit * row[:n])))
        return rest - row[:n, None] * row[None], row

    _, rows = lax.scan(
        eliminate, jnp.column_stack([matrix, vector]), jnp.eye(n, dtype=vector.dtype)
    )
    return jnp.tril(rows[:, :n].T), rows[:, n]
