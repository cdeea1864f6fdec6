"""Runs a trace again with a change to some of its operations, in calls and loops too."""

from collections.abc import Callable, Iterable
from functools import partial

import jax
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params

from jbea.core.tracing import opened
from jbea.engine.batching.chains_last import CALLS
from jbea.engine.batching.rules import bind
from jbea.results import Function, PyTree

Apply = Callable[..., list[Array]]  # `eqn, *values`, in place of `bind`
_BODIES = {
    "while": ("cond_jaxpr", "body_jaxpr"),
    "scan": ("jaxpr",),
    "cond": ("branches",),
    "custom_linear_solve": ("jaxprs",),
}


def holds(wanted: Callable[[JaxprEqn], bool], program: Jaxpr | ClosedJaxpr) -> bool:
    """Whether such an operation is anywhere in the program."""
    return any(wanted(eqn) or calling(wanted, eqn) for eqn in opened(program)[0].eqns)


def calling(wanted: Callable[[JaxprEqn], bool], eqn: JaxprEqn) -> bool:
    return any(holds(wanted, inner) for inner in jaxprs_in_params(eqn.params))


def rerun(apply: Apply, function: Function, *args: PyTree) -> PyTree:
    """`function(*args)`, with `apply` for each of its operations."""
    program, out = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*args)
    leaves = evaluate(apply, program, *jax.tree.leaves(args))
    return jax.tree.unflatten(jax.tree.structure(out), leaves)


def evaluate(apply: Apply, program: Jaxpr | ClosedJaxpr, *values: Array) -> list[Array]:
    body, constants = opened(program)
    known = dict(zip([*body.constvars, *body.invars], [*constants, *values], strict=True))
    return through(apply, body.eqns, known, body.outvars)


def through(
    apply: Apply, eqns: list[JaxprEqn], known: dict[Var, PyTree], wanted: Iterable[Var | Literal]
) -> list[Array]:
    def read(variable: Var | Literal) -> PyTree:
        return variable.val if isinstance(variable, Literal) else known[variable]

    for eqn in eqns:
        known.update(zip(eqn.outvars, apply(eqn, *map(read, eqn.invars)), strict=True))
    return list(map(read, wanted))


def within(apply: Apply, eqn: JaxprEqn, *values: Array) -> list[Array]:
    """`bind`, with `apply` for the operations inside a call or a loop."""

    def rewritten(program: ClosedJaxpr) -> ClosedJaxpr:
        return jax.make_jaxpr(partial(evaluate, apply, program))(*program.in_avals)

    name = eqn.primitive.name
    if name in CALLS:
        return evaluate(apply, eqn.params[CALLS[name]], *values)
    inner = {key: jax.tree.map(rewritten, eqn.params[key]) for key in _BODIES.get(name, ())}
    return bind(eqn.replace(params=eqn.params | inner), *values)
