"""Counter-based generators: Threefry, which JAX's keys use, and the cheaper SplitMix64."""

import jax
import numpy as np
from jax import Array, lax

from jbea.results import PyTree

U32, _U64 = np.uint32, np.uint64
_TURNS = ((13, 15, 26, 6), (17, 29, 16, 24))


def threefry(key0: PyTree, key1: PyTree, x0: PyTree, x1: PyTree) -> tuple[PyTree, PyTree]:
    """Threefry-2x32-20 (Salmon and others, 2011), unrolled: JAX's CPU loop cannot be fused."""
    schedule = (key0, key1, key0 ^ key1 ^ U32(0x1BD11BDA))
    x0, x1 = x0 + key0, x1 + key1
    for group in range(1, 6):
        for turn in _TURNS[(group - 1) % 2]:
            x0 = x0 + x1
            x1 = x0 ^ ((x1 << U32(turn)) | (x1 >> U32(32 - turn)))
        x0 = x0 + schedule[group % 3]
        x1 = x1 + (schedule[(group + 1) % 3] + U32(group))
    return x0, x1


def splitmix(seed0: Array, seed1: Array, index: Array) -> tuple[Array, Array]:
    """Returns the high and low word of SplitMix64's outputs at `index`, from 0, for this seed.

    It is the generator of Steele, Lea and Flood (2014) with a fixed increment, as Vigna gives it,
    and passes BigCrush. It costs two multiplications, where Threefry has twenty rounds.
    """
    with jax.enable_x64():
        seed = lax.optimization_barrier(joined(seed0, seed1))
        z = seed + (index.astype(_U64) + _U64(1)) * _U64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> _U64(30))) * _U64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> _U64(27))) * _U64(0x94D049BB133111EB)
        return halves(z ^ (z >> _U64(31)))


def joined(high: Array, low: Array) -> Array:
    """Returns two 32-bit words as one of 64, where JAX has that type."""
    return lax.convert_element_type(high, _U64) << _U64(32) | lax.convert_element_type(low, _U64)


def halves(word: Array) -> tuple[Array, Array]:
    return lax.convert_element_type(word >> _U64(32), U32), lax.convert_element_type(word, U32)
