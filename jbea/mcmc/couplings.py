"""Couplings of proposals."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jbea.mcmc.metropolis import accepts
from jbea.mcmc.proposals import Increments, exponential

LogDensities = Callable[[Array], Array]  # of each coordinate, up to one shared constant


def reflected(increments: Increments, gap: Array, key: Array) -> tuple[Array, Array, Array, Array]:
    """Steps from two points, the first `gap` ahead: they meet as often as can be, or else mirror.

    Returns both steps, whether they end in one place, and one -ln u.
    """
    stepping, meeting = jax.random.split(key)
    step, threshold = increments.draw(stepping, gap.size, gap.dtype)
    shape = increments.log_shape
    meet = accepts(shape(step + gap) - shape(step), exponential(meeting))
    square = jnp.sum(gap**2)
    mirrored = step - 2 * gap * jnp.sum(gap * step) / jnp.where(square > 0, square, 1)
    return step, jnp.where(meet, step + gap, mirrored), meet, threshold


def merged(
    x: Array, y: Array, spare: Array, p: LogDensities, q: LogDensities, key: Array
) -> tuple[Array, Array, Array]:
    """Lets any coupled draws x ~ p and y ~ q meet, coordinate by coordinate, with no loop.

    A draw that falls under both densities has the law of their overlap. So it may be replaced by
    `spare`, a further draw from p, where that falls there too (Dau and Chopin, 2023).
    """
    own, spared = jax.random.exponential(key, (2, x.size), x.dtype)
    usable = accepts(q(spare) - p(spare), spared)
    first, second = usable & accepts(q(x) - p(x), own), usable & accepts(p(y) - q(y), own)
    return jnp.where(first, spare, x), jnp.where(second, spare, y), first & second
