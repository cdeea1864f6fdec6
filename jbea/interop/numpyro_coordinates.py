"""The free coordinates of one unknown of a NumPyro model, and where a population starts in them.

They are NumPyro's unconstrained coordinates, with two exceptions. Entries that enter no density
are left out. An angle is the direction of a point in the plane, whose distance from 0 is given a
log-normal law of its own: there the circle has no seam, and the posterior is proper.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm

_WIDE_SD = 10.0  # in free coordinates, of the normal that stands in for an improper prior
_RING_SD = 0.25  # of ln distance: the ring is thick enough to move along, and stays clear of 0


class Unknown(NamedTuple):
    """A latent site, or a param that is estimated.

    Attributes:
        shape: That of its value. Inside a scan, the first axis runs over the steps.
        unconstrained: Its shape in NumPyro's unconstrained coordinates.
        proper: Whether its prior integrates to 1.
        wide: Whether it starts from a wide law in free coordinates, and not from its own.
        active: The flat indices of the unconstrained entries that enter a density; None for all.
        angle: Whether the model has the period 2 pi in each of its entries.
        backward: Whether its scan runs in reverse, so that step 0 gives the last value.
    """

    name: str
    shape: tuple[int, ...]
    unconstrained: tuple[int, ...]
    proper: bool = True
    wide: bool = False
    active: tuple[int, ...] | None = None
    angle: bool = False
    backward: bool = False

    @property
    def free_shape(self) -> tuple[int, ...]:
        if self.angle:
            return (*self.unconstrained, 2)
        return self.unconstrained if self.active is None else (len(self.active),)

    def in_order(self, value: Array) -> Array:
        """Turns values in the order of the steps into the order of the results, and back."""
        return value[::-1] if self.backward else value

    def expanded(self, free: Array) -> Array:
        """Returns NumPyro's unconstrained coordinates, with 0 for an entry that is left out."""
        if self.angle:
            return jnp.arctan2(free[..., 1], free[..., 0])
        if self.active is None:
            return free
        entries = jnp.zeros(math.prod(self.unconstrained), free.dtype)
        return entries.at[np.array(self.active, int)].set(free).reshape(self.unconstrained)

    def reduced(self, unconstrained: Array) -> Array:
        """Returns the free coordinates at a point in NumPyro's, which undoes `expanded`."""
        if self.angle:
            return jnp.stack([jnp.cos(unconstrained), jnp.sin(unconstrained)], -1)
        if self.active is None:
            return unconstrained
        return unconstrained.ravel()[np.array(self.active, int)]

    def draw_wide(self, key: Array) -> Array:
        normal = jax.random.normal(key, self.free_shape)
        if not self.angle:
            return _WIDE_SD * normal
        direction = normal / jnp.linalg.norm(normal, axis=-1, keepdims=True)
        spread = jax.random.normal(jax.random.fold_in(key, 1), (*self.unconstrained, 1))
        return jnp.multiply(direction, jnp.exp(_RING_SD * spread))

    def wide_log_prob(self, free: Array) -> Array:
        """Returns the log density of `draw_wide`."""
        if self.angle:
            return ring_log_prob(free) - math.prod(self.unconstrained) * math.log(2 * math.pi)
        return jnp.sum(norm.logpdf(free, scale=_WIDE_SD))


def ring_log_prob(points: Array) -> Array:
    """Returns what turns a log density of angles into one of points in the plane."""
    log_distance = _log_distance(points)
    return jnp.sum(norm.logpdf(log_distance, scale=_RING_SD) - 2 * log_distance)


def ring_penalty(points: Array) -> Array:
    """Returns a term that is 0 on the unit circle, and draws a maximum onto it."""
    return -jnp.sum((_log_distance(points) / _RING_SD) ** 2) / 2


def _log_distance(points: Array) -> Array:
    return jnp.log(jnp.sum(points**2, -1)) / 2
