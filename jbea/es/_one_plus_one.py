"""The (1+1)-ES with the one-fifth success rule."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jbea.engine.constants import POSITIVE, PROBABILITY, Domain, constant
from jbea.engine.draws import normal
from jbea.engine.pytree import Scalar, pytree, static
from jbea.es._selection import comparable
from jbea.es._strategy import State, dimension, first_state, told


@pytree
class Elitist:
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


@pytree
class OnePlusOne(Elitist):
    name = "one_plus_one"
    constructor = property(lambda self: one_plus_one)
    domains: ClassVar[dict[str, Domain]] = {"kappa": POSITIVE, "target_success": PROBABILITY}

    kappa: Scalar
    target_success: Scalar

    def tell(self, state: State, values: Array) -> State:
        mean, success = self.survivor(state, values)
        p = self.target_success
        log_eta = jnp.where(success, self.kappa, -self.kappa * p / (1 - p))
        return State(mean, state.sigma * jnp.exp(log_eta))


def one_plus_one(dim: int, *, kappa: Scalar = 1 / 3, target_success: Scalar = 1 / 5) -> OnePlusOne:
    """Grows sigma after a success, and shrinks it after a failure.

    ln eta = kappa if f(child) <= f(parent), and else -kappa p / (1 - p), with p = target_success
    """
    p = constant("target_success", target_success, PROBABILITY)
    return OnePlusOne(dimension(dim), constant("kappa", kappa), p)
