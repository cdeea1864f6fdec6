"""Selection by rank. NaN ranks last, and ties keep sampling order, which is random order."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.engine.backends.backend import traced_for

_GROUP = 8  # values that one turn of the counting loop compares with all others


def comparable(values: Array) -> Array:
    """The values with NaN as infinity, and infinity just before it."""
    values = jnp.where(jnp.isnan(values), jnp.inf, jnp.minimum(values, jnp.finfo(values.dtype).max))
    return jnp.asarray(lax.optimization_barrier(values))


def ranks(values: Array) -> Array:
    """The place of each value in increasing order, from 0.

    >>> ranks(jnp.array([2.0, jnp.nan, 1.0, 2.0])).tolist()
    [1, 3, 0, 2]
    """
    values, size = comparable(values), len(values)
    index = lax.iota(np.int32, size)
    if traced_for().ranking(size) == "sort":
        return jnp.zeros_like(index).at[jnp.argsort(values)].set(index, unique_indices=True)

    def ahead(other: Array, number: Array) -> Array:
        own, place = (lax.broadcast_to_rank(x, max(other.ndim, 1)) for x in (values, index))
        return jnp.where(number < place, other <= own, other < own).astype(np.int32)

    if traced_for().ranking(size) == "pairs":
        return jnp.sum(ahead(values[:, None], index[:, None]), 0, dtype=np.int32)

    def count(total: Array, group: tuple[Array, Array]) -> tuple[Array, None]:
        others, first = group
        return sum((ahead(others[k], first + k) for k in range(_GROUP)), total), None

    groups = jnp.pad(values, (0, -size % _GROUP), constant_values=jnp.inf).reshape(-1, _GROUP)
    return lax.scan(count, jnp.zeros_like(index), (groups, index[::_GROUP]))[0]


def weights_by_rank(values: Array, weights: Array) -> Array:
    """`weights[rank]` for each value, and 0 past the last weight."""
    place = ranks(values)
    if traced_for().ranking(len(values)) != "pairs":
        padded = jnp.pad(weights, (0, len(values) - len(weights)))
        return jnp.asarray(lax.optimization_barrier(padded.at[place].get(mode="promise_in_bounds")))
    chosen = lax.iota(np.int32, len(weights))[:, None] == place[None, :]
    return jnp.sum(jnp.where(chosen, weights[:, None], 0), 0)


def ties(values: Array) -> Array:
    """How many finite values equal the one before, in sampling order.

    Candidates are exchangeable, so this over `len(values) - 1` estimates the chance that two tie.
    """
    equal = (values[1:] == values[:-1]) & jnp.isfinite(values[1:])
    return jnp.sum(equal.astype(np.int32), dtype=np.int32)
