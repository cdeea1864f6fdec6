"""Two-point adaptation: a line search with two offspring, along the last move of the mean."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jbea.core.constants import FRACTION, POSITIVE, constant
from jbea.core.pytree import Scalar, pytree
from jbea.es.recombining import (
    Recombining,
    State,
    Weights,
    checked_values,
    recombination,
    recombine,
)
from jbea.es.selection import ranks
from jbea.results import InputError


class LastMove(NamedTuple):
    shift: Array  # the last move of the mean, over sigma
    signal: Array  # s


@pytree
class TwoPoint(Recombining):
    name = "two_point"
    domains = Recombining.domains | {"c_sigma": FRACTION, "damping": POSITIVE}

    c_sigma: Scalar
    damping: Scalar

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> State:
        state = super().init(mean, sigma)
        return state._replace(
            memory=LastMove(jnp.zeros_like(state.mean), jnp.zeros_like(state.sigma))
        )

    def offspring(self, state: State, draws: Array) -> tuple[Array, State]:
        shift, squared = state.memory.shift, jnp.sum(state.memory.shift**2)
        along = shift * jnp.sqrt(jnp.sum(draws[0] ** 2) / jnp.where(squared > 0, squared, 1))
        along = jnp.where(squared > 0, along, draws[0])  # the first generation has no line yet
        steps = jnp.concatenate([jnp.stack([along, -along]), self.steps(draws)[2:]])
        return state.mean[None] + state.sigma * steps, state._replace(draws=steps)

    def tell(self, state: State, values: Array) -> State:
        shift = recombine(self.select(state, values), state.draws)
        onward, back = ranks(checked_values(state, values, self.population))[:2].astype(shift.dtype)
        signal = state.memory.signal
        signal += self.c_sigma * ((back - onward) / (self.population - 1) - signal)
        return self.moved(
            state._replace(memory=LastMove(shift, signal)), shift, signal / self.damping
        )


def two_point(
    dim: int,
    *,
    population: int | None = None,
    parents: int | None = None,
    weights: Weights = None,
    c_m: Scalar = 1.0,
    c_sigma: Scalar = 0.3,
    damping: Scalar | None = None,
    mirrored: bool = False,
) -> TwoPoint:
    """Grows sigma when going on along the last move of the mean ranks better than going back.

    The first two offspring lie at X +- sigma |N(0, I)| along that move, and have the ranks r+, r-.

    s' = (1 - c_sigma) s + c_sigma (r- - r+) / (population - 1)
    ln eta = s' / damping

    The form and the defaults are those of Akimoto and Hansen (2016), "Projection-Based Restricted
    Covariance Matrix Adaptation for High Dimension".

    Args:
        damping: By default sqrt(n).

    The other arguments are those of `xnes`.
    """
    shared = recombination(dim, population, parents, weights, c_m, mirrored)
    if shared["population"] < 3:
        raise InputError("population must be at least 3 for two_point: two lie on one line")
    damping = constant("damping", shared["dim"] ** 0.5 if damping is None else damping)
    return TwoPoint(**shared, c_sigma=constant("c_sigma", c_sigma, FRACTION), damping=damping)
