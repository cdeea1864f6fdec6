"""A function whose exponentials stop short of infinity and of 0, in float64.

Where it gives another result than the function itself, the range of floating point has decided
that result. An overflow that is guarded or harmless, as in min(1, exp(a)), changes nothing.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params

from jbea.core.pytree import is_float
from jbea.core.tracing import opened
from jbea.engine.compile.chains_last import CALLS
from jbea.engine.compile.rules import bind
from jbea.results import Function, PyTree

_EXPONENTIALS = {"exp", "exp2", "expm1", "sinh", "cosh", "pow", "logistic", "erfc"}
_POSITIVE = {"exp", "exp2", "logistic", "erfc"}
_LOOPS = {"while": ("cond_jaxpr", "body_jaxpr"), "scan": ("jaxpr",), "cond": ("branches",)}
_ROOM = 0.94  # of the range of exponents: what is left lets a few such numbers be added up


def has_exponentials(program: Jaxpr | ClosedJaxpr) -> bool:
    return any(map(_holds_one, opened(program)[0].eqns))


def _holds_one(eqn: JaxprEqn) -> bool:
    inner = jaxprs_in_params(eqn.params)
    return eqn.primitive.name in _EXPONENTIALS or any(map(has_exponentials, inner))


def saturated(function: Function, *args: PyTree) -> PyTree:
    """`function(*args)`, with saturating exponentials."""
    program, out = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*args)
    return jax.tree.unflatten(jax.tree.structure(out), _evaluate(program, *jax.tree.leaves(args)))


def _evaluate(program: Jaxpr | ClosedJaxpr, *values: Array) -> list[Array]:
    body, constants = opened(program)
    known = dict(zip([*body.constvars, *body.invars], [*constants, *values], strict=True))

    def read(variable: Var | Literal) -> PyTree:
        return variable.val if isinstance(variable, Literal) else known[variable]

    for eqn in body.eqns:
        known.update(zip(eqn.outvars, _apply(eqn, *map(read, eqn.invars)), strict=True))
    return list(map(read, body.outvars))


def _apply(eqn: JaxprEqn, *values: Array) -> list[Array]:
    name = eqn.primitive.name
    if name in CALLS and _holds_one(eqn):
        return _evaluate(eqn.params[CALLS[name]], *values)
    if name in _LOOPS and _holds_one(eqn):
        inner = {key: jax.tree.map(_rewritten, eqn.params[key]) for key in _LOOPS[name]}
        eqn = eqn.replace(params=eqn.params | inner)
    out = bind(eqn, *values)
    if name not in _EXPONENTIALS or not is_float(out[0]):
        return out
    most = float(jnp.finfo(out[0].dtype).max) ** _ROOM
    bounded = jnp.clip(out[0], 1 / most if name in _POSITIVE else -most, most)
    return [jnp.where(jnp.isfinite(values[0]), bounded, out[0])]


def _rewritten(program: ClosedJaxpr) -> ClosedJaxpr:
    return jax.make_jaxpr(partial(_evaluate, program))(*program.in_avals)
