"""Runs a trace again with a change to some of its operations, in calls and loops too."""

from collections.abc import Callable

import jax
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from jbea.core.tracing import expansion, holds, interpret, programs_in
from jbea.results import Function, PyTree

Apply = Callable[..., list[Array]]  # `eqn, *values`, in place of `bind`

# The primitives that only call a program, each with the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "eval_jaxpr": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "remat2": "jaxpr",
}
# The loops and branches, each with the parameters that hold its programs.
_BODIES = {
    "while": ("cond_jaxpr", "body_jaxpr"),
    "scan": ("jaxpr",),
    "cond": ("branches",),
    "custom_linear_solve": ("jaxprs",),
    "custom_vmap_call": ("call",),
}


def called(eqn: JaxprEqn) -> Jaxpr | ClosedJaxpr | None:
    """Returns the program that the equation calls, if it does nothing else."""
    parameter = _CALLS.get(eqn.primitive.name)
    return eqn.params[parameter] if parameter in eqn.params else expansion(eqn)


def scan_sizes(eqn: JaxprEqn) -> tuple[int, int]:
    """Returns how many operands of a scan are constants, and how many are carried."""
    if "ft_in" in eqn.params:  # from JAX 0.11
        constants, carried, _ = map(len, eqn.params["ft_in"].unpack())
        return constants, carried
    return eqn.params["num_consts"], eqn.params["num_carry"]


def bind(eqn: JaxprEqn, *arrays: Array) -> list[Array]:
    """Returns the outputs of the equation's own primitive on these operands."""
    with eqn.ctx.manager:
        out = eqn.primitive.bind(*arrays, **eqn.primitive.get_bind_params(eqn.params))
    return list(out) if eqn.primitive.multiple_results else [out]


def bind_through(apply: Apply, eqn: JaxprEqn, *values: Array) -> list[Array]:
    """As `bind`, but `apply` takes the place of each operation inside a call or a loop."""

    def rewritten(program: ClosedJaxpr) -> ClosedJaxpr:
        return jax.make_jaxpr(lambda *args: interpret(apply, program, args))(*program.in_avals)

    if (program := called(eqn)) is not None:
        return interpret(apply, program, values)
    bodies = _BODIES.get(eqn.primitive.name, ())
    inner = {key: jax.tree.map(rewritten, eqn.params[key]) for key in bodies}
    return bind(eqn.replace(params=eqn.params | inner), *values)


def rerun(apply: Apply, function: Function, *args: PyTree) -> PyTree:
    """Returns `function(*args)`, with `apply` in place of each of its operations."""
    program, out = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*args)
    leaves = interpret(apply, program, jax.tree.leaves(args))
    return jax.tree.unflatten(jax.tree.structure(out), leaves)


def encloses(wanted: Callable[[JaxprEqn], bool], eqn: JaxprEqn) -> bool:
    """Whether the equation is a call or a loop with an operation inside that is `wanted`."""
    return any(holds(wanted, inner) for inner in programs_in(eqn))
