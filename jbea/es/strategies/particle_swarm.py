"""Particle swarm optimization (Kennedy and Eberhart, 1995), with an inertia weight."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jbea.core.constants import NON_NEGATIVE, REAL, Domain, constant
from jbea.core.pytree import Scalar, pytree, static
from jbea.es.populations import Population, population_size, rows, uniform
from jbea.es.recombining import checked_values, dimension
from jbea.results import one_of


class Swarm(NamedTuple):
    points: Array
    velocities: Array
    bests: Array  # the best point that each particle has seen
    values: Array  # of those
    evaluated: Array  # False until the first points have their values
    draws: Array | None = None  # the new velocities, between ask and tell


@pytree
class ParticleSwarm(Population):
    name = "particle_swarm"
    domains: ClassVar[dict[str, Domain]] = {
        "inertia": REAL,
        "cognitive": NON_NEGATIVE,
        "social": NON_NEGATIVE,
    }

    inertia: Scalar
    cognitive: Scalar
    social: Scalar
    topology: str = static()

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> Swarm:
        points = self.first_points(mean, sigma, key)
        values = jnp.full(len(points), jnp.inf, points.dtype)
        return Swarm(points, jnp.zeros_like(points), points, values, jnp.zeros((), bool))

    def ask(self, state: Swarm, key: Array) -> tuple[Array, Swarm]:
        x = state.points
        own, shared = uniform(key, (2, *x.shape), x)
        velocities = self.inertia * state.velocities + self.cognitive * own * (state.bests - x)
        velocities += self.social * shared * (self._leaders(state) - x)
        velocities = jnp.where(state.evaluated, velocities, 0)
        return x + velocities, state._replace(points=x + velocities, draws=velocities)

    def tell(self, state: Swarm, values: Array) -> Swarm:
        values = checked_values(state, values, self.population)
        better = values <= state.values
        bests = jnp.where(better[:, None], state.points, state.bests)
        values = jnp.where(better, values, state.values)
        return Swarm(state.points, jnp.asarray(state.draws), bests, values, jnp.ones((), bool))

    def _leaders(self, state: Swarm) -> Array:
        """Returns the best point in each particle's neighbourhood, which includes itself."""
        if self.topology == "global":
            return rows(state.bests, jnp.argmin(state.values))[None]
        leaders, lowest = state.bests, state.values
        for side in (-1, 1):
            values = jnp.roll(state.values, side)
            leaders = jnp.where((values < lowest)[:, None], jnp.roll(state.bests, side, 0), leaders)
            lowest = jnp.minimum(lowest, values)
        return leaders


def particle_swarm(
    dim: int,
    *,
    population: int = 20,
    inertia: Scalar = 0.7298,
    cognitive: Scalar = 1.496,
    social: Scalar = 1.496,
    topology: str = "global",
) -> ParticleSwarm:
    """A swarm that starts at rest, and whose particles all move at once.

    v' = inertia v + cognitive U (own best - x) + social U' (leader - x), and x' = x + v'

    U and U' are uniform in (0, 1), and drawn anew for each coordinate.

    Args:
        topology: `"global"`, where the leader is the best point of the whole swarm, or `"ring"`,
            where it is the best of a particle and its two neighbours.
    """
    return ParticleSwarm(
        dimension(dim),
        population_size(population, 2),
        constant("inertia", inertia, REAL),
        constant("cognitive", cognitive, NON_NEGATIVE),
        constant("social", social, NON_NEGATIVE),
        one_of("topology", topology, ("global", "ring")),
    )
