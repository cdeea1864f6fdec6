"""The V-step that follows the gradient: a Hamiltonian path for each individual.

One chain is a whole population, with the individuals along the last axis. The host selects, and
sets the target and the shape of the paths.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import scalar_function
from jbea.core.kernel import Info, Transition
from jbea.core.pytree import Scalar, pytree, static
from jbea.engine.backend import CPU, traced_for
from jbea.mcmc.preconditioner import Preconditioner
from jbea.mcmc.samplers.hmc import HMC
from jbea.models.model import Model
from jbea.numerics.bijectors import IntervalBijector
from jbea.results import PyTree

_SHORTEST = 0.3  # of the step size. Steps of many sizes have no period, and enter narrow places


@pytree
class UnconstrainedPosterior:
    """A posterior, in coordinates that fill all space: a bound lies at infinity."""

    model: Model
    power: Scalar
    like: PyTree
    low: Array
    high: Array

    @property
    def bijector(self) -> IntervalBijector:
        """It maps these coordinates to the model's flat ones."""
        return IntervalBijector(self.low, self.high)

    def scores(self, u: Array) -> tuple[Array, Array]:
        """Returns the log density of the origin, and the gain from that to the posterior's."""
        model = self.model
        parameters = ravel_pytree(self.like)[1](self.bijector.constrain(u))
        prior = model.prior.log_prob(parameters)
        data = self.power * model.unblocked_total(parameters)
        origin = prior if model.initial is None else model.initial.log_prob(parameters)
        gain = data if model.initial is None else data + prior - origin
        origin += self.bijector.log_det_jacobian(u)
        return origin, jnp.where(prior > -jnp.inf, gain, -jnp.inf)


class HMCSettings(NamedTuple):
    """What the host sets between runs of steps."""

    inverse_temperature: Array  # the factor on the gain: 0 is the origin, and 1 the posterior
    root: Array  # of the preconditioner; a vector for a diagonal one
    step_size: Array
    leapfrog_steps: Array


class Particles(NamedTuple):
    position: Array
    gradient: Array
    log_density: Array
    gain: Array  # as in `UnconstrainedPosterior.scores`
    settings: HMCSettings
    health: dict[str, Array]


@pytree
class HamiltonianMoves(Transition[Particles]):
    name = "guided_moves"

    posterior: UnconstrainedPosterior
    dense: bool = static()

    @property
    def batched(self) -> bool:
        return not isinstance(traced_for(), CPU)  # a population fills the lanes of a core

    def position(self, state: Particles) -> Array:
        return state.position

    def info(self, state: Particles) -> Info:
        return Info(state.health)

    def observe(self, state: Particles) -> tuple[Array, Array, Array]:
        return state.position, state.gradient, state.log_density

    def init(self, position: Array, key: Array) -> Particles:
        """The step size starts at 0, so that the first step only scores the individuals."""
        u, none = jax.vmap(self.posterior.bijector.unconstrain, -1, -1)(position), jnp.int32(0)
        root = jnp.eye(len(u)) if self.dense else jnp.ones(len(u))
        settings = HMCSettings(jnp.ones(()), root, jnp.zeros(()), none + 1)
        health = dict.fromkeys(("accepted", "divergent", "nan"), none)
        return Particles(u, 0 * u, 0 * u[0], 0 * u[0], settings, health)

    def step(self, state: Particles, key: Array) -> Particles:
        inverse_temperature, root, step_size, leapfrog_steps = state.settings
        scores = jax.jit(self.posterior.scores)  # so that it is traced once

        def log_density(u: Array) -> Array:
            origin, gain = scores(u)
            return jnp.asarray(origin + inverse_temperature * gain)

        target = scalar_function(log_density, "posterior")
        preconditioner = Preconditioner(root, root) if self.dense else Preconditioner(root**2)

        def move(u: Array, key: Array, jitter: Array) -> PyTree:
            kernel = HMC(target, jitter * step_size, preconditioner, leapfrog_steps)  # type: ignore[arg-type]
            new = kernel.step(kernel.init(u, key), key)
            counts = {"accepted": new.accepted} | {n: new.health[n] for n in ("divergent", "nan")}
            return new.position, new.gradient, new.log_density, scores(new.position)[1], counts

        size, (first, second) = state.gain.size, jax.random.split(key)
        jitters = jax.random.uniform(first, (size,), minval=_SHORTEST)
        u, gradient, *values, counts = jax.vmap(move, -1, -1)(
            state.position, jax.random.split(second, size), jitters
        )
        gradient = jnp.where(jnp.isfinite(gradient), gradient, 0)
        density, gain = (jnp.where(x < jnp.inf, x, -jnp.inf) for x in values)
        health = {name: jnp.sum(flags, dtype=jnp.int32) for name, flags in counts.items()}
        return Particles(u, gradient, density, gain, state.settings, health)
