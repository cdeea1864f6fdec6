"""Traces: a function as the program that JAX sees, which is what compiled code is keyed on.

A user's function may read globals, attributes or arrays that change between calls, so it is traced
anew in each public call. What holds only our own code is traced once for each shape.
"""

import contextlib
import functools
import hashlib
import itertools
import typing
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import NamedTuple, ParamSpec, TypeVar

import jax
import numpy as np
from jax import Array
from jax.extend.core import (
    ClosedJaxpr,
    Jaxpr,
    JaxprEqn,
    Literal,
    Var,
    jaxpr_as_fun,
    jaxprs_in_params,
)
from jax.interpreters import partial_eval

from jbea.core.adapters.probing import Identity, all_ours, member
from jbea.core.former_normals import FORMER_NORMALS
from jbea.core.precision import TracedError, float_type, own_switches
from jbea.core.pytree import is_key, kind_of, shapes
from jbea.results import Function, PyTree
from jbea.results.memory import refusing_exhaustion

P = ParamSpec("P")
T = TypeVar("T")

# Parameters that do not bear on a program's values: traces are never differentiated.
_IGNORED = {"name", "jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees"}
_FOREIGN = ("pure_callback", "io_callback", "buffer_callback", "ffi_call", "custom_vmap_call")
_KEPT = 256  # traces and small programs, of which the least recently used are dropped

_EPOCH = jax.make_user_context()  # a part of the key of JAX's own caches
_EPOCHS = itertools.count()


class _Scope(NamedTuple):
    cache: dict[Hashable, list[PyTree]] | None = None  # of the outermost public call, if any
    tracing: bool = False  # whether a `Trace` is being made


_OUTSIDE = _Scope()
_SCOPE = ContextVar("scope", default=_OUTSIDE)


@contextlib.contextmanager
def _entering(scope: _Scope) -> Iterator[None]:
    token = _SCOPE.set(scope)
    try:
        yield
    finally:
        _SCOPE.reset(token)


def _call_cache() -> dict[Hashable, list[PyTree]]:
    """Returns the cache of the present public call, or a new one if there is no such call."""
    cache = _SCOPE.get().cache
    return {} if cache is None else cache


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a function that users call. Within one call, their code is taken not to change."""

    @functools.wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> T:
        scope = _SCOPE.get()._replace(cache=_call_cache())
        with _entering(scope), own_switches(), refusing_exhaustion():
            return function(*args, **options)

    return call


@functools.lru_cache(maxsize=_KEPT)
def process_cache(key: Hashable) -> list[PyTree]:
    """Returns the list that the process keeps for `key`. It is empty until the caller fills it."""
    return []


def once(purpose: Hashable, tree: PyTree, make: Callable[[], T]) -> T:
    """Returns `make()`, which must depend only on the code and the shapes in `tree`.

    The value is kept to the end of the public call, and beyond it if all that code is ours.
    """
    leaves, structure = jax.tree.flatten(tree)
    modes = float_type(None), jax.threefry_partitionable.value, FORMER_NORMALS.value
    key: PyTree = (purpose, structure, *map(kind_of, leaves), *modes)
    cache = _call_cache()
    if key not in cache:
        cache[key] = process_cache(key) if all_ours(structure) else []
    if not cache[key]:
        cache[key].append(make())
    return typing.cast(T, cache[key][0])


def retracing() -> contextlib.AbstractContextManager[object]:
    """Returns a context in which JAX reuses nothing that it traced in an earlier public call.

    It is for a user's code inside a `Trace`. JAX would keep the trace of a loop's body or of a
    jitted helper, and so miss a change of the globals that they read.
    """
    if not _SCOPE.get().tracing:
        return contextlib.nullcontext()
    epoch: contextlib.AbstractContextManager[object]
    epoch = _EPOCH(_call_cache().setdefault(retracing, [next(_EPOCHS)])[0])
    return epoch


class Trace:
    """The program of `function` at the shapes of `args`. Calling it runs no code but JAX's.

    Attributes:
        out: The shapes of the result.
        key: Equal for two traces if they compute the same, constants included.
    """

    def __init__(self, function: Function, *args: PyTree) -> None:
        fresh = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)
        with _entering(_SCOPE.get()._replace(tracing=True)):
            program, out = fresh(*shapes(args))  # JAX would remember the trace of `function`
        # While anything holds JAX's conversion of a user's array, JAX reuses it in any precision.
        owned = [x.copy() if isinstance(x, np.ndarray) else x for x in program.consts]
        self.program = ClosedJaxpr(program.jaxpr, owned)
        self.out, self.key = shapes(out), _fingerprint(self.program)

    @property
    def intact(self) -> bool:
        """Whether its constants are unchanged. A user's jitted helper shares its own with it."""
        return _fingerprint(self.program) == self.key

    def __call__(self, *args: PyTree) -> PyTree:
        """Returns the program's result. The arguments need only have the right leaves."""
        leaves = jaxpr_as_fun(self.program)(*jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(self.out), leaves)


