"""Where a function is highest, anywhere or on a sphere: by the (1+1)-ES, without gradients."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.analysis.subject import Subject
from jbea.engine.machine import probe
from jbea.es._one_plus_one import one_plus_one

CLIMBERS = 32


def climb(
    subject: Subject, function: Any, x: np.ndarray, sigma: Any, centre: Any = 0.0, radius: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The points reached from the rows of `x`, and the values there.

    With a `radius`, they stay at that distance from `centre`.
    """
    steps = np.int32(min(400 + 120 * subject.dim, 20_000))
    sigma, centre = np.broadcast_to(sigma, len(x)), np.broadcast_to(centre, subject.dim)
    found = _climb(function, subject.like, x - centre, sigma, centre, np.float64(radius), steps)
    return found[0], np.where(np.isnan(found[1]), -np.inf, found[1])


@probe
def _climb(
    function: Any, like: Any, x: Array, sigma: Array, centre: Array, radius: Array, steps: Array
) -> Any:
    strategy, unravel = one_plus_one(len(centre)), ravel_pytree(like)[1]

    def placed(x: Array) -> Array:
        return x * jnp.where(radius > 0, radius / jnp.linalg.norm(x), 1)

    def height(x: Array) -> Array:
        return function(unravel(centre + placed(x)))

    def one(x: Array, sigma: Array, key: Array) -> Any:
        def advance(index: Array, state: Any) -> Any:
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


def directions(subject: Subject, count: int) -> np.ndarray:
    """Unit vectors: both ends of some axes, which ridges often follow, and then random ones."""
    random = subject.random(1)
    axes = np.eye(subject.dim)[random.permutation(subject.dim)[: count // 3]]
    others = random.standard_normal((count - 2 * len(axes), subject.dim))
    return np.vstack([axes, -axes, others / np.linalg.norm(others, axis=1, keepdims=True)])


def summit(subject: Subject) -> tuple[np.ndarray, float, float]:
    """The mode that the start leads to, its log density, and the target's largest width there."""
    sigmas = np.logspace(-4, 4, CLIMBERS) * (1 + np.abs(subject.first).max() / 100)
    x, values = climb(subject, subject.density, np.tile(subject.first, (CLIMBERS, 1)), sigmas)
    mode, top = x[values.argmax()], values.max()
    offsets = 2.0 ** np.arange(-40, 50)
    rays = mode + offsets[:, None, None] * directions(subject, CLIMBERS)
    high = (subject.evaluate(subject.density, rays) > top - 2).any(1)
    # A density that never falls has no width; its probes take that of the proposal.
    width = offsets[high].max() if high.any() and not high[-1] else 0.0
    return mode, float(top), float(width)
