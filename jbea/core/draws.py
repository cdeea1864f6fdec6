"""Keys, and normal draws that cost far less than those of `jax.random.normal`."""

import contextlib
import functools
import math
import numbers
from collections.abc import Iterator
from contextvars import ContextVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jbea.core.box_muller import QUARTER, cosine, radius
from jbea.core.devices import traced_for_accelerator
from jbea.core.former_normals import FORMER_NORMALS, former_normals
from jbea.core.generators import U32, splitmix, threefry
from jbea.core.pytree import is_key
from jbea.results import InputError, PyTree, count

Key = int | np.integer | np.ndarray | Array  # as users give it

THREEFRY = "threefry2x32"
_COARSE = ContextVar("coarse", default=False)


def is_threefry(key: Key) -> bool:
    return is_key(key) and str(jax.random.key_impl(key)) == THREEFRY


def key_words(key: Key) -> np.ndarray:
    """Returns the two Threefry words of a user's `key`: an integer, or a JAX key of any kind."""
    if isinstance(key, jax.core.Tracer):
        raise InputError("key is traced: this function loops on the host, so call it outside jit")
    if isinstance(key, numbers.Integral) or (np.shape(key) == () and not is_key(key)):
        seed = count("key", key, least=0, most=2**64 - 1)
        return np.array(divmod(seed, 2**32), U32)
    if is_key(key) and np.shape(key) == ():
        return np.asarray(
            jax.random.key_data(key) if is_threefry(key) else jax.random.bits(key, (2,), U32)
        )
    if not is_key(key) and np.shape(key) == (2,) and np.asarray(key).dtype == U32:
        return np.asarray(key)
    raise InputError(f"key must be an integer or one JAX key, got shape {np.shape(key)}")


def seed_of(key: Key) -> int:
    """Returns the integer that stands for `key`. Passing either gives the same run."""
    high, low = map(int, key_words(key))
    return high * 2**32 + low


def fold(words: np.ndarray, index: int | np.ndarray) -> np.ndarray:
    """Returns `jax.random.fold_in` of a key's words, computed on the host.

    For an array of indices, the first axis of the result runs over the two words.
    """
    counters = np.atleast_1d(np.asarray(index, U32))
    folded = np.stack(threefry(words[:1], words[1:], np.zeros_like(counters), counters))
    return folded.reshape(2, *np.shape(index))


def wrap(words: PyTree) -> Array:
    """Returns the Threefry key that has these words."""
    return jnp.asarray(jax.random.wrap_key_data(words, impl=THREEFRY))


def normal(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Returns standard normal draws.

    In float32 the key seeds SplitMix64, and each output gives two draws by the Box-Muller
    transform. The tails reach 7.5 standard deviations.
    """
    drawn = _normal(key, shape, np.float32 if _COARSE.get() else dtype, traced_for_accelerator())
    return jnp.asarray(drawn, dtype)


@contextlib.contextmanager
def coarsely(wanted: bool) -> Iterator[None]:
    """If `wanted`, makes `normal` draw in float32 for any type, in a third of float64's time."""
    token = _COARSE.set(wanted)
    try:
        yield
    finally:
        _COARSE.reset(token)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _normal(key: Array, shape: tuple[int, ...], dtype: DTypeLike, fused: bool) -> Array:
    size = math.prod(shape)
    if jnp.dtype(dtype) != jnp.float32 or not is_threefry(key) or size < 2:
        return jnp.asarray(lax.optimization_barrier(jax.random.normal(key, shape, dtype)))
    words = jax.random.key_data(key)
    half = (size + 1) // 2
    if FORMER_NORMALS.value:
        draws = former_normals(words, size)
    elif fused:  # the same draws. Each radius is computed twice, and so is never written
        index = lax.iota(U32, size)
        second = (index >= half).astype(U32)
        high, low = splitmix(words[0], words[1], index - second * U32(half))
        draws = radius(high, low) * cosine(low + second * QUARTER)
    else:
        high, low = splitmix(words[0], words[1], lax.iota(U32, half))
        lengths, low = lax.optimization_barrier((radius(high, low), low))
        draws = (lengths[None] * cosine(low[None] + (lax.iota(U32, 2) * QUARTER)[:, None])).ravel()
    return jnp.asarray(lax.optimization_barrier(draws[:size]).reshape(shape))


def normal_and_exponential(key: Array, size: int, dtype: DTypeLike) -> tuple[Array, Array]:
    """Returns `size` standard normals, and the standard exponential for a Metropolis test.

    Half the squared length of two normals is a standard exponential, that is -ln u. It is always
    finite, where a uniform u is 0 once in 2^23 draws and then accepts anything.
    """
    draws = normal(key, (size + 2,), dtype)
    return draws[:size], (draws[size] ** 2 + draws[size + 1] ** 2) / 2
