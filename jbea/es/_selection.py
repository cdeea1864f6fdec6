"""Selection by rank. NaN ranks last, and ties keep sampling order, which is random order."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.engine.machine import counted_ranks


def comparable(values: Array) -> Array:
    """The values with NaN as infinity, and infinity just before it."""
    values = jnp.where(jnp.isnan(values), jnp.inf, jnp.minimum(values, jnp.finfo(values.dtype).max))
    return lax.optimization_barrier(values)


def ranks(values: Array) -> Array:
    """The place of each value in increasing order, from 0.

    >>> ranks(jnp.array([2.0, jnp.nan, 1.0, 2.0])).tolist()
    [1, 3, 0, 2]
    """
    values, size = comparable(values), len(values)
    index = lax.iota(np.int32, size)
    if size > counted_ranks():
        return jnp.zeros_like(index).at[jnp.argsort(values)].set(index, unique_indices=True)
    other, own = values[:, None], values[None, :]
    ahead = jnp.where(index[:, None] < index[None, :], other <= own, other < own)
    return jnp.sum(ahead.astype(np.int32), 0, dtype=np.int32)


def weights_by_rank(values: Array, weights: Array) -> Array:
    """`weights[rank]` for each value, and 0 past the last weight."""
    place = ranks(values)
    if len(values) > counted_ranks():
        return weights.at[place].get(mode="fill", fill_value=0)
    chosen = lax.iota(np.int32, len(weights))[:, None] == place[None, :]
    return jnp.sum(jnp.where(chosen, weights[:, None], 0), 0)


def ties(values: Array) -> Array:
    """How many finite values equal the one before, in sampling order.

    Candidates are exchangeable, so this over `len(values) - 1` estimates the chance that two tie.
    """
    equal = (values[1:] == values[:-1]) & jnp.isfinite(values[1:])
    return jnp.sum(equal.astype(np.int32), dtype=np.int32)
