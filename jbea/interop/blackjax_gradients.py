"""Counts the gradients of a log density that a foreign step evaluates.

A sampler's own report need not tell: an implicit integrator iterates, and a search for a step size
tries paths that it discards. So each derivative leaves a mark in the step's program, and that
program is run with a counter in every loop and branch that holds a mark.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from jbea.core.tracing import aval_of, holds, interpret
from jbea.engine.batching.interpreter import bind, called, encloses, scan_sizes
from jbea.results import Function, PyTree

Counted = tuple[list[Array], Array]  # outputs, and the gradients that they took


class _UncountableError(Exception):
    """A gradient is taken inside an operation that can carry no counter."""


@jax.jit
def _gradient_mark(value: Array) -> Array:
    """Returns 1. It reads `value`, so that it is batched wherever the log density is."""
    return jnp.where(value > 0, jnp.ones_like(value), 1)


@jax.custom_jvp
def marked(value: Array) -> Array:
    """Returns the value of a log density, whose gradients `counting_gradients` then sees."""
    return value


@marked.defjvp
def _marked_slope(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    return primals[0], tangents[0] * _gradient_mark(lax.stop_gradient(primals[0]))


def _is_mark(eqn: JaxprEqn) -> bool:
    return bool(eqn.params.get("name") == "_gradient_mark")


def counting_gradients(
    step: Function, *args: PyTree, countable: bool = True
) -> tuple[PyTree, dict[str, Array]]:
    """Returns `step(*args)`, and its health counts.

    They hold `gradients`, or nothing if the step takes none. If its gradients cannot be counted,
    they hold a 1 for `uncounted_gradients`.
    """
    program, shapes = jax.make_jaxpr(lambda *args: step(*args), return_shape=True)(*args)
    leaves, health = jax.tree.leaves(args), {}
    try:
        if not countable:
            raise _UncountableError
        out, health["gradients"] = _run(program, *leaves)
    except _UncountableError:
        out, health["uncounted_gradients"] = interpret(bind, program, leaves), jnp.int32(1)
    result = jax.tree.unflatten(jax.tree.structure(shapes), out)
    return result, health if holds(_is_mark, program) else {}


def _run(program: Jaxpr | ClosedJaxpr, *inputs: Array) -> Counted:
    counts = []

    def apply(eqn: JaxprEqn, *values: Array) -> list[Array]:
        if _is_mark(eqn):
            counts.append(jnp.int32(aval_of(eqn.outvars[0]).size))
        if not encloses(_is_mark, eqn):
            return bind(eqn, *values)
        out, count = _run_inside(eqn, list(values))
        counts.append(count)
        return out

    out = interpret(apply, program, inputs)
    return out, sum(counts, jnp.int32(0))


def _run_inside(eqn: JaxprEqn, values: list[Array]) -> Counted:
    if (program := called(eqn)) is not None:
        return _run(program, *values)
    if eqn.primitive.name == "cond":
        branches = [partial(_run, branch) for branch in eqn.params["branches"]]
        taken: Counted = lax.switch(values[0], branches, *values[1:])
        return taken
    if eqn.primitive.name == "scan":
        return _scan(eqn, values)
    if eqn.primitive.name == "while":
        return _while(eqn, values)
    raise _UncountableError


def _scan(eqn: JaxprEqn, values: list[Array]) -> Counted:
    first, size = scan_sizes(eqn)

    def advance(loop: Counted, row: list[Array]) -> tuple[Counted, list[Array]]:
        out, count = _run(eqn.params["jaxpr"], *values[:first], *loop[0], *row)
        return (out[:size], loop[1] + count), out[size:]

    options = {name: eqn.params[name] for name in ("length", "reverse", "unroll")}
    start = values[first : first + size], jnp.int32(0)
    (carry, count), stacked = lax.scan(advance, start, values[first + size :], **options)
    return carry + stacked, count


def _while(eqn: JaxprEqn, values: list[Array]) -> Counted:
    test, body, first = (eqn.params[n] for n in ("cond_jaxpr", "body_jaxpr", "cond_nconsts"))
    second = first + eqn.params["body_nconsts"]
    if holds(_is_mark, test) or test.out_avals[0].shape:  # under jax.vmap, each loop has its test
        raise _UncountableError

    def going(loop: Counted) -> Array:
        flag: Array = interpret(bind, test, [*values[:first], *loop[0]])[0]
        return flag

    def advance(loop: Counted) -> Counted:
        out, count = _run(body, *values[first:second], *loop[0])
        return out, loop[1] + count

    return lax.while_loop(going, advance, (values[second:], jnp.int32(0)))
