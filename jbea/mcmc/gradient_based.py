"""What the samplers that follow the gradient share: their state, and the way to the one test."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jbea.core.adapters.functions import ScalarFunction, attributing_errors
from jbea.core.adapters.probing import is_ours
from jbea.core.constants import POSITIVE, Domain, constant
from jbea.core.kernel import Info, Transition
from jbea.core.proposal import GradientLed, ProposalFacts
from jbea.core.pytree import Scalar, as_floats, pytree
from jbea.mcmc.constrained import constrained
from jbea.mcmc.metropolis import (
    MetropolisState,
    as_log_density,
    decide,
    metropolis_state,
    refusals_of,
)
from jbea.mcmc.preconditioner import Preconditioner, Root, as_preconditioner
from jbea.results import PyTree

POSITIVE_DENSITY = ProposalFacts(GradientLed, False, GradientLed(), None)


class GradientState(NamedTuple):
    position: PyTree
    log_density: Array
    accepted: Array
    squared_jump: Array
    health: dict[str, Array]
    gradient: Array  # as one vector


class Point(NamedTuple):
    x: Array
    log_density: Array
    gradient: Array


@pytree
class GradientSampler(Transition[GradientState]):
    """A sampler that follows the gradient. Its state keeps that, so none is evaluated twice."""

    domains: ClassVar[dict[str, Domain]] = {"step_size": POSITIVE}

    target: ScalarFunction
    step_size: Scalar
    preconditioner: Preconditioner

    def init(self, position: PyTree, key: Array) -> GradientState:
        position = as_floats(position)
        _, value, gradient = self.at(ravel_pytree(position)[0], position)
        first = metropolis_state(position, value)
        return GradientState(*first[:4], first.health | {"divergent": first.accepted}, gradient)

    def at(self, x: Array, like: PyTree) -> Point:
        """Returns the log density and its gradient at x, a flattened position such as `like`."""
        unravel = ravel_pytree(like)[1]
        with attributing_errors(f"the gradient of {self.target.label}", users=False):
            return Point(x, *jax.value_and_grad(lambda x: self.target(unravel(x)))(x))

    def unpacked(self, state: GradientState) -> tuple[Array, Root]:
        """Returns the position as a vector, and the root of the preconditioner."""
        x = ravel_pytree(state.position)[0]
        return x, self.preconditioner.root(state.position, x.size)

    def test(
        self, state: GradientState, proposed: Point, correction: Array, threshold: Array
    ) -> GradientState:
        """Returns the state after the Metropolis test; `correction` is ln q(x | y) / q(y | x)."""
        position = ravel_pytree(state.position)[1](proposed.x)
        broken = jnp.isnan(correction) & (proposed.log_density > -jnp.inf)  # by a NaN gradient
        value = jnp.where(broken, jnp.nan, proposed.log_density)
        correction = jnp.where(broken, 0, correction)
        new = decide(MetropolisState(*state[:5]), position, value, 1.0, correction, threshold)
        gradient = jnp.where(new.accepted, proposed.gradient, state.gradient)
        return GradientState(*new[:4], new.health | {"divergent": jnp.zeros((), bool)}, gradient)

    def gradients(self) -> int:
        """Returns how many gradients a step evaluates."""
        return 1

    def position(self, state: GradientState) -> PyTree:
        return state.position

    def info(self, state: GradientState) -> Info:
        return Info(state.health | {"gradients": self.gradients()}, state.accepted)

    def observe(self, state: GradientState) -> dict[str, PyTree]:
        return {"position": state.position, "accepted": state.accepted}

    def refusals(self, state: GradientState) -> dict[str, Array]:
        return refusals_of(self.target.label, state.log_density, state.gradient)

    def log_density(self, position: PyTree) -> Array:
        return self.target(position)

    @property
    def exact(self) -> bool:
        return is_ours(self) and not self.biased

    def stride(self) -> ArrayLike:
        return self.step_size * self.preconditioner.deviations()


def gradient_sampler(
    kind: type[GradientSampler],
    log_density: object,
    step_size: Scalar,
    preconditioner: PyTree,
    *more: int,
) -> Transition:
    """Returns a sampler of this kind, with its arguments checked. `more` are its own fields."""
    target, step_size = as_log_density(log_density), constant("step_size", step_size)
    return constrained(kind(target, step_size, as_preconditioner(preconditioner), *more), target)
