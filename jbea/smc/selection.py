"""The S-step: `count` indices, chosen by log fitness."""

import jax
import jax.numpy as jnp
from jax import Array


def probabilities(log_fitness: Array) -> Array:
    """Equation 9. If no individual has any fitness, all have the same."""
    best = jnp.max(log_fitness)
    shares = jnp.where(best > -jnp.inf, jnp.exp(log_fitness - best), 1)
    return shares / jnp.sum(shares)


def proportional(key: Array, log_fitness: Array, count: int) -> Array:
    """Systematic sampling: in order, and each within one copy of its due."""
    shares = probabilities(log_fitness)
    ends = jnp.cumsum(shares)
    marks = (jnp.arange(count) + jax.random.uniform(key)) / count * ends[-1]
    last = len(shares) - 1 - jnp.argmax(shares[::-1] > 0)
    return jnp.minimum(jnp.searchsorted(ends, marks, side="right"), last)


def truncation(key: Array, log_fitness: Array, count: int) -> Array:
    return jnp.argsort(-log_fitness)[:count]


def tournament(key: Array, log_fitness: Array, count: int) -> Array:
    """The fitter of two, drawn anew for each place."""
    first, second = jax.random.randint(key, (2, count), 0, len(log_fitness))
    return jnp.where(log_fitness[first] >= log_fitness[second], first, second)


SELECTIONS = {"proportional": proportional, "truncation": truncation, "tournament": tournament}
