"""A batching transform that keeps the chain axis last, where a CPU's vector lanes run over it.

`jax.vmap(in_axes=-1)` moves that axis to the front at the first broadcast or loop. This walks the
jaxpr instead, with the rules of `rules.py`, its own for control flow, and `jax.vmap` for every
other primitive. It is never differentiated through, so custom derivatives are dropped.
"""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, DropVar, Jaxpr, JaxprEqn

from jbea.core.tracing import aval_of, interpret
from jbea.engine.batching.interpreter import bind, called, scan_sizes
from jbea.engine.batching.rules import RULES, Outputs, Value, recognizes, rule
from jbea.results import PyTree


def chains_last(function: Callable[[PyTree, PyTree], PyTree]) -> Callable[[PyTree, PyTree], PyTree]:
    """Returns the same function as `jax.vmap(function, in_axes=(None, -1), out_axes=-1)`."""

    def batched(shared: PyTree, chains: PyTree) -> PyTree:
        width = jax.tree.leaves(chains)[0].shape[-1]
        one = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[:-1], x.dtype), chains)
        jaxpr, shape = jax.make_jaxpr(function, return_shape=True)(shared, one)
        values = [Value(leaf, False) for leaf in jax.tree.leaves(shared)]
        values += [Value(leaf, True) for leaf in jax.tree.leaves(chains)]
        out = [value.wide(width) for value in _evaluate(jaxpr, values, width)]
        return jax.tree.unflatten(jax.tree.structure(shape), out)

    return batched


def _evaluate(program: Jaxpr | ClosedJaxpr, values: Sequence[Value], width: int) -> list[Value]:
    def apply(eqn: JaxprEqn, *operands: Value) -> list[Value]:
        return _apply(eqn, list(operands), width)

    return interpret(apply, program, values, lambda constant: Value(constant, False))


def _apply(eqn: JaxprEqn, values: list[Value], width: int) -> list[Value]:
    name = eqn.primitive.name
    if not any(value.batched for value in values):
        return [Value(out, False) for out in bind(eqn, *(value.array for value in values))]
    if (program := called(eqn)) is not None:
        return _evaluate(program, values, width)
    if name in RULES and recognizes(RULES[name], eqn):
        arrays = RULES[name].apply(eqn, values, width)
        if arrays is not None:
            out = [x if isinstance(x, Value) else Value(x, True) for x in arrays]
            found = [(jnp.shape(x)[: -1 if b else None], jax.typeof(x).dtype) for x, b in out]
            if found == [(aval_of(v).shape, aval_of(v).dtype) for v in eqn.outvars]:
                return out
    axes = tuple(-1 if value.batched else None for value in values)
    arrays = jax.vmap(partial(bind, eqn), axes, -1)(*(value.array for value in values))
    return [Value(array, True) for array in arrays]


def _depends(program: ClosedJaxpr, flags: Sequence[bool]) -> list[bool]:
    """Returns which outputs may differ between chains, given the flags of the inputs that do."""

    def apply(eqn: JaxprEqn, *varying: bool) -> list[bool]:
        return [any(varying)] * len(eqn.outvars)

    return interpret(apply, program, flags, lambda constant: False)


def _batched_carry(
    body: ClosedJaxpr, before: list[bool], carry: list[bool], after: list[bool]
) -> list[bool]:
    """Returns which parts of a loop's carry come to differ between chains, as no counter does."""
    while True:
        out = _depends(body, before + carry + after)
        wider = [old or new for old, new in zip(carry, out, strict=False)]
        if wider == carry:
            return carry
        carry = wider


def _flags(values: Sequence[Value]) -> list[bool]:
    return [value.batched for value in values]


def _arrays(values: Sequence[Value], flags: Sequence[bool], width: int) -> list[Array]:
    return [v.wide(width) if flag else v.array for v, flag in zip(values, flags, strict=True)]


def _values(arrays: Sequence[Array], flags: Sequence[bool]) -> list[Value]:
    return [Value(array, flag) for array, flag in zip(arrays, flags, strict=True)]


def _where(flag: Array, chosen: Array, other: Array) -> Array:
    """`flag` has the chain axis, and any leading axes of the arrays."""
    axes = (*range(flag.ndim - 1), chosen.ndim - 1)
    return lax.select(lax.broadcast_in_dim(flag, chosen.shape, axes), chosen, other)


@rule("while", "cond_nconsts cond_jaxpr body_nconsts body_jaxpr")
def _while(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    test, body = eqn.params["cond_jaxpr"], eqn.params["body_jaxpr"]
    first = eqn.params["cond_nconsts"]
    second = first + eqn.params["body_nconsts"]
    for_test, for_body, carry = values[:first], values[first:second], values[second:]
    flags = _batched_carry(body, _flags(for_body), _flags(carry), [])
    (uneven,) = _depends(test, _flags(for_test) + flags)
    if not uneven and test.out_avals[0].shape:  # a loop under the step's own `vmap`
        return None
    if uneven:  # chains that stop early keep their values, but an unused counter may run on
        used = [not isinstance(variable, DropVar) for variable in eqn.outvars]
        kept = [flag or is_used for flag, is_used in zip(flags, used, strict=True)]
        flags = _batched_carry(body, _flags(for_body), kept, [])

    def going(arrays: list[Array]) -> Array:
        (flag,) = _evaluate(test, for_test + _values(arrays, flags), width)
        return flag.wide(width) if uneven else flag.array

    def advance(loop: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        active, old = loop
        new = _arrays(_evaluate(body, for_body + _values(old, flags), width), flags, width)
        if uneven:
            new = [
                _where(active, a, b) if f else a for a, b, f in zip(new, old, flags, strict=True)
            ]
        return active & going(new), new

    arrays = _arrays(carry, flags, width)
    _, out = lax.while_loop(lambda loop: jnp.any(loop[0]), advance, (going(arrays), arrays))
    return _values(out, flags)


@rule("scan", "jaxpr length reverse unroll num_consts num_carry ft_in ft_out")
def _scan(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    params, (first, size) = eqn.params, scan_sizes(eqn)
    constants, carry, rows = values[:first], values[first : first + size], values[first + size :]
    flags = _batched_carry(params["jaxpr"], _flags(constants), _flags(carry), _flags(rows))

    def advance(arrays: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
        operands = constants + _values(arrays, flags) + _values(row, _flags(rows))
        out = _evaluate(params["jaxpr"], operands, width)
        return _arrays(out[:size], flags, width), [value.wide(width) for value in out[size:]]

    options = {name: params[name] for name in ("length", "reverse", "unroll")}
    out, stacked = lax.scan(
        advance, _arrays(carry, flags, width), [row.array for row in rows], **options
    )
    return _values(out, flags) + stacked


@rule("cond", "branches")
def _cond(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    index, *operands = values
    if index.batched and eqn.effects:
        return None

    def take(branch: ClosedJaxpr) -> list[Array]:
        return [value.wide(width) for value in _evaluate(branch, operands, width)]

    branches = eqn.params["branches"]
    if not index.batched:
        taken: list[Array] = lax.switch(index.array, [partial(take, each) for each in branches])
        return taken
    out = take(branches[0])
    for number, branch in enumerate(branches[1:], 1):
        out = list(map(partial(_where, index.array == number), take(branch), out))
    return out
