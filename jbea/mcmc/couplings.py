"""Couplings of proposals."""

import jax
import jax.numpy as jnp
from jax import Array

from jbea.mcmc.metropolis import accepts
from jbea.mcmc.proposals import Increments, exponential


def reflected(
    increments: Increments, x: Array, y: Array, scale: Array, key: Array
) -> tuple[Array, Array, Array]:
    """Two proposals and one -ln u. They are equal as often as can be, and else mirror images."""
    stepping, meeting = jax.random.split(key)
    step, threshold = increments.draw(stepping, x.size, x.dtype)
    gap, shape = (x - y) / scale, increments.log_shape
    meet = accepts(shape(step + gap) - shape(step), exponential(meeting))
    square = jnp.sum(gap**2)
    mirrored = step - 2 * gap * jnp.sum(gap * step) / jnp.where(square > 0, square, 1)
    x = x + scale * step
    return x, jnp.where(meet, x, y + scale * mirrored), threshold
