"""Two mistakes in a user's function that JAX lets pass, and that give wrong numbers in silence.

JAX clamps an index past the end of an array, and it freezes a NumPy random number at its first
draw. Both show in the traced program.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from jbea.core.adapters.probing import all_ours
from jbea.core.pytree import is_key, shapes
from jbea.core.tracing import aval_of, interpret, jaxpr_and_consts, nested, once
from jbea.results import Function, InputError, PyTree


class PastTheEndError(InputError):
    """A user's function reads an entry that its array has not."""


def audit(label: str, function: Function, *args: PyTree) -> None:
    """Refuses `function(*args)` if it makes either mistake. Our own code is not audited."""

    def check() -> None:
        def program() -> ClosedJaxpr:  # of a new function, or JAX would remember it
            return jax.make_jaxpr(lambda *args: function(*args))(*shapes(args))

        first = program()
        for index, size in chain.from_iterable(map(_known_indices, nested(first))):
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


def _concrete(value: PyTree) -> np.ndarray | None:
    """Returns a program's constant as an array, or None if it is unknown or is a key."""
    unknown = value is None or isinstance(value, jax.core.Tracer) or is_key(value)
    return None if unknown else np.asarray(value)


def _contents(program: Jaxpr | ClosedJaxpr) -> Iterator[Hashable]:
    """Yields the numbers and the operations of a program, and of those inside it."""
    for body, constants in map(jaxpr_and_consts, nested(program)):
        read = (*body.outvars, *(v for eqn in body.eqns for v in eqn.invars))
        literals = (variable.val for variable in read if isinstance(variable, Literal))
        for array in map(_concrete, (*constants, *literals)):
            if array is not None:
                yield hash(array.tobytes())
        for eqn in body.eqns:
            yield eqn.primitive.name, eqn.params.get("start_indices")


def _broadcast_in_dim(
    x: np.ndarray, shape: tuple[int], broadcast_dimensions: tuple[int], **_: object
) -> np.ndarray:
    added = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(x, tuple(added)), shape)


# What JAX does to an index on its way to a read.
_INDEXING: dict[str, Callable[..., np.ndarray]] = {
    "lt": lambda a, b, **_: a < b,
    "add": lambda a, b, **_: a + b,
    "select_n": lambda which, *cases, **_: np.choose(which, cases),
    "convert_element_type": lambda a, **_: a,
    "broadcast_in_dim": _broadcast_in_dim,
}


def _known_indices(program: Jaxpr | ClosedJaxpr) -> list[tuple[np.ndarray, int]]:
    """Returns the indices that do not depend on the inputs, each with the length of its axis."""
    found: list[tuple[np.ndarray, int]] = []

    def follow(eqn: JaxprEqn, *values: np.ndarray | None) -> list[np.ndarray | None]:
        found.extend(_indices_read(eqn, values))
        whole = all(x is not None and x.dtype.kind in "biu" for x in values)
        if whole and eqn.primitive.name in _INDEXING:
            return [np.asarray(_INDEXING[eqn.primitive.name](*values, **eqn.params))]
        return [None] * len(eqn.outvars)

    interpret(follow, program, [None] * len(jaxpr_and_consts(program)[0].invars), _concrete)
    return found


def _indices_read(
    eqn: JaxprEqn, values: tuple[np.ndarray | None, ...]
) -> Iterator[tuple[np.ndarray, int]]:
    """Yields the known indices at which the equation reads single entries, with their lengths."""
    name, params = eqn.primitive.name, eqn.params
    indices: Iterable[tuple[int, np.ndarray | None]] = ()
    if name == "dynamic_slice":
        indices = enumerate(values[1:])
    elif name == "gather" and values[1] is not None and params["mode"].name == "PROMISE_IN_BOUNDS":
        axes = params["dimension_numbers"].start_index_map
        indices = zip(axes, np.moveaxis(values[1], -1, 0), strict=True)
    for axis, index in indices:
        if index is not None and params["slice_sizes"][axis] == 1:
            yield np.asarray(index), aval_of(eqn.invars[0]).shape[axis]
