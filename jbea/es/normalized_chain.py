"""The normalized chain Z = (X - optimum) / sigma, which can be stationary where X is not."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.strategies import ForeignStrategy
from jbea.core.kernel import StrategyParts
from jbea.core.pytree import Scalar, pytree, replace, static
from jbea.core.strategy import Evolution
from jbea.core.vectors import log_norm
from jbea.es.chains import Chain, ChainState
from jbea.es.located import Location, with_draws
from jbea.es.reduction import Reduced
from jbea.es.remembered_values import values_to_remember
from jbea.es.sampling import Sampling
from jbea.results import InputError, PyTree


@pytree
class Normalized(Chain):
    """The chain Z = (X - optimum) / sigma, which can run for ever."""

    name = "normalized"
    sloping: ClassVar[bool] = False

    optimum: PyTree
    radius: Scalar
    reduced: bool = static(default=False)

    @property
    def rule(self) -> Evolution:
        rule = as_strategy(self.strategy)
        return Reduced(rule, self.sloping) if self.reduced and isinstance(rule, Sampling) else rule

    def init(self, position: PyTree, key: Array) -> ChainState:
        mean, unravel = ravel_pytree(self._filled(position))
        state = self._first(unravel((mean - self._centre(mean.size)) / self.sigma), 1.0, key)
        if isinstance(state.search, Location):
            raise InputError(
                f"`{name_of(self.strategy)}` has no attribute dim, and its state no mean and "
                "sigma: pass dim= to es.normalized"
            )
        search = self._search(state, state.sigma)
        state = state._replace(remembered=values_to_remember(self.evolution, search))
        if isinstance(self.rule, ForeignStrategy):
            # Its init may choose a first sigma of its own, which may be 0 at the optimum.
            own = replace(search, sigma=jnp.where(search.sigma > 0, search.sigma, 1))
            divided = self._divided(state, own)
            state = divided._replace(search=with_draws(divided.search, state.search))
        return state

    def step(self, state: ChainState, key: Array) -> ChainState:
        one = jnp.ones_like(state.sigma)
        search, state, *_ = self._generation(state, self._search(state, one), key)
        return self._divided(state, search)

    def _divided(self, state: ChainState, search: PyTree) -> ChainState:
        """Returns the chain's state, with the strategy's in units of its sigma."""
        one, eta = jnp.ones_like(state.sigma), search.sigma
        if normalize := self.rule.normalize:
            # It may divide the mean by the new scale itself, or leave that scale in sigma.
            probe = normalize(replace(search, mean=jnp.ones_like(search.mean)))
            search, eta = normalize(search), probe.sigma / probe.mean[0]
        search = replace(search, mean=search.mean / search.sigma, sigma=one)
        if state.remembered:
            state = state._replace(remembered=state.remembered.moved(lambda points: points / eta))
        return self._packed(state, search, jnp.log(eta))

    def observe(self, state: ChainState) -> dict[str, Array]:
        return {"log_eta": state.log_eta, "log_norm": log_norm(state.position)}

    def strategy_parts(self) -> StrategyParts:
        return StrategyParts(self.rule, self.objective, self.optimum, self.sigma)

    def start_at(self, position: PyTree) -> PyTree:
        z, unravel = ravel_pytree(position)
        return unravel(self._centre(z.size) + self.sigma * z)

    def _centre(self, dim: int) -> Array:
        centre = ravel_pytree(self.optimum)[0].astype(float)
        if centre.size not in (1, dim):
            raise InputError(f"optimum has {centre.size} numbers, but the dimension is {dim}")
        return centre

    def _start(self, state: ChainState) -> PyTree:
        return self.start_at(state.position)

    def _placed(self, mean: Array, candidates: Array) -> Array:
        """Returns the candidates, scaled to about `radius` from the optimum.

        A scaling-invariant function ranks them the same at any scale, and here it neither
        overflows nor saturates, however large Z is.
        """
        size = jnp.sum(mean**2) + (0 if self.rule.elitist else mean.size)
        scale = self.radius / jnp.sqrt(jnp.where(size > 0, size, 1))
        centre = self._centre(mean.size)[None]
        return jnp.asarray(centre + lax.optimization_barrier(scale) * candidates)
