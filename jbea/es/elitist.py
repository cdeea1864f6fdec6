"""What the strategies with one parent and one child share."""

import jax.numpy as jnp
from jax import Array

from jbea.core.draws import normal
from jbea.core.pytree import Scalar, pytree, static
from jbea.core.strategy import Evolution
from jbea.es.recombining import State, first_state, told
from jbea.es.selection import comparable


@pytree
class Elitist(Evolution):
    """One child, which replaces its parent unless it is worse.

    The parent is a candidate too, so that its value is never stale after normalizing.
    """

    elitist = True

    dim: int = static()

    def init(self, mean: Array, sigma: Scalar) -> State:
        return first_state(self.dim, mean, sigma)

    def ask(self, state: State, key: Array) -> tuple[Array, State]:
        step = normal(key, (self.dim,), state.mean.dtype)
        candidates = jnp.stack([state.mean, state.mean + state.sigma * step])
        return candidates, state._replace(draws=step)

    def survivor(self, state: State, values: Array) -> tuple[Array, Array]:
        """The next mean, and whether it is the child."""
        parent, child = comparable(told(state, values, 2))
        success = (child <= parent) & jnp.isfinite(child)
        return jnp.where(success, state.mean + state.sigma * state.draws, state.mean), success
