"""Two mistakes in a user's function that JAX lets pass, and that give wrong numbers in silence.

JAX clamps an index past the end of an array, and it freezes a NumPy random number at its first
draw. Both show in the traced program.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Var, jaxprs_in_params
from jax.typing import ArrayLike

from jbea.core.adapters.probing import all_ours
from jbea.core.pytree import is_key, shapes
from jbea.core.tracing import aval_of, once, opened
from jbea.results import Function, InputError, PyTree


class PastTheEndError(InputError):
    """A user's function reads an entry that its array has not."""


def audit(label: str, function: Function, *args: PyTree) -> None:
    """Checks `function(*args)`, if the arguments hold a user's code."""

    def check() -> None:
        def program() -> ClosedJaxpr:  # of a new function, or JAX would remember it
            return jax.make_jaxpr(lambda *args: function(*args))(*shapes(args))

        first = program()
        for index, size in _reads(first):
            if ((index < 0) | (index >= size)).any():
                worst = index.max() if index.max() >= size else index.min() - size
                raise PastTheEndError(
                    f"{label} reads index {worst} of an array of {size}: is the dimension, or the "
                    "start, too small?"
                )
        if list(_contents(first)) != list(_contents(program())):
            raise InputError(
                f"{label} changes from call to call, and JAX would freeze the first: draw random "
                "numbers with jax.random from a key, not with NumPy (for noise, see es.noisy)"
            )

    if not all_ours(jax.tree.structure(args)):
        once(label, args, check)


def _contents(program: Jaxpr | ClosedJaxpr) -> Iterator[Hashable]:
    """The operations and the numbers in a program."""
    yield from (hash(value.tobytes()) for value in _constants(program).values())
    body = opened(program)[0]
    for variable in (*body.outvars, *(v for eqn in body.eqns for v in eqn.invars)):
        if isinstance(variable, Literal) and not is_key(variable.val):
            yield np.asarray(variable.val).tobytes()
    for eqn in body.eqns:
        yield eqn.primitive.name, eqn.params.get("start_indices")
        for inner in jaxprs_in_params(eqn.params):
            yield from _contents(inner)


def _constants(program: Jaxpr | ClosedJaxpr) -> dict[Var, np.ndarray]:
    body, constants = opened(program)
    pairs = zip(body.constvars, constants, strict=False)
    return {
        variable: np.asarray(value)
        for variable, value in pairs
        if not isinstance(value, jax.core.Tracer) and not is_key(value)
    }


def _spread(
    x: np.ndarray, shape: tuple[int], broadcast_dimensions: tuple[int], **_: object
) -> np.ndarray:
    added = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(x, tuple(added)), shape)


_INDEXING: dict[
    str, Callable[..., np.ndarray]
] = {  # what JAX does to an index on its way to a read
    "lt": lambda a, b, **_: a < b,
    "add": lambda a, b, **_: a + b,
    "select_n": lambda which, *cases, **_: np.choose(which, cases),
    "convert_element_type": lambda a, **_: a,
    "broadcast_in_dim": _spread,
}


def _reads(program: Jaxpr | ClosedJaxpr) -> Iterator[tuple[np.ndarray, int]]:
    """The indices that are known beforehand, each with the length of its axis."""
    known = _constants(program)
    for eqn in opened(program)[0].eqns:
        name, params = eqn.primitive.name, eqn.params
        values = [v.val if isinstance(v, Literal) else known.get(v) for v in eqn.invars]
        if name in _INDEXING and all(
            x is not None and np.asarray(x).dtype.kind in "biu" for x in values
        ):
            known[eqn.outvars[0]] = _INDEXING[name](*map(np.asarray, values), **params)
        indices: Iterable[tuple[int, ArrayLike | None]] = ()
        if name == "dynamic_slice":
            indices = enumerate(values[1:])
        elif (
            name == "gather"
            and values[1] is not None
            and params["mode"].name == "PROMISE_IN_BOUNDS"
        ):
            axes = params["dimension_numbers"].start_index_map
            indices = zip(axes, np.moveaxis(np.asarray(values[1]), -1, 0), strict=True)
        for axis, index in indices:
            if index is not None and params["slice_sizes"][axis] == 1:
                yield np.asarray(index), aval_of(eqn.invars[0]).shape[axis]
        for inner in jaxprs_in_params(params):
            yield from _reads(inner)
