"""Differential evolution (Storn and Price, 1997), with binomial crossover."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.core.constants import POSITIVE, Domain, constant
from jbea.core.pytree import Scalar, pytree, static
from jbea.es.populations import Population, population_size, rows, uniform
from jbea.es.recombining import checked_values, dimension
from jbea.results import one_of

_SHARE = Domain(0, 1, closed=("low", "high"))
_PARTNERS = {"rand": 3, "best": 2}  # other members that a mutant is made of


class Members(NamedTuple):
    points: Array
    values: Array
    evaluated: Array  # False until the first population has its values
    draws: Array | None = None  # the trial points, between ask and tell


@pytree
class DifferentialEvolution(Population):
    name = "differential_evolution"
    domains: ClassVar[dict[str, Domain]] = {"weight": POSITIVE, "crossover": _SHARE}

    weight: Scalar
    crossover: Scalar
    base: str = static()

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> Members:
        points = self.first_points(mean, sigma, key)
        return Members(points, jnp.full(len(points), jnp.inf, points.dtype), jnp.zeros((), bool))

    def ask(self, state: Members, key: Array) -> tuple[Array, Members]:
        points, (choosing, crossing) = state.points, jax.random.split(key)
        *choices, coordinate = uniform(choosing, (_PARTNERS[self.base] + 1, len(points)), points)
        first, second, *third = (rows(points, index) for index in _others(choices))
        base = third[0] if third else rows(points, jnp.argmin(state.values))[None]
        mutants = base + self.weight * (first - second)

        always = _below(self.dim, coordinate)[:, None] == lax.iota(np.int32, self.dim)[None]
        taken = always | (uniform(crossing, points.shape, points) < self.crossover)
        trials = jnp.where(taken & state.evaluated, mutants, points)
        return trials, state._replace(draws=trials)

    def tell(self, state: Members, values: Array) -> Members:
        values = checked_values(state, values, self.population)
        better = values <= state.values
        points = jnp.where(better[:, None], jnp.asarray(state.draws), state.points)
        return Members(points, jnp.where(better, values, state.values), jnp.ones((), bool))


def _below(size: int, draws: Array) -> Array:
    return jnp.minimum((size * draws).astype(np.int32), size - 1)


def _others(draws: list[Array]) -> list[Array]:
    """Returns, for each member, as many distinct other members as there are uniform `draws`."""
    size = len(draws[0])
    taken, chosen = [lax.iota(np.int32, size)], []  # `taken` stays in increasing order
    for each in draws:
        index = _below(size - len(taken), each)
        for earlier in taken:
            index += (index >= earlier).astype(np.int32)
        chosen.append(index)
        for place, earlier in enumerate(taken):
            taken[place], index = jnp.minimum(earlier, index), jnp.maximum(earlier, index)
        taken.append(index)
    return chosen


def differential_evolution(
    dim: int,
    *,
    base: str = "rand",
    population: int | None = None,
    weight: Scalar = 0.9,
    crossover: Scalar = 0.9,
) -> DifferentialEvolution:
    """DE/rand/1/bin or DE/best/1/bin. All trials are made from the last generation.

    mutant = base + weight (a - b), for distinct members a and b other than the one to be replaced

    A trial takes one coordinate from the mutant, and each of the others with the chance
    `crossover`. It replaces its member unless it is worse.

    Args:
        base: `"rand"` for a third member, or `"best"` for the best one.
        population: By default 5 times the dimension, and at least 20.
        weight, crossover: Often called F and CR.
    """
    dim, base = dimension(dim), one_of("base", base, _PARTNERS)
    size = population_size(
        max(5 * dim, 20) if population is None else population, 1 + _PARTNERS[base]
    )
    constants = constant("weight", weight), constant("crossover", crossover, _SHARE)
    return DifferentialEvolution(dim, size, *constants, base)
