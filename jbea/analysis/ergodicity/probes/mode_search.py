"""Where a function is highest, anywhere or on a sphere: by the (1+1)-ES, without gradients."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.analysis.target import Target
from jbea.core.streams import Stream
from jbea.engine.batching.once import probe
from jbea.es.strategies.one_plus_one import one_plus_one
from jbea.results import Function, PyTree

CLIMBERS = 32
_BULK = 2  # the fall of a normal's log density at two standard deviations


def climb(
    target: Target,
    function: Function | None,
    x: np.ndarray,
    sigma: PyTree,
    centre: PyTree = 0.0,
    radius: float = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The points reached from the rows of `x`, and the values there.

    With a `radius`, they stay at that distance from `centre`.
    """
    steps = np.int32(min(400 + 120 * target.dim, 20_000))
    sigma, centre = np.broadcast_to(sigma, len(x)), np.broadcast_to(centre, target.dim)
    found = _climb(function, target.like, x - centre, sigma, centre, np.float64(radius), steps)
    return found[0], np.where(np.isnan(found[1]), -np.inf, found[1])


@probe
def _climb(
    function: Function,
    like: PyTree,
    x: Array,
    sigma: Array,
    centre: Array,
    radius: Array,
    steps: Array,
) -> PyTree:
    strategy, unravel = one_plus_one(len(centre)), ravel_pytree(like)[1]

    def placed(x: Array) -> Array:
        return x * jnp.where(radius > 0, radius / jnp.linalg.norm(x), 1)

    def height(x: Array) -> Array:
        return jnp.asarray(function(unravel(centre + placed(x))))

    def one(x: Array, sigma: Array, key: Array) -> PyTree:
        def advance(index: Array, state: PyTree) -> PyTree:
            candidates, state = strategy.ask(state, jax.random.fold_in(key, index))
            values = -jax.vmap(height)(candidates)
            # A tie is no success here, or the steps would grow for ever on a plateau.
            state = strategy.tell(
                state, values.at[1].set(jnp.where(values[1] == values[0], jnp.nan, values[1]))
            )
            return state._replace(mean=placed(state.mean))

        end = lax.fori_loop(jnp.int32(0), steps, advance, strategy.init(placed(x), sigma)).mean
        return centre + end, height(end)

    return jax.vmap(one)(x, sigma, jax.random.split(jax.random.key(0), len(x)))


def directions(target: Target, count: int) -> np.ndarray:
    """Unit vectors: both ends of some axes, which ridges often follow, and then random ones."""
    random = target.random(Stream.DIRECTIONS)
    pairs = count // 3 or count // 2  # on the line, two random ones may point the same way
    axes = 1.0 * (random.permutation(target.dim)[:pairs, None] == np.arange(target.dim))
    others = random.standard_normal((count - 2 * len(axes), target.dim))
    return np.vstack([axes, -axes, others / np.linalg.norm(others, axis=1, keepdims=True)])


def summit(target: Target) -> tuple[np.ndarray, float, float]:
    """The mode that the start leads to, its log density, and the target's largest width there."""
    sigmas = np.logspace(-4, 4, CLIMBERS) * (1 + np.abs(target.first).max() / 100)
    x, values = climb(target, target.density, np.tile(target.first, (CLIMBERS, 1)), sigmas)
    mode, top = x[values.argmax()], values.max()
    offsets = 2.0 ** np.arange(-40, 50)
    rays = mode + offsets[:, None, None] * directions(target, CLIMBERS)
    high = (target.log_densities(rays) > top - _BULK).any(1)
    # A density that never falls has no width; its probes take that of the proposal.
    width = offsets[high].max() if high.any() and not high[-1] else 0.0
    return mode, float(top), float(width)
