"""The median success rule: the one-fifth rule for a population, against the last generation."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jbea.core.constants import FRACTION, POSITIVE, PROBABILITY, constant
from jbea.core.pytree import Scalar, pytree
from jbea.es.recombining import (
    Recombining,
    State,
    Weights,
    checked_values,
    recombination,
    recombine,
)
from jbea.es.selection import comparable, ranks


class LastGeneration(NamedTuple):
    values: Array  # the last generation's, at the two ranks around j
    signal: Array  # s
    begun: Array  # whether there was a last generation


@pytree
class MedianSuccess(Recombining):
    name = "median_success"
    domains = Recombining.domains | {
        "c_sigma": FRACTION,
        "damping": POSITIVE,
        "quantile": PROBABILITY,
    }

    c_sigma: Scalar
    damping: Scalar
    quantile: Scalar

    def may_remember(self) -> bool:
        return True

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> State:
        state = super().init(mean, sigma)
        zero = jnp.zeros_like(state.sigma)
        return state._replace(memory=LastGeneration(jnp.full(2, zero + jnp.inf), zero, zero > 0))

    def tell(self, state: State, values: Array) -> State:
        shift, size = recombine(self.select(state, values), state.draws), self.population
        values, (reference, signal, begun) = (
            comparable(checked_values(state, values, size)),
            state.memory,
        )
        j = jnp.maximum(self.quantile * size, 1).astype(values.dtype)
        low, high = jnp.sum(values[None] <= reference[:, None], 1).astype(values.dtype)
        successes = low + (j - jnp.floor(j)) * (high - low)
        excess = jnp.where(begun, (2 * successes - size - 1) / size, 0)
        signal += self.c_sigma * (excess - signal)

        around = jnp.stack([jnp.floor(j), jnp.ceil(j)]).astype(int) - 1
        reference = jnp.sum(jnp.where(ranks(values)[None] == around[:, None], values[None], 0), 1)
        memory = LastGeneration(reference, signal, jnp.ones_like(begun))
        return self.moved(state._replace(memory=memory), shift, signal / self.damping)


def median_success(
    dim: int,
    *,
    population: int | None = None,
    parents: int | None = None,
    weights: Weights = None,
    c_m: Scalar = 1.0,
    c_sigma: Scalar = 0.3,
    damping: Scalar | None = None,
    quantile: Scalar = 0.3,
    mirrored: bool = False,
) -> MedianSuccess:
    """Grows sigma when over half of the offspring are as good as the last generation's j-th best.

    With K such offspring, and lambda = population:

    s' = (1 - c_sigma) s + c_sigma (2 / lambda) (K - (lambda + 1) / 2)
    ln eta = s' / damping

    After Ait Elhara, Auger and Hansen (2013), "A Median Success Rule for Non-Elitist Evolution
    Strategies: Study of Feasibility".

    pycma's `CMAAdaptSigmaMedianImprovement` has the same c_sigma and damping, but is another rule,
    with another rate. It counts its index 0.3 lambda from 0, so its j is 0.3 lambda + 1, and it
    subtracts lambda / 2 from K. Both make its steps longer.

    Args:
        damping: By default 2 - 2 / n, and at least 1.
        quantile: j / lambda, with j at least 1. Between two ranks, K is interpolated.

    The other arguments are those of `xnes`.
    """
    shared = recombination(dim, population, parents, weights, c_m, mirrored)
    damping = max(2 - 2 / shared["dim"], 1) if damping is None else damping
    return MedianSuccess(
        **shared,
        c_sigma=constant("c_sigma", c_sigma, FRACTION),
        damping=constant("damping", damping),
        quantile=constant("quantile", quantile, PROBABILITY),
    )
