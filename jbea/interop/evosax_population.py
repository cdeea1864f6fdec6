"""A population-based algorithm of evosax as a strategy of jbea. Its own ask and tell are run."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.draws import normal, wrap
from jbea.core.pytree import Scalar, like, pytree, select
from jbea.interop.evosax_adapter import STEPS, Adapter, scaled
from jbea.results import PyTree


class PopulationState(NamedTuple):
    state: PyTree  # evosax's
    evaluated: Array  # False until the first population has its values
    draws: PyTree = None  # from ask to tell: evosax's state, the candidates, and the words of a key


@pytree
class EvosaxPopulation(Adapter):
    """evosax's `init` takes a population with its values. Here that is the first generation."""

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> PopulationState:
        self._check(mean)
        drawing, key = jax.random.split(jax.random.key(0) if key is None else key)
        shape = self.algorithm.population_size, self.dim
        points = mean[None] + sigma * normal(drawing, shape, mean.dtype)
        own = self._begun(key, points, jnp.full(len(points), jnp.inf, mean.dtype))
        return PopulationState(scaled(own, STEPS, sigma), jnp.zeros((), bool))

    def _begun(self, key: Array, points: Array, values: Array) -> PyTree:
        return self.algorithm.init(key, jax.vmap(self._solution)(points), values, self._params)

    def ask(self, state: PopulationState, key: Array) -> tuple[Array, PopulationState]:
        key, later = jax.random.split(key)
        population, own = self.algorithm.ask(key, state.state, self._params)
        candidates = jax.vmap(lambda x: ravel_pytree(x)[0])(population)
        candidates = jnp.where(state.evaluated, candidates, state.state.population)
        return candidates, state._replace(draws=(own, candidates, jax.random.key_data(later)))

    def tell(self, state: PopulationState, values: Array) -> PopulationState:
        own, candidates, words = state.draws
        population = jax.vmap(self._solution)(candidates)
        own = self.algorithm.tell(wrap(words), population, values, own, self._params)[0]
        steps = {name: x for name, x in vars(state.state).items() if name in STEPS}
        first = self._begun(wrap(words), candidates, values).replace(**steps)
        return PopulationState(select(state.evaluated, own, like(first, own)), jnp.ones((), bool))
