"""Separable CMA-ES (Ros and Hansen, 2008): a diagonal covariance, learnt (n + 2) / 3 times faster.

As in `cma`, the covariance keeps determinant 1, and its scale moves into sigma.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jbea.core.pytree import Scalar, pytree
from jbea.es.covariance import CovarianceAdapting, learning_rates
from jbea.es.recombining import Weights, first_state, recombination, recombine
from jbea.es.strategies.csa import cumulation
from jbea.results import PyTree


class SepCMAState(NamedTuple):
    mean: Array
    sigma: Array
    scales: Array  # D, the root of the diagonal of C
    path_sigma: Array
    path_c: Array  # p_c / D
    fade: Array
    draws: PyTree = None


@pytree
class SepCMA(CovarianceAdapting):
    name = "sep_cma"

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> PyTree:
        mean, sigma, *_ = first_state(self.dim, mean, sigma)
        zeros = jnp.zeros_like(mean)
        return SepCMAState(mean, sigma, zeros + 1, zeros, zeros, jnp.ones_like(sigma))

    def isotropic(self, state: SepCMAState) -> SepCMAState:
        return state._replace(scales=jnp.ones_like(state.scales))

    def offspring(self, state: PyTree, draws: Array) -> tuple[Array, PyTree]:
        draws = self.steps(draws)
        steps = draws * (state.sigma * state.scales)[None]
        return state.mean[None] + steps, state._replace(draws=draws)

    def tell(self, state: PyTree, values: Array) -> PyTree:
        z, weights = state.draws, self.select(state, values)
        shift = recombine(weights, z)
        mean = state.mean + self.c_m * state.sigma * state.scales * shift
        path_sigma, path_c, fade, log_eta, lost = self.paths(state, shift)

        kept = 1 + self.c_1 * lost - self.c_1 - self.c_mu
        root = jnp.sqrt(kept + self.c_1 * path_c**2 + self.c_mu * recombine(weights, z**2))
        scales = state.scales * root
        log_scale = jnp.mean(jnp.log(scales))
        shrink, eta = lax.optimization_barrier(jnp.exp(jnp.stack([-log_scale, log_eta])))
        sigma = state.sigma * eta / shrink
        return SepCMAState(mean, sigma, scales * shrink, path_sigma, path_c / root, fade)


def sep_cma(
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
    mirrored: bool = False,
) -> SepCMA:
    """Learns a scale for each coordinate: the diagonal of the update of `cma`.

    Its state has `scales`, whose product is 1. After Ros and Hansen (2008), "A Simple Modification
    in CMA-ES Achieving Linear Time and Space Complexity".

    Args:
        c_1, c_mu: By default (n + 2) / 3 times those of `cma`, with a sum of at most 1.

    The other arguments are those of `cma`.
    """
    shared = recombination(dim, population, parents, weights, c_m, mirrored)
    rates = learning_rates(shared, c_c, c_1, c_mu, boost=(shared["dim"] + 2) / 3)
    return SepCMA(**shared, **cumulation(shared, c_sigma, damping), **rates)
