"""The (1+1)-ES with the one-fifth success rule."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jbea.core.constants import POSITIVE, PROBABILITY, Domain, constant
from jbea.core.pytree import Scalar, pytree
from jbea.es.elitist import Elitist
from jbea.es.recombining import State, dimension


@pytree
class OnePlusOne(Elitist):
    name = "one_plus_one"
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
