"""Cumulative step-size adaptation: the step size follows the length of an evolution path."""

import math

import jax.numpy as jnp
from jax import Array

from jbea.core.constants import FRACTION, POSITIVE, constant
from jbea.core.pytree import Scalar, pytree
from jbea.es.recombining import (
    Recombining,
    State,
    Weights,
    effective_parents,
    recombination,
    recombine,
)
from jbea.results import PyTree


@pytree
class CSA(Recombining):
    name = "csa"
    domains = Recombining.domains | {"c_sigma": FRACTION, "damping": POSITIVE}

    c_sigma: Scalar
    damping: Scalar

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> State:
        state = super().init(mean, sigma)
        return state._replace(memory=jnp.zeros_like(state.mean))

    def tell(self, state: State, values: Array) -> State:
        shift = recombine(self.select(state, values), state.draws)
        path, log_eta = self.cumulate(state.memory, shift)
        return self.moved(state._replace(memory=path), shift, log_eta)

    def cumulate(self, path: Array, shift: Array) -> tuple[Array, Array]:
        """Returns the next path, and ln eta."""
        c = self.c_sigma
        path = (1 - c) * path + jnp.sqrt(c * (2 - c) * effective_parents(self.shares())) * shift
        return path, c / self.damping * (jnp.sqrt(jnp.sum(path**2)) / normal_length(self.dim) - 1)


def normal_length(dim: int) -> float:
    """Returns E|N(0, I)|, exactly."""
    return math.sqrt(2) * math.exp(math.lgamma((dim + 1) / 2) - math.lgamma(dim / 2))


def _positive_part(x: Scalar) -> Scalar:
    return jnp.maximum(x, 0) if isinstance(x, Array) else max(x, 0)


def cumulation(
    shared: dict[str, PyTree], c_sigma: Scalar | None, damping: Scalar | None
) -> dict[str, PyTree]:
    """Returns c_sigma and damping, derived from the fields of `Recombining` unless given."""
    dim, mu_eff = shared["dim"], effective_parents(shared["weights"])
    if c_sigma is None:
        c_sigma = (mu_eff + 2) / (dim + mu_eff + 5)
    c_sigma = constant("c_sigma", c_sigma, FRACTION)
    if damping is None:
        excess = (abs(mu_eff - 1) / (dim + 1)) ** 0.5 - 1
        damping = 1 + c_sigma + 2 * _positive_part(excess)
    return {"c_sigma": c_sigma, "damping": constant("damping", damping)}


def csa(
    dim: int,
    *,
    population: int | None = None,
    parents: int | None = None,
    weights: Weights = None,
    c_m: Scalar = 1.0,
    c_sigma: Scalar | None = None,
    damping: Scalar | None = None,
    mirrored: bool = False,
) -> CSA:
    """Grows sigma when successive steps point the same way.

    p' = (1 - c_sigma) p + sqrt(c_sigma (2 - c_sigma) mu_eff) sum_i w_i Y_i
    ln eta = c_sigma / damping * (|p'| / E|N(0, I)| - 1)

    Args:
        c_sigma: By default (mu_eff + 2) / (n + mu_eff + 5). At 1 there is no cumulation.
        damping: By default 1 + c_sigma + 2 max(0, sqrt((mu_eff - 1) / (n + 1)) - 1).

    The other arguments are those of `xnes`.
    """
    shared = recombination(dim, population, parents, weights, c_m, mirrored)
    return CSA(**shared, **cumulation(shared, c_sigma, damping))
