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

    def _parts(self) -> tuple[Array, Array, Array, Array]:
        """Which coordinates have one bound and which two; where each starts, and its unit."""
        below, above = jnp.isfinite(self.low), jnp.isfinite(self.high)
        start = jnp.where(below, self.low, jnp.where(above, self.high, 0))
        unit = jnp.where(below & above, self.high - self.low, jnp.where(above, -1, 1))
        return below ^ above, below & above, start, unit

    def closed(self, u: Array) -> tuple[Array, Array]:
        """The model's flat coordinates, and the log of the Jacobian."""
        one, two, start, unit = self._parts()
        rising, falling = jax.nn.log_sigmoid(u), jax.nn.log_sigmoid(-u)
        grown = jnp.exp(jnp.where(one, u, rising))
        stretch = jnp.where(two, rising + falling + jnp.log(jnp.abs(unit)), jnp.where(one, u, 0))
        return jnp.where(one | two, start + unit * grown, u), jnp.sum(stretch)

    def opened(self, x: Array) -> Array:
        one, two, start, unit = self._parts()
        limits = jnp.finfo(x.dtype)
        share = jnp.clip((x - start) / unit, limits.tiny, jnp.where(two, 1 - limits.eps, jnp.inf))
        return jnp.where(one | two, jnp.log(share) - jnp.where(two, jnp.log1p(-share), 0), x)

    def scores(self, u: Array) -> tuple[Array, Array]:
        """The log density of the origin, and what the posterior adds to it."""
        (x, stretch), model = self.closed(u), self.model
        parameters = ravel_pytree(self.like)[1](x)
        prior, data = model.prior.log_prob(parameters), self.power * model.whole(parameters)
        origin = prior if model.initial is None else model.initial.log_prob(parameters)
        gain = data if model.initial is None else data + prior - origin
        return origin + stretch, jnp.where(prior > -jnp.inf, gain, -jnp.inf)


class Paths(NamedTuple):
    """What the host sets."""

    share: Array  # of the way from the origin to the posterior, in the log density
    root: Array  # of the preconditioner; a vector for a diagonal one
    step_size: Array
    leaps: Array


class Particles(NamedTuple):
    position: Array
    gradient: Array
    log_density: Array
    gain: Array  # as in `Opened.scores`
    paths: Paths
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
        """Its first step only scores the individuals."""
        u, none = jax.vmap(self.posterior.opened, -1, -1)(position), jnp.int32(0)
        root = jnp.eye(len(u)) if self.dense else jnp.ones(len(u))
        paths = Paths(jnp.ones(()), root, jnp.zeros(()), none + 1)
        health = dict.fromkeys(("accepted", "divergent", "nan"), none)
        return Particles(u, 0 * u, 0 * u[0], 0 * u[0], paths, health)

    def step(self, state: Particles, key: Array) -> Particles:
        paths, scores = state.paths, jax.jit(self.posterior.scores)  # so that it is traced once

        def log_density(u: Array) -> Array:
            origin, gain = scores(u)
            return jnp.asarray(origin + paths.share * gain)

        target = scalar_function(log_density, "posterior")
        root = paths.root
        shape = Preconditioner(root, root) if self.dense else Preconditioner(root**2)

        def move(u: Array, key: Array, share: Array) -> PyTree:
            kernel = HMC(target, share * paths.step_size, shape, paths.leaps)  # type: ignore[arg-type]
            new = kernel.step(kernel.init(u, key), key)
            counts = {"accepted": new.accepted} | {n: new.health[n] for n in ("divergent", "nan")}
            return new.position, new.gradient, new.log_density, scores(new.position)[1], counts

        size, (first, second) = state.gain.size, jax.random.split(key)
        shares = jax.random.uniform(first, (size,), minval=_SHORTEST)
        u, slope, *values, counts = jax.vmap(move, -1, -1)(
            state.position, jax.random.split(second, size), shares
        )
        density, gain = (jnp.where(x < jnp.inf, x, -jnp.inf) for x in values)
        health = {name: jnp.sum(flags, dtype=jnp.int32) for name, flags in counts.items()}
        return Particles(u, jnp.where(jnp.isfinite(slope), slope, 0), density, gain, paths, health)
