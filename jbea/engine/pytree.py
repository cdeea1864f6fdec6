"""Frozen dataclasses as pytrees: constants are leaves, sizes and callables are static."""

import dataclasses
import inspect
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

from jbea.engine.outer import outer_numbers

T = TypeVar("T")
Scalar = float | jax.Array
PyTree = Any

LISTED = 128  # settings list the entries of an array up to this size


def static(**options: Any) -> Any:
    """Marks a field of a `pytree` class as static: another value compiles again."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
def pytree(cls: type[T]) -> type[T]:
    """Makes a class a frozen dataclass whose fields are leaves unless marked `static`."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))


class _Identity:
    """An object that JAX knows nothing of, compared by what it is and holds right now."""

    def __init__(self, value: Any) -> None:
        self.value = value
        # A bound method is a new object at each look-up; its owner and its function are not.
        owner = value.__self__ if inspect.ismethod(value) else value
        self._held: tuple[Any, ...] = (owner, getattr(value, "__func__", None))
        if not (inspect.isroutine(owner) or inspect.isclass(owner) or hasattr(owner, "lower")):
            self._held += tuple(getattr(owner, "__dict__", {}).values())
        self._key = (
            value if isinstance(value, int | str) else (*map(id, self._held), outer_numbers(value))
        )

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self._key == other._key


@jax.tree_util.register_pytree_node_class
class Foreign:
    """A user's object as a pytree: its floats and arrays are leaves, and all else is static.

    So a function, a plain class and a NamedTuple with an integer size all pass through `jit`.
    """

    def __init__(self, wrapped: Any) -> None:
        leaves, self._structure = jax.tree.flatten(wrapped)
        self._static = tuple(None if _is_array(leaf) else _Identity(leaf) for leaf in leaves)
        self._leaves = [leaf for leaf in leaves if _is_array(leaf)]

    def tree_flatten(self) -> tuple[list[Any], Any]:
        return self._leaves, (self._structure, self._static)

    @classmethod
    def tree_unflatten(cls, fixed: Any, leaves: Any) -> "Foreign":
        new = object.__new__(cls)
        (new._structure, new._static), new._leaves = fixed, list(leaves)
        return new

    @property
    def wrapped(self) -> Any:
        arrays = iter(self._leaves)
        leaves = [next(arrays) if held is None else held.value for held in self._static]
        return jax.tree.unflatten(self._structure, leaves)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.wrapped(*args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.wrapped, name)


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, float | np.ndarray | np.floating | jax.Array)


def as_pytree(value: Any) -> Any:
    """`value` itself if `jit` can take it as an argument, and else its `Foreign` form."""
    return value if all(map(_is_array, jax.tree.leaves(value))) else Foreign(value)


def unwrapped(value: Any) -> Any:
    return value.wrapped if isinstance(value, Foreign) else value


def name_of(value: Any) -> str:
    """What messages and settings call a kernel, a strategy or a function."""
    value = unwrapped(value)
    for name in (getattr(value, "name", None), getattr(value, "__name__", None)):
        if isinstance(name, str):
            return name
    return type(value).__name__


def describe(value: Any) -> Any:
    """A kernel, a strategy or a function with its constants, as data for `settings`."""
    value = unwrapped(value)
    if hasattr(value, "described"):
        return describe(value.described)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {f.name: describe(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return fields | _named(value)
    if isinstance(value, dict):
        return {name: describe(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [describe(entry) for entry in value]
    if hasattr(value, "__array__") and not is_key(value):
        listed = np.size(value) <= LISTED
        return np.asarray(value).tolist() if listed else f"array of shape {np.shape(value)}"
    return value if isinstance(value, str | int | float | None) else _named(value)


def _named(value: Any) -> dict[str, Any]:
    """A user's `sphere` must not pass for ours when a result is reproduced."""
    return {"name": name_of(value)} | ({} if is_ours(value) else {"built_in": False})


def is_ours(value: Any) -> bool:
    return str(getattr(unwrapped(value), "__module__", "")).startswith("jbea.")


def is_key(value: Any) -> bool:
    return hasattr(value, "dtype") and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def is_float(value: Any) -> bool:
    return not is_key(value) and jnp.issubdtype(jnp.result_type(value), jnp.floating)


def replace(state: T, **changes: Any) -> T:
    """A NamedTuple or a dataclass with some fields changed."""
    if hasattr(state, "_replace"):
        return state._replace(**changes)
    return dataclasses.replace(state, **changes)  # type: ignore[type-var]


def select(flag: Any, chosen: T, other: T) -> T:
    """`chosen` if the scalar `flag` is true, else `other`."""
    return jax.tree.map(lambda a, b: jnp.where(flag, a, b), chosen, other)
