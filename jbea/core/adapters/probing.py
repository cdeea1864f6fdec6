"""Reading members off objects whose type says nothing. The only module that looks up a name."""

import copy
import dataclasses
import inspect
import types
import typing
from types import FunctionType
from typing import Self, TypeVar

import jax
import numpy as np
from jax.tree_util import PyTreeDef

from jbea.core.pytree import is_array, is_float
from jbea.results import AnyArray, Function, Named, PyTree

T = TypeVar("T")
Route = tuple[str, ...]  # of fields, from an object down to a constant


class Leaf(str):
    """The last step of a route: the keys to a leaf of any pytree, with dots between them."""

    @classmethod
    def at(cls, keys: PyTree) -> Self:
        return cls(jax.tree_util.keystr(keys, simple=True, separator="."))


def member(owner: object, name: str, default: PyTree = None) -> PyTree:
    """Returns the attribute of that name, or `default`."""
    return getattr(unwrapped(owner), name, default)


def method(owner: object, name: str) -> Function | None:
    """Returns the method of that name, or None. A field that cannot be called is no method."""
    found: Function | None = member(owner, name)
    return found if callable(found) else None


def flag(owner: object, name: str, default: bool = False) -> bool:
    """Returns a member that is a bool or a whole number as a bool, and else `default`."""
    found = member(owner, name)
    whole = isinstance(found, int | AnyArray) and not np.ndim(found) and not is_float(found)
    return bool(found) if whole else default


def takes(function: Function | None, arguments: int) -> bool:
    """Whether there is a function, and it can be called with so many arguments."""
    try:
        return bool(function and inspect.signature(function).bind(*range(arguments)))
    except TypeError:
        return False


def field_of(state: PyTree, name: str, default: PyTree = None) -> PyTree:
    """Returns the entry or the attribute of that name, or `default`."""
    return state.get(name, default) if isinstance(state, dict) else member(state, name, default)


def fields_of(owner: PyTree) -> dict[str, PyTree]:
    """Returns the entries of a dict, a NamedTuple or a dataclass. Anything else has none."""
    if dataclasses.is_dataclass(owner) and not isinstance(owner, type):
        return {field.name: member(owner, field.name) for field in dataclasses.fields(owner)}
    return owner._asdict() if isinstance(owner, Named) else owner if isinstance(owner, dict) else {}


def changed(owner: T, path: Route, value: PyTree) -> T:
    """Returns a copy with another value at the end of `path`. No default is derived again."""
    found: PyTree
    if isinstance(owner, Foreign):
        found = Foreign(changed(owner.wrapped, path, value), owner.changes | {path: value})
    elif isinstance(path[0], Leaf):
        found = jax.tree.map_with_path(lambda at, x: value if Leaf.at(at) == path[0] else x, owner)
    elif isinstance(owner, dict):  # of scales, where a path ends
        (name,) = path
        found = owner | {name: value}
    else:
        value = changed(getattr(owner, path[0]), path[1:], value) if path[1:] else value
        if isinstance(owner, Named):
            found = owner._replace(**{path[0]: value})
        else:
            found = copy.copy(owner)
            object.__setattr__(found, path[0], value)
    return typing.cast(T, found)


class Identity:
    """Holds a leaf that is no array. Two are equal for the same object, number or text."""

    def __init__(self, value: object) -> None:
        self.value = value
        by_value = isinstance(value, int | str | types.MethodType)
        self._key = type(value), value if by_value else id(value)

    def __hash__(self) -> int:
        return hash(self._key[0])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self._key == other._key


StaticPart = tuple[PyTreeDef, tuple[Identity | None, ...]]


@jax.tree_util.register_pytree_node_class
class Foreign:
    """A user's object as a pytree: its floats and arrays are leaves, and all else is static.

    So a function, a plain class and a NamedTuple with an integer size all pass through `jit`.
    The object is read anew at each flattening. `changes` are leaves too, whatever holds them.
    """

    def __init__(self, wrapped: PyTree, changes: dict[Route, PyTree] | None = None) -> None:
        self._live, self.changes = wrapped, changes or {}
        self._flat: tuple[list[PyTree], StaticPart] | None = None

    def tree_flatten(self) -> tuple[tuple[list[PyTree], dict[Route, PyTree]], StaticPart]:
        if self._flat:
            return (self._flat[0], self.changes), self._flat[1]
        leaves, structure = jax.tree.flatten(self._live)
        held = tuple(None if is_array(leaf) else Identity(leaf) for leaf in leaves)
        return (list(filter(is_array, leaves)), self.changes), (structure, held)

    @classmethod
    def tree_unflatten(cls, fixed: StaticPart, children: PyTree) -> Self:
        new = cls(None, children[1])
        new._flat = children[0], fixed
        return new

    @property
    def wrapped(self) -> PyTree:
        if self._flat is None:
            return self._live
        arrays, (structure, held) = iter(self._flat[0]), self._flat[1]
        found = jax.tree.unflatten(structure, [x.value if x else next(arrays) for x in held])
        for path, value in self.changes.items():
            found = changed(found, path, value)
        return found

    def __call__(self, *args: PyTree, **options: PyTree) -> PyTree:
        return self.wrapped(*args, **options)

    def __getattr__(self, name: str) -> PyTree:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.wrapped, name)


def as_pytree(value: object) -> PyTree:
    """Returns `value` itself if `jit` can take it as an argument, and else its `Foreign` form."""
    return value if all(map(is_array, jax.tree.leaves(value))) else Foreign(value)


def unwrapped(value: object) -> PyTree:
    return value.wrapped if isinstance(value, Foreign) else value


def is_ours(value: object) -> bool:
    """Whether jbea wrote a function, or an object's class. A user's subclass is not ours."""
    if isinstance(value, FunctionType):  # a closure may hold anybody's code
        return not value.__closure__ and value.__globals__.get("__name__", "").startswith("jbea.")
    return type(value).__module__.startswith("jbea.")


def all_ours(structure: PyTreeDef) -> bool:
    """Whether a pytree holds no code but ours, so that its structure decides its trace."""
    node: tuple[type, PyTree] = structure.node_data() or (tuple, None)
    kind, fixed = node
    if kind is Foreign:
        held = [leaf.value for leaf in fixed[1] if leaf and not isinstance(leaf.value, int | str)]
        if not (all_ours(fixed[0]) and all(map(is_ours, held))):
            return False
    known = kind in (tuple, list, dict, type(None)) or kind.__module__.startswith("jbea.")
    return known and all(map(all_ours, structure.children()))
