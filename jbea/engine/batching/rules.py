"""How single primitives act on operands whose last axis runs over chains.

Primitives change between JAX versions. So a rule applies only if it knows every parameter of the
equation, and it returns None to leave a case to `jax.vmap`.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn

from jbea.core.draws import is_threefry, wrap
from jbea.core.generators import U32, halves, joined, threefry
from jbea.core.tracing import aval_of
from jbea.engine.batching.interpreter import bind
from jbea.engine.batching.reductions import REDUCTIONS, reduced

T = TypeVar("T")

# Without it, XLA computes a value again inside each of its consumers.
barrier: Callable[[T], T] = lax.optimization_barrier


class Value(NamedTuple):
    """An operand, and whether its last axis runs over the chains."""

    array: Array
    batched: bool

    def wide(self, width: int) -> Array:
        """Returns the array with a chain axis, even if all chains share it."""
        if self.batched:
            return self.array
        shape = jnp.shape(self.array)
        return lax.broadcast_in_dim(self.array, (*shape, width), tuple(range(len(shape))))


Outputs = Sequence[Array | Value] | None  # a bare array has the chain axis
Apply = Callable[[JaxprEqn, list[Value], int], Outputs]


class Rule(NamedTuple):
    apply: Apply
    parameters: frozenset[str] | None  # None if the rule passes them on without reading them
    defaults: dict[str, object]  # parameters that it accepts at this value only


RULES: dict[str, Rule] = {}


def rule(names: str, parameters: str | None = "", **defaults: object) -> Callable[[Apply], Apply]:
    """Registers a rule for the primitives in `names`, which knows these `parameters`."""

    def register(apply: Apply) -> Apply:
        known = None if parameters is None else frozenset(parameters.split())
        fixed = {"sharding": None, "out_sharding": None} | defaults
        RULES.update(dict.fromkeys(names.split(), Rule(apply, known, fixed)))
        return apply

    return register


def recognizes(rule: Rule, eqn: JaxprEqn) -> bool:
    return rule.parameters is None or all(
        name in rule.parameters or (name in rule.defaults and value == rule.defaults[name])
        for name, value in eqn.params.items()
    )


_SAME_SHAPES = ("add_any", "clamp", "select_n")  # the others broadcast a scalar


@rule(
    "abs add add_any and bitcast_convert_type clamp convert_element_type div eq exp ge gt "
    "integer_pow is_finite le lt max min mul ne neg not or rem select_n shift_left "
    "shift_right_arithmetic shift_right_logical sign square sub xor",
    parameters=None,
)
def _elementwise(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    shape = aval_of(eqn.outvars[0]).shape
    if any(aval_of(v).ndim not in (0, len(shape)) for v in eqn.invars):
        return None
    if eqn.primitive.name == "bitcast_convert_type" and aval_of(eqn.invars[0]).shape != shape:
        return None
    scalars = eqn.primitive.name not in _SAME_SHAPES
    return bind(
        eqn,
        *(
            v.array
            if scalars and not v.batched and not jnp.ndim(v.array)
            else _broadcast(v.wide(width), (*shape, width))
            for v in values
        ),
    )


def _broadcast(array: Array, shape: tuple[int, ...]) -> Array:
    axes = tuple(range(len(shape) - array.ndim, len(shape)))
    return array if array.shape == shape else lax.broadcast_in_dim(array, shape, axes)


@rule("erf_inv", parameters=None)
def _costly(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    return barrier(bind(eqn, values[0].array))


@rule(" ".join(REDUCTIONS), "axes")
def _reduce(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    return [reduced(eqn.primitive.name, values[0].array, eqn.params["axes"])]


@rule("broadcast_in_dim", "shape broadcast_dimensions")
def _broadcast_in_dim(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    shape, axes = eqn.params["shape"], eqn.params["broadcast_dimensions"]
    return [lax.broadcast_in_dim(values[0].array, (*shape, width), (*axes, len(shape)))]


@rule("reshape", "new_sizes", dimensions=None)
def _reshape(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    return [lax.reshape(values[0].array, (*eqn.params["new_sizes"], width))]


@rule("transpose", "permutation")
def _transpose(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    order = eqn.params["permutation"]
    return [lax.transpose(values[0].array, (*order, len(order)))]


@rule("concatenate squeeze stack unstack", "dimension dimensions axis")
def _along_other_axes(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    return bind(eqn, *(v.wide(width) for v in values))


@rule("dynamic_update_slice")
def _update_slice(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    operand, update, *starts = values
    if not starts or any(start.batched for start in starts):
        return None
    indices = [start.array for start in starts]
    return bind(eqn, operand.wide(width), update.wide(width), *indices, jnp.zeros_like(indices[0]))


@rule("dot_general", "dimension_numbers precision preferred_element_type")
def _dot(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    """Computes a product of two small per-chain arrays as a multiplication and a sum."""
    left, right = (aval_of(v) for v in eqn.invars)
    out = aval_of(eqn.outvars[0])
    (summed_left, summed_right), (paired_left, paired_right) = eqn.params["dimension_numbers"]
    summed = [left.shape[axis] for axis in summed_left]
    if not (left.dtype == right.dtype == out.dtype and jnp.issubdtype(out.dtype, jnp.floating)):
        return None
    if out.size * math.prod(summed) > (2**15 if all(v.batched for v in values) else 2**6):
        return None

    shape = (*summed, *out.shape, width)
    free = len(summed) + len(paired_left)
    factors = []
    for value, fixed in zip(
        values, [(*summed_left, *paired_left), (*summed_right, *paired_right)], strict=True
    ):
        array = value.wide(width)
        own = [axis for axis in range(array.ndim - 1) if axis not in fixed]
        places = (*range(len(fixed)), *range(free, free + len(own)), len(shape) - 1)
        ordered = lax.transpose(array, (*fixed, *own, array.ndim - 1))
        factors.append(lax.broadcast_in_dim(ordered, shape, places))
        free += len(own)
    return [reduced("reduce_sum", factors[0] * factors[1], tuple(range(len(summed))))]


@rule("optimization_barrier")
def _barrier(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    return list(map(Value, barrier([v.array for v in values]), (v.batched for v in values)))


def _hash(key: Array, shape: tuple[int, ...]) -> tuple[Array, Array] | None:
    """Returns Threefry of each chain's key and the counters 0, 1, ... laid out in `shape`.

    It returns None if JAX would draw in another way.
    """
    size = math.prod(shape)
    if not (is_threefry(key) and jax.threefry_partitionable.value and 0 < size < 2**32):
        return None
    words = jax.random.key_data(key)
    axes = tuple(range(key.ndim - 1, key.ndim - 1 + len(shape)))
    key0, key1 = (jnp.expand_dims(word, axes) for word in (words[..., 0], words[..., 1]))
    counters = lax.iota(U32, size).reshape(*[1] * (key.ndim - 1), *shape, 1)
    return threefry(key0, key1, U32(0), counters)


def _key(words: tuple[Array, Array]) -> Array:
    """The two words are stored as one number, or each would have a loop that computes both."""
    with jax.enable_x64():
        both = halves(barrier(joined(*words)))
    return wrap(jnp.stack(both, -1))


@rule("random_bits", "bit_width shape", num_streams=1)
def _bits(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    words = _hash(values[0].array, eqn.params["shape"])
    if words is None or eqn.params["bit_width"] not in (32, 64):
        return None
    if eqn.params["bit_width"] == 32:
        return [barrier(words[0] ^ words[1])]
    return [barrier(joined(*words))]


@rule("random_split", "shape")
def _split(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    words = _hash(values[0].array, eqn.params["shape"])
    return None if words is None else [_key(words)]


@rule("random_fold_in")
def _fold_in(eqn: JaxprEqn, values: list[Value], width: int) -> Outputs:
    shape = (*aval_of(eqn.outvars[0]).shape, width)
    key, index = (_broadcast(v.wide(width), shape) for v in values)
    if not is_threefry(key) or index.dtype != U32:
        return None
    words = jax.random.key_data(key)
    return [_key(threefry(words[..., 0], words[..., 1], U32(0), index))]
