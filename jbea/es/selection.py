"""Selection by rank. NaN ranks last, and ties keep sampling order, which is random order."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.core.precision import product
from jbea.engine.backend import traced_for

_GROUP = 16  # values that one turn of the counting loop compares with all others


def comparable(values: Array) -> Array:
    """Returns the values with NaN as infinity, and infinity as the largest finite number."""
    values = jnp.where(jnp.isnan(values), jnp.inf, jnp.minimum(values, jnp.finfo(values.dtype).max))
    return jnp.asarray(lax.optimization_barrier(values))


def ranks(values: Array) -> Array:
    """Returns the place of each value in increasing order, from 0.

    >>> ranks(jnp.array([2.0, jnp.nan, 1.0, 2.0])).tolist()
    [1, 3, 0, 2]
    """
    values, size = comparable(values), len(values)
    index = lax.iota(np.int32, size)
    method = traced_for().ranking(size)
    if method == "sort":
        return jnp.zeros_like(index).at[jnp.argsort(values)].set(index, unique_indices=True)
    if method == "pairs":
        other, own = values[:, None], values[None]
        ahead = jnp.where(index[:, None] < index[None], other <= own, other < own)
        return jnp.sum(ahead.astype(np.int32), 0, dtype=np.int32)
    return _counted(_ordered(values), index)


def _ordered(values: Array) -> Array:
    """Returns integers in the order of the values, so that `a <= b` is `a < b + 1`."""
    kind = jnp.dtype(f"int{8 * values.dtype.itemsize}")
    sizes = lax.bitcast_convert_type(jnp.abs(values), kind)
    return jnp.where(values > 0, sizes, jnp.where(values < 0, -sizes, 0))


def _counted(keys: Array, index: Array) -> Array:
    """Returns the ranks, by one comparison for each pair. Ties in a group are counted apart."""

    def count(total: Array, group: tuple[Array, Array]) -> tuple[Array, None]:
        others, first = group
        above = keys + (index >= first + _GROUP).astype(keys.dtype)
        return sum(((others[k] < above).astype(np.int32) for k in range(_GROUP)), total), None

    padded = jnp.pad(keys, (0, -len(keys) % _GROUP), constant_values=jnp.iinfo(keys.dtype).max)
    groups, place = lax.optimization_barrier(padded.reshape(-1, _GROUP)), np.arange(_GROUP)[None]
    keys = lax.optimization_barrier(keys)
    tied = [
        ((groups[:, k, None] == groups) & (k < place)).astype(np.int32) for k in range(_GROUP - 1)
    ]
    first: Array = sum(tied[1:], tied[0]).ravel()[: len(keys)]
    return lax.scan(count, first, (groups, index[::_GROUP]))[0]


def weights_by_rank(values: Array, weights: Array) -> Array:
    """Returns `weights[rank]` for each value, and 0 past the last weight."""
    place = ranks(values)
    if traced_for().ranking(len(values)) != "pairs":
        padded = jnp.pad(weights, (0, len(values) - len(weights)))
        return jnp.asarray(lax.optimization_barrier(padded.at[place].get(mode="promise_in_bounds")))
    chosen = lax.iota(np.int32, len(weights))[:, None] == place[None, :]
    return jnp.sum(jnp.where(chosen, weights[:, None], 0), 0)


def best_rows(rows: Array, values: Array, count: int) -> Array:
    """Returns the rows that have the `count` least values, in the order of their ranks."""
    chosen = ranks(values)[:, None] == lax.iota(np.int32, count)[None]
    return product(chosen.T.astype(rows.dtype), rows)


def ties(values: Array, points: Array | None = None) -> Array:
    """Returns how many finite values equal the one before, unless their `points` are equal too.

    Candidates are exchangeable, so this over `len(values) - 1` estimates the chance that two tie.
    """
    equal = (values[1:] == values[:-1]) & jnp.isfinite(values[1:])
    if points is not None:
        equal &= (points[1:] != points[:-1]).any(1)
    return jnp.sum(equal.astype(np.int32), dtype=np.int32)