def jaxpr_and_consts(program: Jaxpr | ClosedJaxpr) -> tuple[Jaxpr, Sequence[PyTree]]:
    """Returns the program's jaxpr, and its constants if it has them."""
    return (program.jaxpr, program.consts) if isinstance(program, ClosedJaxpr) else (program, ())


def nested(program: Jaxpr | ClosedJaxpr) -> Iterator[Jaxpr | ClosedJaxpr]:
    """Yields the program, and then every program inside it, such as the body of a loop."""
    yield program
    for eqn in jaxpr_and_consts(program)[0].eqns:
        for inner in programs_in(eqn):
            yield from nested(inner)


def holds(wanted: Callable[[JaxprEqn], bool], program: Jaxpr | ClosedJaxpr) -> bool:
    """Whether an operation that is `wanted` is anywhere in the program."""
    return any(wanted(eqn) for each in nested(program) for eqn in jaxpr_and_consts(each)[0].eqns)


def calls_out(program: Jaxpr | ClosedJaxpr) -> bool:
    """Whether it runs code that it does not show. Printing for debugging changes no value."""
    return holds(lambda equation: equation.primitive.name in _FOREIGN, program)


def programs_in(eqn: JaxprEqn) -> Iterable[Jaxpr | ClosedJaxpr]:
    """Returns the programs that an equation holds, such as the branches of a `cond`."""
    program = expansion(eqn)
    return jaxprs_in_params(eqn.params) if program is None else [program]


def expansion(eqn: JaxprEqn) -> ClosedJaxpr | None:
    """Returns the program that one of JAX's high-level primitives stands for, or else None.

    Checkpointed functions and custom derivatives are such, under `jax_remat3` and its like.
    """
    if eqn.primitive.name != "call_hi_primitive":
        return None
    known = _call_cache().setdefault((expansion, id(eqn), float_type(None)), [])
    if not known:
        expand = functools.partial(member(eqn.primitive, "to_lojax"), **eqn.params)
        known += jax.make_jaxpr(expand)(*map(aval_of, eqn.invars)), eqn  # which keeps its id
    return typing.cast(ClosedJaxpr, known[0])


def _unchanged(value: PyTree) -> PyTree:
    return value


def interpret(
    apply: Callable[..., Sequence[T]],
    program: Jaxpr | ClosedJaxpr,
    inputs: Iterable[T],
    constant: Callable[[PyTree], T] = _unchanged,
) -> list[T]:
    """Returns the program's outputs when `apply(eqn, *operands)` gives those of each equation.

    The operands need not be arrays: `constant` makes one of each number that the program holds.
    """
    body = jaxpr_and_consts(program)[0]
    known = dict(zip(body.invars, inputs, strict=True))
    return interpret_part(apply, program, body.eqns, known, body.outvars, constant)


