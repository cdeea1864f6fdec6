"""Traces: a function as the program that JAX sees, which is what compiled code is keyed on.

A user's function may read globals, attributes or arrays that change between calls, so it is traced
anew in each public call. What holds only our own code is traced once for each shape.
"""

import contextlib
import functools
import hashlib
import itertools
import typing
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

import jax
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Var, jaxpr_as_fun
from jax.interpreters import partial_eval

from jbea.core.adapters.probing import Identity, all_ours
from jbea.core.precision import TracedError, float_type, own_switches
from jbea.core.pytree import is_key, kind_of, shapes
from jbea.results import Function, PyTree
from jbea.results.memory import refusing_exhaustion

P = ParamSpec("P")
T = TypeVar("T")

# Parameters that do not bear on a program's values: traces are never differentiated.
_IGNORED = {"name", "jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees"}
_KEPT = 256  # traces and small programs, of which the least recently used are dropped

_CALL: ContextVar[dict[Hashable, list[PyTree]] | None] = ContextVar("call", default=None)
_TRACING = ContextVar("tracing", default=False)
_EPOCH = jax.make_user_context()  # a part of the key of JAX's own caches
_EPOCHS = itertools.count()


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a function that users call. Within one call, their code is taken not to change."""

    @functools.wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> T:
        token = _CALL.set({} if _CALL.get() is None else _CALL.get())
        try:
            with own_switches(), refusing_exhaustion():
                return function(*args, **options)
        finally:
            _CALL.reset(token)

    return call


@functools.lru_cache(maxsize=_KEPT)
def lasting(key: Hashable) -> list[PyTree]:
    """A cell that outlives the call. It is empty at first."""
    return []


def once(purpose: Hashable, tree: PyTree, make: Callable[[], T]) -> T:
    """What `make` gives, which depends only on the code and the shapes in `tree`."""
    leaves, structure = jax.tree.flatten(tree)
    modes = float_type(None), jax.threefry_partitionable.value
    key: PyTree = (purpose, structure, *map(kind_of, leaves), *modes)
    cells = {} if (present := _CALL.get()) is None else present
    if key not in cells:
        cells[key] = lasting(key) if all_ours(structure) else []
    if not cells[key]:
        cells[key].append(make())
    return typing.cast(T, cells[key][0])


def afresh() -> contextlib.AbstractContextManager[object]:
    """For a user's code in a trace: JAX may not reuse what it traced of it in an earlier call.

    It would, for the body of a loop or a jitted helper, and so miss a change of what they read.
    """
    if not _TRACING.get():
        return contextlib.nullcontext()
    cells = {} if (present := _CALL.get()) is None else present
    epoch: contextlib.AbstractContextManager[object]
    epoch = _EPOCH(cells.setdefault(afresh, [next(_EPOCHS)])[0])
    return epoch


class Trace:
    """`function` at the shapes of `args`. Calling it runs no code but JAX's.

    Attributes:
        out: The shapes of the result.
        key: Equal for two traces if they compute the same, constants included.
    """

    def __init__(self, function: Function, *args: PyTree) -> None:
        fresh = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)
        token = _TRACING.set(True)
        try:
            program, out = fresh(*shapes(args))  # JAX would remember the trace of `function`
        finally:
            _TRACING.reset(token)
        # While anything holds JAX's conversion of a user's array, JAX reuses it in any precision.
        owned = [x.copy() if isinstance(x, np.ndarray) else x for x in program.consts]
        self.program = ClosedJaxpr(program.jaxpr, owned)
        self.out, self.key = shapes(out), _fingerprint(self.program)

    @property
    def intact(self) -> bool:
        """Whether its constants are unchanged. Those of a user's jitted helper are shared."""
        return _fingerprint(self.program) == self.key

    def __call__(self, *args: PyTree) -> PyTree:
        """The arguments need only have the right leaves."""
        leaves = jaxpr_as_fun(self.program)(*jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(self.out), leaves)


def opened(program: Jaxpr | ClosedJaxpr) -> tuple[Jaxpr, Sequence[PyTree]]:
    """A program, and its constants if it has them."""
    return (program.jaxpr, program.consts) if isinstance(program, ClosedJaxpr) else (program, ())


def inputs_of(program: Jaxpr | ClosedJaxpr, outputs: Sequence[bool] | np.ndarray) -> np.ndarray:
    """Which inputs the flagged outputs depend on. Those past the last flag are not flagged."""
    body = opened(program)[0]
    wanted = [*map(bool, outputs), *[False] * (len(body.outvars) - len(outputs))]
    inputs = partial_eval.dce_jaxpr(body, wanted)[1]
    return np.array(inputs[len(inputs) - len(body.invars) :], bool)


def dependence(program: Jaxpr | ClosedJaxpr) -> np.ndarray:
    """Whether each output (a row) depends on each input."""
    return np.array([inputs_of(program, row) for row in np.eye(len(opened(program)[0].outvars))])


def copies_in(program: Jaxpr | ClosedJaxpr) -> list[int | None]:
    """For each output, the number of the input that it is, if it is one."""
    body = opened(program)[0]
    known: dict[Var | Literal, int | None] = {v: i for i, v in enumerate(body.invars)}

    def origin(variable: Var | Literal) -> int | None:
        return None if isinstance(variable, Literal) else known.get(variable)

    for eqn in body.eqns:
        if eqn.primitive.name in ("convert_element_type", "copy"):
            known[eqn.outvars[0]] = origin(eqn.invars[0])
        elif eqn.primitive.name == "jit":
            for out, index in zip(eqn.outvars, copies_in(eqn.params["jaxpr"]), strict=True):
                known[out] = None if index is None else origin(eqn.invars[index])
    return list(map(origin, body.outvars))


def _fingerprint(value: PyTree) -> Hashable:
    if isinstance(value, Jaxpr | ClosedJaxpr):
        return tuple(_operations(*opened(value)))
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
        parameters = _fingerprint([pair for pair in eqn.params.items() if pair[0] not in _IGNORED])
        yield eqn.primitive, parameters, *map(read, (*eqn.invars, *eqn.outvars))
    yield tuple(map(read, jaxpr.outvars))


def aval_of(variable: Var | Literal) -> jax.core.ShapedArray:
    return typing.cast(jax.core.ShapedArray, variable.aval)
