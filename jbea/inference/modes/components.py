"""One component at a time, of a density that is written as a sum of them.

Far from its centre, a narrow component of a mixture adds less than rounding to a wide one, and in
many dimensions that is so wherever a search may start. No ascent on the sum then finds it. But the
sum shows in the density's trace. Here each such sum is replaced by one of its terms, and an ascent
on that leads to the component's centre from anywhere.
"""

import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, JaxprEqn

from jbea.core.pytree import pytree
from jbea.core.tracing import Trace, aval_of, interpret, jaxpr_and_consts, nested, programs_in
from jbea.engine.batching.interpreter import bind, called
from jbea.results import Function, PyTree

LOTS = 64  # random numbers that choose the terms. More sums than that are rows of data

# The operations that only move or choose entries, and so commute with the logarithm.
_MOVING = {"broadcast_in_dim", "concatenate", "convert_element_type", "copy", "reshape", "slice"}
_MOVING |= {"squeeze", "stack", "transpose"}
_IN_LOGS: dict[str, Function] = {"mul": operator.add, "div": operator.sub, "abs": operator.pos}


class _Value(NamedTuple):
    array: PyTree
    varies: bool = False  # with the point
    log: PyTree = None  # its logarithm, if it was made from an exponential
    split: bool = False  # whether that logarithm is of one term only


def _log(value: _Value) -> Array:
    return jnp.asarray(jnp.log(value.array) if value.log is None else value.log)


def _holds_all(eqn: JaxprEqn, *names: str) -> bool:
    """Whether the equation is a call with each of these operations inside."""
    programs = [jaxpr_and_consts(each)[0] for inner in programs_in(eqn) for each in nested(inner)]
    return {inner.primitive.name for program in programs for inner in program.eqns} >= {*names}


def _is_logaddexp(eqn: JaxprEqn) -> bool:
    is_call = eqn.primitive.name != "jit" and called(eqn) is not None
    return is_call and len(eqn.invars) == 2 and _holds_all(eqn, "max", "abs", "exp", "log1p")


def _is_opened(eqn: JaxprEqn) -> bool:
    """A call loses its own derivative when it is opened, so only one like logsumexp is."""
    name = eqn.primitive.name
    return name == "jit" or ("vjp" not in name and _holds_all(eqn, "exp", "log"))


class _Splitter:
    """Runs a trace, and follows each exponential in logarithms until one is taken of it.

    Attributes:
        used: Whether the logarithm of a sum has been replaced.
    """

    def __init__(self, lots: Array) -> None:
        self._lots, self._drawn, self.used = lots, 0, False

    def _one_of(self, terms: Array) -> Array:
        """Returns one of the terms along the first axis, for each entry of the others."""
        numbers = (self._drawn + jnp.arange(terms[0].size)) % LOTS
        self._drawn += terms[0].size
        index = (self._lots[numbers] * len(terms)).astype(int).reshape(1, *terms.shape[1:])
        return jnp.take_along_axis(terms, index, 0)[0]

    def __call__(self, eqn: JaxprEqn, *values: _Value) -> list[_Value]:
        name, first = eqn.primitive.name, values[0] if values else None
        few = all(aval_of(v).size <= LOTS for v in eqn.outvars)
        if _is_logaddexp(eqn) and few and all(v.varies for v in values):
            self.used, terms = True, jnp.broadcast_arrays(*(v.array for v in values))
            return [_Value(self._one_of(jnp.stack(terms)), True)]
        if _is_opened(eqn) and (program := called(eqn)) is not None:
            return interpret(self, program, values, _Value)
        if name == "log" and first and first.split:
            self.used = True
            return [_Value(first.log, True)]
        outputs, varies = bind(eqn, *(v.array for v in values)), any(v.varies for v in values)
        if name == "exp" and first and varies:
            return [_Value(outputs[0], True, first.array)]
        if any(v.log is not None for v in values):
            log, split = self._in_logs(eqn, values, few=few)
            if log is not None:
                log = jnp.broadcast_to(log, outputs[0].shape)
                return [_Value(outputs[0], True, log, split or any(v.split for v in values))]
        return [_Value(output, varies) for output in outputs]

    def _in_logs(
        self, eqn: JaxprEqn, values: tuple[_Value, ...], *, few: bool
    ) -> tuple[Array | None, bool]:
        """Returns the logarithm of the output, if it follows, and whether a sum was split."""
        name, first = eqn.primitive.name, values[0]
        if name in _IN_LOGS:
            return _IN_LOGS[name](*map(_log, values)), False
        if name in _MOVING:
            return bind(eqn, *map(_log, values))[0], False
        if name == "select_n":
            return bind(eqn, first.array, *map(_log, values[1:]))[0], False
        if name == "reduce_prod":
            return jnp.sum(first.log, eqn.params["axes"]), False
        if name == "add" and few and all(v.log is not None for v in values):
            return self._one_of(jnp.stack(jnp.broadcast_arrays(*map(_log, values)))), True
        if name == "add" and not all(v.varies for v in values):  # Python's `sum` begins with 0
            return jnp.logaddexp(*map(_log, values)), False
        if name == "reduce_sum" and few:
            axes = eqn.params["axes"]
            terms = jnp.moveaxis(first.log, axes, range(len(axes)))
            terms = terms.reshape(-1, *terms.shape[len(axes) :])
            return self._one_of(terms), len(terms) > 1
        if name == "dot_general" and all(v.array.ndim == 1 for v in values) and few:
            return self._one_of(_log(values[0]) + _log(values[1])), True
        return None, False


def _run(
    program: ClosedJaxpr, arguments: list[PyTree], x: Array, lots: Array
) -> tuple[Array, bool]:
    splitter, inputs = _Splitter(lots), [*map(_Value, arguments), _Value(x, True)]
    (value,) = interpret(splitter, program, inputs, _Value)
    return value.array, splitter.used


@pytree
class OneComponent:
    """`function(x)`, with each sum of densities replaced by the term that `lots` choose."""

    name = "one_component"

    function: Function

    def __call__(self, x: Array, lots: Array) -> Array:
        program = jax.make_jaxpr(lambda function, x: function(x))(self.function, x)
        return _run(program, jax.tree.leaves(self.function), x, lots)[0]


def has_components(trace: Trace) -> bool:
    """Whether the trace of `function, x -> function(x)` takes the logarithm of a short sum."""
    found = []

    def note(*inputs: Array) -> None:
        found.append(_run(trace.program, list(inputs[:-2]), *inputs[-2:])[1])

    jax.eval_shape(note, *trace.program.in_avals, jax.ShapeDtypeStruct((LOTS,), float))
    return found[0]
