"""What the strategies with one parent and one child share."""

import jax.numpy as jnp
from jax import Array

from jbea.core.pytree import Scalar, pytree, static
from jbea.es.recombining import State, checked_values, first_state
from jbea.es.sampling import Sampling
from jbea.es.selection import comparable


@pytree
class Elitist(Sampling):
    """One child, which replaces its parent unless it is worse.

    The parent is a candidate too, so that its value is never stale after normalizing.
    """

    elitist = True

    dim: int = static()

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> State:
        return first_state(self.dim, mean, sigma)

    @property
    def rows(self) -> int:
        return 1

    def offspring(self, state: State, draws: Array) -> tuple[Array, State]:
        step = draws[0]
        candidates = jnp.stack([state.mean, state.mean + state.sigma * step])
        return candidates, state._replace(draws=step)

    def survivor(self, state: State, values: Array) -> tuple[Array, Array]:
        """Returns the next mean, and whether it is the child."""
        parent, child = comparable(checked_values(state, values, 2))
        success = (child <= parent) & jnp.isfinite(child)
        return jnp.where(success, state.mean + state.sigma * state.draws, state.mean), success
