"""The D-step of a population: how much data counts, and how much more to add.

The target is  prior * (L_old * L_new^share)^power,  where L_old is the likelihood of the rows
before `seen`, and L_new that of the rows from there up to `rows`. Past the last row only the
power grows, which is the same as replicating the data or lowering a temperature (35, 36).
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import logsumexp

KEPT = 0.5  # the effective share of the population that an automatic increment leaves


class Data(NamedTuple):
    seen: Array
    rows: Array
    share: Array
    power: Array

    @property
    def size(self) -> Array:
        """How many rows count, with fractions and copies."""
        return self.power * (self.seen + self.share * (self.rows - self.seen))


class Scores(NamedTuple):
    """Log densities of individuals. None is NaN."""

    prior: Array
    origin: Array  # of the distribution that the population started from
    old: Array
    new: Array


def _times(factor: Array, log_value: Array) -> Array:
    return jnp.where(factor > 0, factor * log_value, 0)


def log_target(scores: Scores, data: Data, temper: str) -> Array:
    """Up to power 1, the path also leads from the starting distribution to the prior."""
    bridge = jnp.minimum(data.power, 1)
    weight = data.power if temper == "posterior" else bridge
    base = _times(1 - bridge, scores.origin) + _times(weight, scores.prior)
    return base + _times(data.power, scores.old + _times(data.share, scores.new))


def log_weights(scores: Scores, before: Data, after: Data, temper: str) -> Array:
    """The fitness (6) of the added data alone. The prior's share is formed without cancelling."""
    bridged = jnp.minimum(after.power, 1) - jnp.minimum(before.power, 1)
    gap = jnp.where(scores.prior == scores.origin, 0, scores.prior - scores.origin)
    weights = jnp.where(bridged != 0, bridged * gap, 0)
    if temper == "posterior":
        weights += (after.power - before.power - bridged) * jnp.nan_to_num(scores.prior)
    for added, value in (
        (after.power - before.power, scores.old),
        (after.power * after.share - before.power * before.share, scores.new),
    ):
        weights += jnp.where(added != 0, added * value, 0)
    return jnp.where(weights < jnp.inf, weights, -jnp.inf)


def increment(scores: Scores, data: Data, ceiling: Array, temper: str) -> Data:
    """Raises the share, or once that is 1 the power, as far as leaves `KEPT` of the population."""
    sharing = data.share < 1
    room = jnp.where(sharing, 1 - data.share, jnp.maximum(ceiling - data.power, 0))

    def raised(amount: Array) -> Data:
        return data._replace(
            share=jnp.where(sharing, data.share + amount, 1),
            power=jnp.where(sharing, data.power, data.power + amount),
        )

    def bearable(amount: Array) -> Array:
        weights = log_weights(scores, data, raised(amount), temper)
        shares = jnp.exp(weights - jnp.max(weights))
        return jnp.sum(shares) ** 2 >= KEPT * jnp.sum(weights > -jnp.inf) * jnp.sum(shares**2)

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        good = bearable(jnp.exp(middle))
        return jnp.where(good, middle, ends[0]), jnp.where(good, ends[1], middle)

    least = jnp.log(jnp.finfo(room.dtype).tiny) + jnp.zeros_like(room) + 1
    found, _ = lax.fori_loop(0, 16, halve, (least, jnp.maximum(jnp.log(room), least)))
    whole = data._replace(
        share=jnp.ones_like(room),
        power=jnp.where(sharing, data.power, jnp.maximum(ceiling, data.power)),
    )
    done = bearable(room)
    return Data(
        *(jnp.where(done, a, b) for a, b in zip(whole, raised(jnp.exp(found)), strict=True))
    )


def log_mean(weights: Array) -> Array:
    return logsumexp(weights) - jnp.log(len(weights))
