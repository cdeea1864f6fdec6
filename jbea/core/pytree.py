"""Frozen dataclasses as pytrees: constants are leaves, sizes and callables are static."""

import dataclasses
from typing import TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jbea.results import Function, Named, PyTree

T = TypeVar("T")
Scalar = float | Array


def static(**options: PyTree) -> PyTree:
    """Marks a field of a `pytree` class as static: another value compiles again."""
    return dataclasses.field(metadata={"static": True}, **options)


def stored(name: str) -> PyTree:
    """Gives a field of a `pytree` class the name that it has in results and checkpoints."""
    return dataclasses.field(metadata={"stored": name})


@dataclass_transform(frozen_default=True, field_specifiers=(static, stored, dataclasses.field))
def pytree(cls: type[T]) -> type[T]:
    """Makes a class a frozen dataclass whose fields are leaves unless marked `static`."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))


@pytree
class Bound:
    """A function with its first argument filled in, as a pytree."""

    function: Function = static()
    first: PyTree

    def __call__(self, *args: PyTree) -> PyTree:
        return self.function(self.first, *args)


def is_key(value: object) -> bool:
    typed = isinstance(value, jax.Array | jax.ShapeDtypeStruct)
    return typed and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)  # type: ignore[attr-defined]


def is_float(value: PyTree) -> bool:
    return not is_key(value) and jnp.issubdtype(jnp.result_type(value), jnp.floating)


def is_array(value: object) -> bool:
    """Whether `value` is a leaf that changes no program: a float or an array."""
    return isinstance(value, float | np.ndarray | np.floating | jax.Array)


def kind_of(x: PyTree) -> tuple[tuple[int, ...], DTypeLike]:
    """Returns the shape and the type of a leaf."""
    typed = isinstance(x, jax.Array | jax.ShapeDtypeStruct)
    return (x.shape, x.dtype) if typed else (np.shape(x), jnp.result_type(x))


def shapes(tree: PyTree) -> PyTree:
    """Returns the tree with each leaf replaced by its shape and type."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(*kind_of(x)), tree)


def like(tree: PyTree, model: PyTree) -> PyTree:
    """Returns `tree` with the dtypes of `model`."""
    return jax.tree.map(
        lambda x, m: x if is_key(x) else jnp.asarray(x).astype(m.dtype), tree, model
    )


def as_floats(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(float), tree)


def select(flag: ArrayLike, chosen: PyTree, other: PyTree) -> PyTree:
    """Returns the tree `chosen` if the scalar `flag` is true, and else `other`."""
    return jax.tree.map(lambda a, b: jnp.where(flag, a, b), chosen, other)


def replace(state: PyTree, **changes: PyTree) -> PyTree:
    """Returns a NamedTuple or a dataclass with some fields changed."""
    if isinstance(state, Named):
        return state._replace(**changes)
    return dataclasses.replace(state, **changes)
