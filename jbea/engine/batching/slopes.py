"""Derivatives that stay finite where a function passes through 0 or infinity on its way.

At x = 0, (x / a)^b is 0 for all a and b, but the chain rule multiplies 0 by infinity, and the NaN
spreads to every parameter. A value that is pinned there does not move, so its slope is taken as 0
in the operation where it arises, and all others stay exact.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import JaxprEqn

from jbea.core.pytree import is_float
from jbea.core.tracing import interpret
from jbea.engine.batching.interpreter import bind, bind_through
from jbea.results import Function, PyTree


def with_slopes(function: Function, x: Array) -> tuple[Array, Array]:
    """Returns the value at a vector, and the Jacobian, whose last axis is that of `x`."""
    program = jax.make_jaxpr(function)(x)

    def along(direction: Array) -> PyTree:
        return jax.jvp(lambda x: interpret(_apply, program, [x])[0], (x,), (direction,))

    value, slopes = jax.vmap(along, out_axes=(None, -1))(jnp.eye(len(x), dtype=x.dtype))
    return value, slopes


def _apply(eqn: JaxprEqn, *values: Array) -> list[Array]:
    out = bind(eqn, *values) if _has_own_rule(eqn) else bind_through(_apply, eqn, *values)
    return [_pinned(x) if is_float(x) else x for x in map(jnp.asarray, out)]


def _has_own_rule(eqn: JaxprEqn) -> bool:
    """Whether it has a derivative of its own, which opening the call would lose."""
    if (high_level := eqn.params.get("_prim")) is not None:
        return type(high_level).__name__ != "RematTraced"
    return eqn.primitive.name.startswith("custom_")


@jax.custom_jvp
def _pinned(x: Array) -> Array:
    return x


@_pinned.defjvp
def _finite_slope(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    return primals[0], jnp.where(jnp.isfinite(tangents[0]), tangents[0], 0)
