"""The chains of a warm-up, each of which keeps adapting a step size of its own.

They take Hamiltonian paths, or random-walk steps where there is no gradient. A chain that is far
out needs another step size than one in the bulk, so no one size would do for all.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import ScalarFunction, attributing_errors
from jbea.core.draws import normal_and_exponential, wrap
from jbea.core.pytree import Scalar, pytree, select, static
from jbea.mcmc.gradient_based import Point
from jbea.mcmc.metropolis import accepts
from jbea.mcmc.preconditioner import Root
from jbea.results import PyTree

SNAPSHOTS = 16  # of each chain in a round
_JITTER = 0.4  # the least share of its step size that a step takes, so that no path is periodic
_PATHS, _WALKS = 0.75, 0.3  # the shares of steps that are to be accepted
_FARTHEST = 1e6  # standard deviations, which a leap along one axis may cover
_LONGEST = 4.0  # step size, in the preconditioner's units


class Schedule(NamedTuple):
    thin: np.ndarray  # steps between two snapshots
    leapfrogs: np.ndarray
    gain: np.ndarray  # of the logarithm of a step size


class Round(NamedTuple):
    """The first three have the axes (snapshot, chain, ...)."""

    x: np.ndarray
    log_density: np.ndarray
    gradient: np.ndarray
    log_step: np.ndarray


@pytree
class Explorer:
    """Its points are vectors, which stand for positions such as `like`."""

    target: ScalarFunction
    temperature: Scalar
    like: PyTree
    guided: bool = static()  # whether by the gradient

    def at(self, x: Array) -> Point:
        """A gradient that is not finite counts as 0, which leaves the paths reversible."""
        unravel = ravel_pytree(self.like)[1]

        def log_density(x: Array) -> Array:
            return self.target(unravel(x)) / self.temperature

        if not self.guided:
            return Point(x, log_density(x), jnp.zeros_like(x))
        with attributing_errors(f"the gradient of {self.target.label}", users=False):
            value, gradient = jax.value_and_grad(log_density)(x)
        return Point(x, value, jnp.where(jnp.isfinite(gradient), gradient, 0))

    def step(
        self, here: Point, size: Array, root: Root, leapfrogs: PyTree, key: Array
    ) -> tuple[Point, Array]:
        """Returns the next point, and the chance that the step had."""
        drawing, jittering = jax.random.split(key)
        first, threshold = normal_and_exponential(drawing, here.x.size, here.x.dtype)
        h = size * jax.random.uniform(jittering, minval=_JITTER)

        def leap(index: Array, phase: tuple[Point, Array]) -> tuple[Point, Array]:
            momentum = phase[1] + h / 2 * root.transposed(phase[0].gradient)
            point = self.at(phase[0].x + h * root.times(momentum))
            return point, momentum + h / 2 * root.transposed(point.gradient)

        end, last = lax.fori_loop(0, leapfrogs, leap, (here, first))
        ratio = end.log_density - here.log_density + jnp.sum(first**2 - last**2) / 2
        usable = jnp.isfinite(end.log_density) & jnp.isfinite(end.x).all() & ~jnp.isnan(ratio)
        ratio = jnp.where(usable, ratio, -jnp.inf)
        return select(accepts(ratio, threshold), end, here), jnp.exp(jnp.minimum(ratio, 0))

    def leap_along_an_axis(self, here: Point, root: Root, key: Array) -> Point:
        """A step of one coordinate, about as long as that over which the density changes.

        In a heavy tail that is the distance from the mass, where a path would have to take the
        short steps that the other coordinates need.
        """
        choosing, drawing = jax.random.split(key)
        axis = jnp.arange(here.x.size) == jax.random.randint(choosing, (), 0, here.x.size)
        (z,), threshold = normal_and_exponential(drawing, 1, here.x.dtype)
        widths = jnp.linalg.norm(root.factor, axis=1) if root.factor.ndim == 2 else root.factor

        def length(point: Point) -> Array:
            return 2 / jnp.sum(axis * (abs(point.gradient) + 1 / (_FARTHEST * widths)))

        end = self.at(here.x + axis * z * length(here))
        shrunk = length(here) / length(end)
        ratio = end.log_density - here.log_density + jnp.log(shrunk) + z**2 * (1 - shrunk**2) / 2
        usable = jnp.isfinite(end.log_density) & jnp.isfinite(end.x).all()
        point: Point = select(usable & accepts(ratio, threshold), end, here)
        return point


def explore(
    explorer: Explorer, x: Array, log_step: Array, root: Array, schedule: Schedule, words: Array
) -> Round:
    """Runs one round of the chains at the rows of x."""
    wanted = _PATHS if explorer.guided else _WALKS

    def chain(x: Array, log_step: Array, key: Array) -> PyTree:
        def snapshot(state: tuple[Point, Array], key: Array) -> PyTree:
            def step(index: Array, state: tuple[Point, Array]) -> tuple[Point, Array]:
                (own, other), size = (
                    jax.random.split(jax.random.fold_in(key, index)),
                    jnp.exp(state[1]),
                )
                point, chance = explorer.step(state[0], size, Root(root), schedule.leapfrogs, own)
                if explorer.guided:
                    point = explorer.leap_along_an_axis(point, Root(root), other)
                change = schedule.gain * (chance - wanted) / wanted
                return point, jnp.minimum(state[1] + change, np.log(_LONGEST))

            state = lax.fori_loop(0, schedule.thin, step, state)
            return state, state[0]

        keys = jax.random.split(key, SNAPSHOTS)
        (_, log_step), points = lax.scan(snapshot, (explorer.at(x), log_step), keys)
        return points, log_step

    keys = jax.random.split(wrap(words), len(x))
    points, log_step = jax.vmap(chain, out_axes=(1, 0))(x, log_step, keys)
    return Round(points.x, points.log_density, points.gradient, log_step)