def interpret_part(
    apply: Callable[..., Sequence[T]],
    program: Jaxpr | ClosedJaxpr,
    eqns: Iterable[JaxprEqn],
    known: dict[Var, T],
    wanted: Iterable[Var | Literal],
    constant: Callable[[PyTree], T] = _unchanged,
) -> list[T]:
    """As `interpret`, but returns the `wanted` variables after only some of the equations."""
    body, constants = jaxpr_and_consts(program)
    # A bare jaxpr names its constants without holding them. They count as None.
    known = known | {v: constant(x) for v, x in itertools.zip_longest(body.constvars, constants)}

    def read(variable: Var | Literal) -> T:
        return constant(variable.val) if isinstance(variable, Literal) else known[variable]

    for eqn in eqns:
        known.update(zip(eqn.outvars, apply(eqn, *map(read, eqn.invars)), strict=True))
    return list(map(read, wanted))


def inputs_of(program: Jaxpr | ClosedJaxpr, outputs: Sequence[bool] | np.ndarray) -> np.ndarray:
    """Returns which inputs the flagged outputs depend on. Missing flags count as false."""
    body = jaxpr_and_consts(program)[0]
    wanted = [*map(bool, outputs), *[False] * (len(body.outvars) - len(outputs))]
    inputs = partial_eval.dce_jaxpr(body, wanted)[1]
    return np.array(inputs[len(inputs) - len(body.invars) :], bool)


def dependence(program: Jaxpr | ClosedJaxpr) -> np.ndarray:
    """Returns a matrix of whether each output (a row) depends on each input (a column)."""
    return np.array(
        [inputs_of(program, row) for row in np.eye(len(jaxpr_and_consts(program)[0].outvars))]
    )


def copies_in(program: Jaxpr | ClosedJaxpr) -> list[int | None]:
    """Returns, for each output, the number of the input that it is a copy of, or None."""

    def follow(eqn: JaxprEqn, *origins: int | None) -> Sequence[int | None]:
        if eqn.primitive.name in ("convert_element_type", "copy"):
            return origins
        if eqn.primitive.name == "jit":
            return interpret(follow, eqn.params["jaxpr"], origins, lambda _: None)
        return [None] * len(eqn.outvars)

    return interpret(
        follow, program, range(len(jaxpr_and_consts(program)[0].invars)), lambda _: None
    )


def _fingerprint(value: PyTree) -> Hashable:
    """Returns a key that is equal for two programs, or parameters, if they compute the same."""
    if isinstance(value, Jaxpr | ClosedJaxpr):
        return tuple(_operations(*jaxpr_and_consts(value)))
    if isinstance(value, jax.core.Tracer):
        raise TracedError
    if isinstance(value, np.ndarray | np.generic | Array):
        if is_key(value):
            with jax.ensure_compile_time_eval():
                value = jax.random.key_data(typing.cast(Array, value))
        array = np.asarray(value)
        return array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
    if isinstance(value, tuple | list):
        return tuple(map(_fingerprint, value))
    return value if isinstance(value, Hashable) else Identity(value)


def _number(value: PyTree) -> Hashable:
    return _fingerprint(value if isinstance(value, Array) else np.asarray(value))


def _operations(jaxpr: Jaxpr, constants: Sequence[PyTree]) -> Iterator[Hashable]:
    places: dict[Var, int] = {}

    def read(variable: Var | Literal) -> Hashable:
        if isinstance(variable, Literal):
            return variable.aval, _number(variable.val)
        return variable.aval, places.setdefault(variable, len(places))

    yield tuple(map(_number, constants)), *map(read, (*jaxpr.constvars, *jaxpr.invars))
    for eqn in jaxpr.eqns:
        stated = [pair for pair in eqn.params.items() if pair[0] not in _IGNORED]
        parameters = _fingerprint(expansion(eqn) or stated)
        yield eqn.primitive, parameters, *map(read, (*eqn.invars, *eqn.outvars))
    yield tuple(map(read, jaxpr.outvars))


def aval_of(variable: Var | Literal) -> jax.core.ShapedArray:
    return typing.cast(jax.core.ShapedArray, variable.aval)
