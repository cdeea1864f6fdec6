"""A function, a log density and a strategy, as a user would write them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

import jbea


def f(x):
    return jnp.sum(jnp.arange(1, len(x) + 1) * x**2)


def logp(x):
    return -jnp.sum(jnp.sqrt(1 + x**2))


class State(NamedTuple):
    mean: jax.Array
    sigma: jax.Array
    draws: jax.Array | None = None


@jbea.pytree
class Best:
    """Moves to the best offspring, and grows sigma if its step was long."""

    dim: int = jbea.static()
    population: int = jbea.static(default=8)
    learning_rate: float = 1.0

    def init(self, mean, sigma):
        return State(mean, sigma)

    def ask(self, state, key):
        draws = jax.random.normal(key, (self.population, self.dim))
        return state.mean + state.sigma * draws, state._replace(draws=draws)

    def tell(self, state, values):
        step = state.draws[jnp.argmin(values)]
        eta = jnp.exp(self.learning_rate * (step @ step / self.dim - 1) / 2)
        return State(state.mean + state.sigma * step, state.sigma * eta, state.draws)
