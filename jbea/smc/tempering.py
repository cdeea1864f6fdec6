"""The D-step of a population: how much data counts, and how much more to add.

The target is  prior * (L_old * L_new^share)^power,  where L_old is the likelihood of the rows
before `seen`, and L_new that of the rows from there up to `rows`. Past the last row only the
power grows, which is the same as replicating the data or lowering a temperature (35, 36).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logsumexp

from jbea.numerics.arrays import array_module
from jbea.numerics.bisection import bisect
from jbea.numerics.effective_size import kish_ess
from jbea.results import PyTree

GROWTH = 4  # the factor by which an automatic schedule adds rows
_KEPT = 0.5  # the effective share of the population that an automatic increment leaves
_HALVINGS = 16  # of the logarithms of all floats, which finds an increment to 1%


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
    """The log densities of individuals, which are never NaN."""

    prior: Array
    origin: Array  # of the distribution that the population started from
    old: Array  # ln L_old
    new: Array  # ln L_new


def _times(factor: Array, log_value: Array) -> Array:
    return jnp.where(factor > 0, factor * log_value, 0)


def log_target(scores: Scores, data: Data, temper: str) -> Array:
    """Up to power 1, the path also leads from the starting distribution to the prior."""
    bridge = jnp.minimum(data.power, 1)
    weight = data.power if temper == "posterior" else bridge
    base = _times(1 - bridge, scores.origin) + _times(weight, scores.prior)
    return base + _times(data.power, scores.old + _times(data.share, scores.new))


def log_weights(scores: Scores, before: Data, after: Data, temper: str) -> Array:
    """Returns the log fitness (equation 6) of the added data alone.

    That is the difference of the two log targets, taken term by term so that nothing cancels.
    """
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


def largest_increment(
    log_weights_of: Callable[[PyTree], PyTree], room: PyTree
) -> tuple[PyTree, PyTree]:
    """Finds the largest increment whose weights leave half of the possible individuals effective.

    It works on NumPy arrays, and on JAX arrays under a trace.

    Args:
        log_weights_of: Gives the log weight of each individual after an increment.
        room: The largest increment that is allowed.

    Returns:
        Whether all the room may be taken, and the increment to take if not.
    """
    xp = array_module(room)

    def keeps_enough(amount: PyTree) -> PyTree:
        logs = log_weights_of(amount)
        return kish_ess(xp.exp(logs - logs.max())) >= _KEPT * xp.sum(logs > -xp.inf)

    least = xp.log(xp.full_like(room, xp.finfo(xp.result_type(room)).tiny)) + 1
    most = xp.maximum(xp.log(room), least)
    found, _ = bisect(lambda log_amount: keeps_enough(xp.exp(log_amount)), least, most, _HALVINGS)
    return keeps_enough(room), xp.exp(found)


def increment(scores: Scores, data: Data, max_power: Array, temper: str) -> Data:
    """Raises the share, or once that is 1 the power, by the largest increment."""
    sharing = data.share < 1
    room = jnp.where(sharing, 1 - data.share, jnp.maximum(max_power - data.power, 0))

    def raised(amount: Array) -> Data:
        return data._replace(
            share=jnp.where(sharing, data.share + amount, 1),
            power=jnp.where(sharing, data.power, data.power + amount),
        )

    done, amount = largest_increment(lambda a: log_weights(scores, data, raised(a), temper), room)
    # The end is set exactly, since adding the room may round.
    whole = data._replace(
        share=jnp.ones_like(room),
        power=jnp.where(sharing, data.power, jnp.maximum(max_power, data.power)),
    )
    return Data(*(jnp.where(done, a, b) for a, b in zip(whole, raised(amount), strict=True)))


def log_mean(weights: Array) -> Array:
    return logsumexp(weights) - jnp.log(len(weights))
