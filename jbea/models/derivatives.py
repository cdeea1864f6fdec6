"""Slopes of a user's function, by forward mode if it has that, and else by reverse mode."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import JaxprEqn

from jbea.core.pytree import is_float
from jbea.core.tracing import holds
from jbea.engine.batching.interpreter import bind, bind_through, rerun
from jbea.engine.batching.slopes import with_slopes
from jbea.results import Function


def is_reverse_only(function: Function, x: Array) -> bool:
    """Whether a part of it has only a rule for reverse mode, as `odeint` and any `custom_vjp`."""
    return holds(
        lambda eqn: eqn.primitive.name.startswith("custom_vjp"), jax.make_jaxpr(function)(x)
    )


def value_and_slopes(function: Function, x: Array) -> tuple[Array, Array]:
    """As `with_slopes`, whose slopes stay finite where a function passes through 0 or infinity."""
    if not is_reverse_only(function, x):
        return with_slopes(function, x)
    slopes, value = jax.jacrev(lambda x: (rerun(_apply, function, x),) * 2, has_aux=True)(x)
    return value, slopes


def _apply(eqn: JaxprEqn, *values: Array) -> list[Array]:
    own_rule = eqn.primitive.name.startswith("custom_")  # which opening the call would lose
    operands = [_pinned(x) if isinstance(x, jax.core.Tracer) and is_float(x) else x for x in values]
    return bind(eqn, *operands) if own_rule else bind_through(_apply, eqn, *operands)


@jax.custom_vjp
def _pinned(x: Array) -> Array:
    return x


_pinned.defvjp(lambda x: (x, None), lambda _, slope: (jnp.where(jnp.isfinite(slope), slope, 0),))
