"""The normalized chain Z = (X - optimum) / sigma, which can be stationary where X is not."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.probing import unwrapped
from jbea.core.constants import constant
from jbea.core.kernel import StrategyParts
from jbea.core.pytree import Scalar, pytree, replace, static
from jbea.core.strategy import Evolution, PeerStrategy, Strategy
from jbea.core.vectors import as_position, log_norm
from jbea.es.chains import Chain, ChainState, as_objective
from jbea.es.reduction import Reduced
from jbea.es.remembered_values import values_to_remember
from jbea.es.sampling import Sampling
from jbea.results import Function, InputError, PyTree

# Candidates lie at least |optimum| / this from it, or rounding would hide their steps.
_CLEARANCE = 64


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
        return state._replace(
            remembered=values_to_remember(self.rule, self._search(state, state.sigma))
        )

    def step(self, state: ChainState, key: Array) -> ChainState:
        one = jnp.ones_like(state.sigma)
        search, state, *_ = self._generation(state, self._search(state, one), key)
        eta = search.sigma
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


def normalized(
    strategy: Strategy, f: Function, optimum: PyTree = 0.0, *, sigma: Scalar = 1.0
) -> Normalized:
    """Returns the kernel of Z = (X - optimum) / sigma. A start is X, and `position` is Z.

    Z is a Markov chain if the strategy ranks, has no scale of its own, and `f` is
    scaling-invariant about `optimum`. The analyses check that; this function does not.

    After each generation the mean is divided by sigma, and sigma is set to 1. A strategy with
    other fields in the unit of sigma has a method `normalize(state)`, which does all of that.
    Values of `f` that it remembers need no care: their points are evaluated anew.
    """
    optimum = as_position(optimum, "optimum")
    leaves = [leaf for leaf in jax.tree.leaves(optimum) if isinstance(leaf, np.ndarray)]
    radius = max([1.0, *(float(np.abs(leaf).max()) / _CLEARANCE for leaf in leaves)])
    optimum = jax.tree.map(lambda leaf: leaf.astype(float), optimum)
    own = unwrapped(strategy)
    given = as_strategy(own.converging() if isinstance(own, PeerStrategy) else strategy).given()
    return Normalized(given, as_objective(f), constant("sigma", sigma), optimum, radius)
