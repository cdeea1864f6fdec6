"""What the strategies share whose state is a population of points, each with its value."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core import limits
from jbea.core.draws import normal
from jbea.core.pytree import Scalar, pytree, static
from jbea.core.strategy import Evolution
from jbea.es.recombining import first_state
from jbea.results import count


@pytree
class Population(Evolution):
    """Its first generation is a normal sample about the mean, and is evaluated like any other."""

    dim: int = static()
    population: int = static()

    def may_remember(self) -> bool:
        return True

    def first_points(self, mean: Array, sigma: Scalar, key: Array | None) -> Array:
        """Without a key, every call gives the same sample."""
        mean, sigma, *_ = first_state(self.dim, mean, sigma)
        key = jax.random.key(0) if key is None else key
        return mean[None] + sigma * normal(key, (self.population, self.dim), mean.dtype)


def population_size(population: int, least: int) -> int:
    return count("population", population, least=least, most=limits.OFFSPRING)


def uniform(key: Array, shape: tuple[int, ...], like: Array) -> Array:
    """Returns uniform draws in (0, 1) with 32 bits, in the type of `like`."""
    bits = jax.random.bits(key, shape, np.uint32)
    return (bits.astype(like.dtype) + 0.5) * 2.0**-32


def rows(points: Array, index: Array) -> Array:
    return jnp.asarray(points.at[index].get(mode="promise_in_bounds"))
