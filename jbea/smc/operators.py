"""The S-step, and the V-steps that optimize but do not sample.

A selection gives `count` indices by log fitness. A variation turns parents (rows) into as many
offspring.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jbea.core.precision import product
from jbea.numerics.resampling import systematic_resampling


def probabilities(log_fitness: Array) -> Array:
    """Returns the chances of selection (equation 9).

    If no individual has any fitness, all have the same chance.
    """
    best = jnp.max(log_fitness)
    shares = jnp.where(best > -jnp.inf, jnp.exp(log_fitness - best), 1)
    return shares / jnp.sum(shares)


def proportional(key: Array, log_fitness: Array, count: int) -> Array:
    """Selects in proportion to the fitness, by systematic resampling."""
    return jnp.asarray(
        systematic_resampling(probabilities(log_fitness), count, jax.random.uniform(key))
    )


def truncation(key: Array, log_fitness: Array, count: int) -> Array:
    return jnp.argsort(-log_fitness)[:count]


def tournament(key: Array, log_fitness: Array, count: int) -> Array:
    """Selects the fitter of two individuals, which are drawn anew for each place."""
    first, second = jax.random.randint(key, (2, count), 0, len(log_fitness))
    return jnp.where(log_fitness[first] >= log_fitness[second], first, second)


SELECTIONS = {"proportional": proportional, "truncation": truncation, "tournament": tournament}


def revised_prior(key: Array, parents: Array, spread: Array) -> Array:
    """Draws from the R-step's prior: the normal with the parents' mean, and their covariance."""
    size, mean = len(parents), jnp.mean(parents, 0)
    first, second = jax.random.split(key)
    covariance = product((parents - mean).T, parents - mean) / size
    values, axes = jnp.linalg.eigh(covariance / jnp.outer(spread, spread))
    draws = product(
        jax.random.normal(first, parents.shape) * jnp.sqrt(jnp.maximum(values, 0)), axes.T
    )
    # Selection narrows a population even on a slope, so a few draws reach further.
    far = jax.random.bernoulli(second, 0.1, (size, 1))
    return jnp.where(far, mutation(second, parents, spread), mean + spread * draws)


def mutation(key: Array, parents: Array, spread: Array) -> Array:
    """Takes normal steps of every size, from the prior's spread down to 10^-4 of it."""
    first, second = jax.random.split(jax.random.fold_in(key, 1))
    sizes = 10 ** jax.random.uniform(first, (len(parents), 1), minval=-4, maxval=0)
    return parents + sizes * spread * jax.random.normal(second, parents.shape)


def crossover(key: Array, parents: Array, spread: Array) -> Array:
    """Blends each coordinate of two parents, going up to half their distance beyond either."""
    first, second = jax.random.split(key)
    blend = jax.random.uniform(first, parents.shape, minval=-0.5, maxval=1.5)
    return parents + blend * (jax.random.permutation(second, parents) - parents)


VARIATIONS = {"prior": revised_prior, "mutation": mutation, "crossover": crossover}
