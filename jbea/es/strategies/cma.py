"""CMA-ES, after Hansen's "The CMA Evolution Strategy: A Tutorial"; equation numbers are its own.

The covariance is C = A A^T, with A triangular and of determinant 1: its scale moves into sigma in
every generation, which changes no candidate. C is updated in the coordinates in which it is the
identity, so an ill-conditioned C loses no digits. The path of sigma is whitened by A, as by
Krause, Arbones and Igel (2016), where the tutorial takes the symmetric root of C. In high
dimensions A is updated directly, so no matrix is ever decomposed.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jbea.core import limits
from jbea.core.constants import switch
from jbea.core.precision import product
from jbea.core.pytree import Scalar, pytree, static
from jbea.es.cholesky import is_low_rank, updated
from jbea.es.covariance import CovarianceAdapting, learning_rates
from jbea.es.recombining import (
    Weights,
    effective_parents,
    first_state,
    recombination,
    recombine,
)
from jbea.es.selection import best_rows, weights_by_rank
from jbea.es.strategies.csa import cumulation
from jbea.results import PyTree, count


class CMAState(NamedTuple):
    mean: Array
    sigma: Array
    factor: Array  # A
    path_sigma: Array
    path_c: Array  # A^-1 p_c
    fade: Array  # (1 - c_sigma)^(2 g): the variance that the path still lacks after g generations
    draws: PyTree = None

    @property
    def covariance(self) -> Array:
        multiply = product if isinstance(self.factor, Array) else np.matmul
        return multiply(self.factor, self.factor.mT)


@pytree
class CMA(CovarianceAdapting):
    name = "cma"

    active: bool = static()

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> PyTree:
        mean, sigma, *_ = first_state(self.dim, mean, sigma)
        zeros, identity = jnp.zeros_like(mean), jnp.eye(self.dim, dtype=mean.dtype)
        return CMAState(mean, sigma, identity, zeros, zeros, jnp.ones_like(sigma))

    def isotropic(self, state: CMAState) -> CMAState:
        return state._replace(factor=jnp.eye(self.dim, dtype=state.factor.dtype))

    def offspring(self, state: PyTree, draws: Array) -> tuple[Array, PyTree]:
        draws = self.steps(draws)
        steps = product(draws, state.factor.T)
        return state.mean[None] + state.sigma * steps, state._replace(draws=draws)

    def tell(self, state: PyTree, values: Array) -> PyTree:
        n, z, weights = self.dim, state.draws, self.select(state, values)
        shift = recombine(weights, z)
        mean = state.mean + self.c_m * state.sigma * product(state.factor, shift)  # (42)
        path_sigma, path_c, fade, log_eta, lost = self.paths(state, shift)

        total: Scalar = 1.0
        if self.active:
            worst = weights_by_rank(self.selection_values(state, values), self._penalties(z.dtype))
            weights, total = weights - worst * n / jnp.sum(z**2, 1), 1 - jnp.sum(worst)  # (46)
        kept = 1 + self.c_1 * lost - self.c_1 - self.c_mu * total
        if not self.active and is_low_rank(len(self.weights) + 1, n):  # only the parents count
            z = best_rows(z, self.selection_values(state, values), len(self.weights))
            weights = self.shares().astype(z.dtype)
        rates = self.c_mu * weights
        factor, path_c = updated(state.factor, kept, path_c, self.c_1, z, rates)  # (47)

        log_scale = jnp.mean(jnp.log(jnp.sum(factor * jnp.eye(n, dtype=z.dtype), 0)))
        shrink, eta = lax.optimization_barrier(jnp.exp(jnp.stack([-log_scale, log_eta])))
        return CMAState(mean, state.sigma * eta / shrink, factor * shrink, path_sigma, path_c, fade)

    def _penalties(self, dtype: DTypeLike) -> Array:
        """Returns the sizes of the negative weights, by rank: (50) to (53)."""
        ranks = np.arange(1, self.population + 1)
        sizes = np.log(np.maximum(2 * ranks / (self.population + 1), 1))
        sizes[: len(self.weights)] = 0
        if not sizes.any():
            return jnp.asarray(sizes, dtype)
        sizes, c_mu = sizes / sizes.sum(), jnp.maximum(self.c_mu, 1e-30)
        limits = [
            1 + self.c_1 / c_mu,
            1 + 2 * float(effective_parents(sizes)) / (effective_parents(self.shares()) + 2),
            (1 - self.c_1 - c_mu) / (self.dim * c_mu),
        ]
        return (jnp.maximum(jnp.array(limits).min(), 0) * jnp.asarray(sizes, dtype)).astype(dtype)


def cma(
    dim: int,
    *,
    population: int | None = None,
    parents: int | None = None,
    weights: Weights = None,
    c_m: Scalar = 1.0,
    c_sigma: Scalar | None = None,
    damping: Scalar | None = None,
    c_c: Scalar | None = None,
    c_1: Scalar | None = None,
    c_mu: Scalar | None = None,
    active: bool = False,
    mirrored: bool = False,
) -> CMA:
    """Learns the covariance of the steps, by the rank-one and the rank-mu update.

    C' = (1 - c_1 - c_mu) C + c_1 p_c p_c^T + c_mu sum_i w_i Y_i Y_i^T

    Its state has a `covariance` of determinant 1; candidates have sigma^2 times that.

    Args:
        c_c: Of the path p_c; by default (4 + mu_eff / n) / (n + 4 + 2 mu_eff / n).
        c_1: By default 2 / ((n + 1.3)^2 + mu_eff).
        c_mu: By default 2 (mu_eff - 7/4 + 1 / mu_eff) / ((n + 2)^2 + mu_eff), or 1 - c_1 if less.
        active: Whether the worst offspring enter the rank-mu update with negative weights.

    The other arguments are those of `csa`.
    """
    shared = recombination(
        count("dim", dim, most=limits.CMA_DIMENSION), population, parents, weights, c_m, mirrored
    )
    return CMA(
        **shared,
        **cumulation(shared, c_sigma, damping),
        **learning_rates(shared, c_c, c_1, c_mu),
        active=switch("active", active),
    )
