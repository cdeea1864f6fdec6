"""A function whose exponentials stop short of infinity and of 0, in float64.

Where it gives another result than the function itself, the range of floating point has decided
that result. An overflow that is guarded or harmless, as in min(1, exp(a)), changes nothing.
"""

import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from jbea.core.pytree import is_float
from jbea.core.tracing import holds
from jbea.engine.batching.interpreter import bind, bind_through, encloses, rerun
from jbea.results import Function, PyTree

_EXPONENTIALS = {"exp", "exp2", "expm1", "sinh", "cosh", "pow", "logistic", "erfc"}
_POSITIVE = {"exp", "exp2", "logistic", "erfc"}
_POWERS = {"pow", "integer_pow"}
_STEEP = 12  # a lower whole power stays in range up to 1e25, which no probe reaches
_ROOM = 0.94  # of the range of exponents: what is left lets a few such numbers be added up


def has_exponentials(program: Jaxpr | ClosedJaxpr) -> bool:
    return holds(_is_exponential, program)


def _is_exponential(eqn: JaxprEqn) -> bool:
    name = eqn.primitive.name
    return name in _EXPONENTIALS or (name == "integer_pow" and abs(eqn.params["y"]) > _STEEP)


def saturated(function: Function, *args: PyTree) -> PyTree:
    """Returns `function(*args)`, computed with saturating exponentials."""
    return rerun(_apply, function, *args)


def _apply(eqn: JaxprEqn, *values: Array) -> list[Array]:
    if encloses(_is_exponential, eqn):
        return bind_through(_apply, eqn, *values)
    name, out = eqn.primitive.name, bind(eqn, *values)
    if not _is_exponential(eqn) or not is_float(out[0]):
        return out
    most = float(jnp.finfo(out[0].dtype).max) ** _ROOM
    positive = values[0] > 0 if name in _POWERS else name in _POSITIVE
    bounded = jnp.clip(out[0], jnp.where(positive, 1 / most, -most), most).astype(out[0].dtype)
    return [jnp.where(jnp.isfinite(values[0]), bounded, out[0])]
