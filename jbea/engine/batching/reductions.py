"""Sums and other reductions, in stages of few terms, which a CPU computes in its vector lanes.

XLA vectorizes over the chains only where it can unroll the loop over the terms. A sum of 100 terms
in one stage takes half of the time of a whole step of MALA.
"""

import math

from jax import Array, lax

from jbea.results import Function

REDUCTIONS: dict[str, tuple[Function, Function]] = {  # over axes, and of two arrays
    "reduce_sum": (lax.reduce_sum, lax.add),
    "reduce_max": (lax.reduce_max, lax.max),
    "reduce_min": (lax.reduce_min, lax.min),
    "reduce_and": (lax.reduce_and, lax.bitwise_and),
    "reduce_or": (lax.reduce_or, lax.bitwise_or),
}
_WHOLE, _STAGE = 12, 10  # the most terms of a reduction in one stage; of each stage of a longer one


def reduced(name: str, x: Array, axes: tuple[int, ...]) -> Array:
    """Returns that reduction over `axes`. It is stored, and not computed again where it is used."""
    if math.prod(x.shape[axis] for axis in axes) <= _WHOLE:
        stored: Array = lax.optimization_barrier(REDUCTIONS[name][0](x, axes))
        return stored
    for axis in sorted(axes, reverse=True):
        x = _in_stages(name, x, axis) if x.shape[axis] > _WHOLE else reduced(name, x, (axis,))
    return x


def _in_stages(name: str, x: Array, axis: int) -> Array:
    size = x.shape[axis]
    terms = next((n for n in range(_STAGE, 2, -1) if size % n == 0), _STAGE)
    end = size - size % terms
    shape = (*x.shape[:axis], terms, size // terms, *x.shape[axis + 1 :])
    parts = reduced(name, lax.slice_in_dim(x, 0, end, axis=axis).reshape(shape), (axis,))
    total = reduced(name, parts, (axis,))
    if end < size:
        rest = reduced(name, lax.slice_in_dim(x, end, size, axis=axis), (axis,))
        total = REDUCTIONS[name][1](total, rest)
    return total
