"""Two mistakes in a user's function that JAX lets pass, and that give wrong numbers in silence.

JAX clamps an index past the end of an array, and it freezes a NumPy random number at its first
draw. Both show in the traced program.
"""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal, jaxprs_in_params

from jbea.engine.pytree import as_pytree, is_key
from jbea.results.errors import InputError


class PastTheEndError(InputError):
    """A user's function reads an entry that its array has not."""


def audit(label: str, method: str, owner: Any, *args: Any) -> None:
    """Checks `owner.method(*args)`, once for each owner and shape of the arguments."""
    leaves, structure = jax.tree.flatten((as_pytree(owner), args))
    kinds = tuple((jnp.shape(x), x.dtype if is_key(x) else jnp.result_type(x)) for x in leaves)
    _audit(label, method, structure, kinds)


@functools.lru_cache(maxsize=256)
def _audit(label: str, method: str, structure: Any, kinds: tuple[Any, ...]) -> None:
    def traced() -> Any:
        def call(*leaves: Any) -> Any:  # a new function, or JAX would remember its program
            owner, args = jax.tree.unflatten(structure, leaves)
            return getattr(owner, method)(*args)

        return jax.make_jaxpr(call)(*(jax.ShapeDtypeStruct(*kind) for kind in kinds))

    first, second = traced(), traced()
    for index, size in _reads(first):
        if ((index < 0) | (index >= size)).any():
            worst = index.max() if index.max() >= size else index.min() - size
            raise PastTheEndError(
                f"{label} reads index {worst} of an array of {size}: is the dimension, or the "
                "start, too small?"
            )
    if list(_contents(first)) != list(_contents(second)):
        raise InputError(
            f"{label} changes from call to call, and JAX would freeze the first: draw random "
            "numbers with jax.random from a key, not with NumPy (for an objective, see es.noisy)"
        )


def _constants(program: Any) -> dict[Any, np.ndarray]:
    pairs = zip(_body(program).constvars, getattr(program, "consts", ()), strict=False)
    return {
        variable: np.asarray(value)
        for variable, value in pairs
        if not isinstance(value, jax.core.Tracer) and not is_key(value)
    }


def _body(program: Any) -> Any:
    return getattr(program, "jaxpr", program)


def _contents(program: Any) -> Iterator[Any]:
    """The operations and the numbers in a program."""
    yield from (hash(value.tobytes()) for value in _constants(program).values())
    body = _body(program)
    for variable in (*body.outvars, *(v for eqn in body.eqns for v in eqn.invars)):
        if isinstance(variable, Literal) and not is_key(variable.val):
            yield np.asarray(variable.val).tobytes()
    for eqn in body.eqns:
        yield eqn.primitive.name, eqn.params.get("start_indices")
        for inner in jaxprs_in_params(eqn.params):
            yield from _contents(inner)


def _spread(x: np.ndarray, shape: Any, broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    added = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(x, tuple(added)), shape)


_INDEXING: dict[str, Any] = {  # what JAX does to an index on its way to a read
    "lt": lambda a, b, **_: a < b,
    "add": lambda a, b, **_: a + b,
    "select_n": lambda which, *cases, **_: np.choose(which, cases),
    "convert_element_type": lambda a, **_: a,
    "broadcast_in_dim": _spread,
}


def _reads(program: Any) -> Iterator[tuple[np.ndarray, int]]:
    """The indices that are known beforehand, each with the length of its axis."""
    known = _constants(program)
    for eqn in _body(program).eqns:
        name, params = eqn.primitive.name, eqn.params
        values = [v.val if isinstance(v, Literal) else known.get(v) for v in eqn.invars]
        if name in _INDEXING and all(
            x is not None and np.asarray(x).dtype.kind in "biu" for x in values
        ):
            known[eqn.outvars[0]] = _INDEXING[name](*map(np.asarray, values), **params)
        indices: Any = ()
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
                yield np.asarray(index), eqn.invars[0].aval.shape[axis]
        for inner in jaxprs_in_params(params):
            yield from _reads(inner)
