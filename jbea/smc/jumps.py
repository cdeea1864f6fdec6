"""Jumps between modes, each of which a normal distribution describes.

An individual belongs to mode k with the probability r_k(x), which is that normal's share of the
mixture at x. It proposes the point that has the same standardized coordinates in another mode j,

    y = mean_j + root_j root_k^-1 (x - mean_k),

and accepts it by the ratio of  density * r * |det root| / weight  after and before. That keeps the
target however poor the normals are, and so each mode comes to hold its true mass.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jbea.core.pytree import pytree
from jbea.mcmc.metropolis import accepts
from jbea.numerics.mixtures import NormalMixture
from jbea.results import PyTree
from jbea.smc.sampler import Counts, Individuals, Move, Particles, Tempered


def _categorical(log_chances: Array, uniform: Array) -> Array:
    """The chances lie along the first axis."""
    ends = jnp.cumsum(jnp.exp(log_chances), 0)
    return jnp.sum(ends[:-1] <= (uniform * ends[-1])[None], 0)


def drawn_modes(modes: NormalMixture, x: Array, uniform: Array) -> Array:
    """Returns a mode for each row, drawn by their responsibilities for it."""
    return _categorical(modes.log_responsibilities(x), uniform)


def log_responsibility(modes: NormalMixture, x: Array, mode: Array) -> Array:
    return jnp.asarray(modes.log_responsibilities(x)[mode, jnp.arange(len(x))])


@pytree
class WithJumps(Move):
    """A move within the modes, and then a jump between them."""

    move: Move

    @property
    def follows_gradient(self) -> bool:
        return self.move.follows_gradient

    def __call__(
        self, target: Tempered, individuals: Individuals, state: Particles, key: Array
    ) -> tuple[Individuals, PyTree, Counts]:
        moving, jumping = jax.random.split(key)
        old, tuning, counts = self.move(target, individuals, state, moving)
        modes, x = state.modes, old.position
        assert modes is not None
        lots = jax.random.uniform(jumping, (3, len(x)))
        source = drawn_modes(modes, x, lots[0])
        goal = _categorical(modes.log_weights[:, None], lots[1])
        standard = modes.standardized(x)[source, jnp.arange(len(x))]
        y = modes.means[goal] + jnp.sum(modes.roots[goal] * standard[:, None], -1)
        new, _ = target.evaluate(y, gradient=self.follows_gradient)

        def log_mass(each: Individuals, mode: Array) -> Array:
            own = target.log_density(each.terms) + log_responsibility(modes, each.position, mode)
            return jnp.asarray(own + modes.log_volumes[mode] - modes.log_weights[mode])

        log_ratio = log_mass(new, goal) - log_mass(old, source)
        taken = accepts(log_ratio, -jnp.log1p(-lots[2])) & (goal != source)
        counts = counts | {"evaluations": counts["evaluations"] + 1}
        return old.unless(taken, new), tuning, counts
