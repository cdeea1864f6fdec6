"""The float32 normals of earlier releases.

A checkpoint that they began goes on with these, since only the same draws repeat its stored steps.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbea.core.generators import U32, threefry

FORMER_NORMALS = jax.make_user_context(False)  # JAX's caches of traces are keyed on it


def former_normals(words: Array, size: int) -> Array:
    words = lax.optimization_barrier(words)
    bits = threefry(words[0], words[1], U32(1), lax.iota(U32, (size + 1) // 2))
    return jnp.concatenate(lax.optimization_barrier(_box_muller(*bits)))[:size]


def _box_muller(first: Array, second: Array) -> tuple[Array, Array]:
    """Returns two independent float32 normals, made from two uniform 32-bit words."""
    odd = lax.bitcast_convert_type((first >> U32(1)) | U32(1), jnp.int32)  # never 0
    radius = jnp.sqrt(jnp.abs(2 * jnp.log(odd.astype(jnp.float32) * 2.0**-31)))

    # Thirty bits give an angle within 45 degrees of 0, where short series are exact to float32
    # (XLA's sine does not vectorize). The top two bits turn it by a multiple of 90 degrees.
    signed = lax.bitcast_convert_type((second << U32(2)) | U32(2), jnp.int32)
    angle = signed.astype(jnp.float32) * (math.pi / 4 * 2.0**-31)
    s = angle * angle
    sine = angle * (1 + s * (-1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * (1 / 362880)))))
    cosine = 1 + s * (-1 / 2 + s * (1 / 24 + s * (-1 / 720 + s * (1 / 40320))))
    quarter = (second & U32(1 << 30)) != 0
    radius = jnp.where((second >> U32(31)) != 0, -radius, radius)
    return radius * jnp.where(quarter, -sine, cosine), radius * jnp.where(quarter, cosine, sine)
