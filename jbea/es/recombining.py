"""What the recombining strategies share."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.core import limits
from jbea.core.adapters.functions import expecting
from jbea.core.constants import NON_NEGATIVE, POSITIVE, Domain, constant, switch
from jbea.core.pytree import Scalar, pytree, static
from jbea.es.sampling import Sampling, in_pairs, pairwise_selection
from jbea.es.selection import weights_by_rank
from jbea.results import InputError, PyTree, count

Weights = Sequence[float] | np.ndarray | Array | None


class State(NamedTuple):
    mean: Array
    sigma: Array
    memory: PyTree = None  # what a strategy keeps from one generation to the next
    draws: PyTree = None  # set between ask and tell


def first_state(dim: int, mean: Array, sigma: Scalar) -> State:
    mean = jnp.asarray(mean).astype(float)
    with expecting(f"start has shape {mean.shape}, but the strategy has dim {dim}"):
        chex.assert_shape(mean, (dim,) if mean.ndim else ())
    return State(jnp.broadcast_to(mean, dim), jnp.asarray(sigma, mean.dtype))


def checked_values(state: PyTree, values: Array, expected: int) -> Array:
    """Returns the values as an array, and refuses any that do not answer an `ask`."""
    if state.draws is None:
        raise InputError("tell needs the state that ask returned")
    values = jnp.asarray(values).astype(state[0].dtype)
    with expecting(f"values must have shape ({expected},), got {values.shape}"):
        chex.assert_shape(values, (expected,))
    return values


@pytree
class Recombining(Sampling):
    """Moves the mean to a weighted average of the best offspring.

    X' = X + c_m sigma sum_i w_i Y_i and sigma' = eta sigma, where Y_i is the i-th best draw.
    """

    domains: ClassVar[dict[str, Domain]] = {"weights": NON_NEGATIVE, "c_m": POSITIVE}

    dim: int = static()
    population: int = static()
    weights: Array
    c_m: Scalar
    mirrored: bool = static(default=False, kw_only=True)

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> State:
        return first_state(self.dim, mean, sigma)

    @property
    def rows(self) -> int:
        return math.ceil(self.population / 2) if self.mirrored else self.population

    def steps(self, draws: Array, sign: int = -1) -> Array:
        """Returns a step for each offspring: the draws, or their mirrored pairs."""
        return in_pairs(draws, self.population, sign) if self.mirrored else draws

    def offspring(self, state: State, draws: Array) -> tuple[Array, State]:
        steps = self.steps(draws)
        return state.mean[None] + state.sigma * steps, state._replace(draws=steps)

    def tell(self, state: State, values: Array) -> State:
        weights = self.select(state, values)
        shift = recombine(weights, state.draws)
        return self.moved(state, shift, self.log_eta(state.draws, weights))

    def log_eta(self, steps: Array, weights: Array) -> Array:
        """Returns ln(sigma' / sigma), from each offspring's step and weight. By default it is 0."""
        return jnp.zeros((), steps.dtype)

    def shares(self) -> Array:
        """Returns the weights, with sum 1 however a sweep or a gradient has changed them."""
        weights = jnp.asarray(self.weights)
        return weights / jnp.sum(weights)

    def selection_values(self, state: State, values: Array) -> Array:
        """Returns the values that selection ranks.

        Of a mirrored pair the better half goes first, since both halves together would cancel, and
        shrink sigma.
        """
        values = checked_values(state, values, self.population)
        return pairwise_selection(values) if self.mirrored else values

    def select(self, state: State, values: Array) -> Array:
        """Returns the weight of each offspring, in sampling order."""
        values = self.selection_values(state, values)
        return weights_by_rank(values, self.shares().astype(values.dtype))

    def moved(self, state: State, shift: Array, log_eta: Array) -> State:
        mean = state.mean + self.c_m * state.sigma * shift
        sigma = lax.optimization_barrier(state.sigma * jnp.exp(log_eta))
        return state._replace(mean=mean, sigma=sigma, draws=None)


def recombine(weights: Array, steps: Array) -> Array:
    return jnp.sum(weights[:, None] * steps, 0)


def dimension(dim: object) -> int:
    return count("dim", dim, most=limits.DIMENSION)


def sizes(dim: int, population: int | None, parents: int | None) -> tuple[int, int, int]:
    """Returns n, lambda and mu. By default lambda = 4 + floor(3 ln n) and mu = lambda // 2."""
    dim = dimension(dim)
    if population is None:
        population = 4 + math.floor(3 * math.log(dim))
    population = count("population", population, most=limits.OFFSPRING)
    parents = max(population // 2, 1) if parents is None else count("parents", parents)
    if parents > population:
        raise InputError(f"parents ({parents}) cannot exceed population ({population})")
    return dim, population, parents


def recombination(
    dim: int,
    population: int | None,
    parents: int | None,
    weights: Weights,
    c_m: Scalar,
    mirrored: bool = False,
) -> dict[str, PyTree]:
    """Returns the fields of `Recombining`; by default w_i ~ ln((lambda + 1) / 2) - ln i.

    With more than half the offspring as parents, ln(mu + 1/2) keeps those weights positive.
    """
    if weights is not None:
        weights = constant("weights", weights, NON_NEGATIVE, array=True)
        if np.ndim(weights) != 1 or (parents is not None and parents != len(weights)):
            raise InputError("weights must be a list with one number for each of the parents")
        if isinstance(weights, np.ndarray) and not weights.sum() > 0:
            raise InputError("weights must have a positive sum")
        parents = len(weights)
    dim, population, parents = sizes(dim, population, parents)
    if weights is None:
        top = max((population + 1) / 2, parents + 0.5)
        weights = math.log(top) - np.log(np.arange(1, parents + 1))
    weights = weights / weights.sum()
    fields = {"dim": dim, "population": population, "weights": weights, "c_m": constant("c_m", c_m)}
    return fields | {"mirrored": switch("mirrored", mirrored)}


def effective_parents(weights: PyTree) -> PyTree:
    """Returns mu_eff, for weights with sum 1."""
    return 1 / (weights**2).sum()
