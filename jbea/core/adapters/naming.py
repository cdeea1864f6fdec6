"""What messages call an object, and how settings describe it."""

import dataclasses
import inspect
from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from jbea.core.adapters.probing import fields_of, member, unwrapped
from jbea.core.pytree import is_key
from jbea.results import AnyArray, Document, Function, Json, PyTree

LISTED = 128  # settings list the entries of an array up to this size


class Described(ABC):
    """An object of ours that settings show as something else, such as what it wraps."""

    @property
    @abstractmethod
    def described(self) -> object: ...


def name_of(value: object) -> str:
    """Returns what messages and settings call a kernel, a strategy or a function."""
    for name in (member(value, "name"), member(value, "__name__")):
        if isinstance(name, str):
            return name
    return type(unwrapped(value)).__name__


def describe(value: PyTree, *, defaults: bool = True) -> Json:
    """Returns a kernel, a strategy or a function with its constants, as data for `settings`.

    Without `defaults`, the fields that are at their default are left out.
    """
    value, inner = unwrapped(value), partial(describe, defaults=defaults)
    if isinstance(value, Described):
        return inner(value.described)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {
            field.metadata.get("stored", field.name): inner(entry)
            for field, entry in zip(
                dataclasses.fields(value), fields_of(value).values(), strict=True
            )
            if defaults or describe(entry) != describe(field.default)
        }
        return fields | _named(value)
    if isinstance(value, dict):
        return {name: inner(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [inner(entry) for entry in value]
    if isinstance(value, AnyArray) and not (is_key(value) or isinstance(value, type)):
        listed = np.size(value) <= LISTED
        return np.asarray(value).tolist() if listed else f"array of shape {np.shape(value)}"
    return value if isinstance(value, str | int | float | None) else _named(value)


def _named(value: object) -> Document:
    """Returns the name, with a mark if it is a user's, whose `sphere` must not pass for ours."""
    built_in = str(member(value, "__module__")).startswith("jbea.")
    return {"name": name_of(value)} | ({} if built_in else {"built_in": False})


def exported(names: dict[str, object], package: str) -> dict[str, Function]:
    """Returns the functions among `names` that come from a module in `package`, in order."""
    functions = ((name, f) for name, f in names.items() if inspect.isfunction(f))
    return {name: f for name, f in functions if f.__module__.startswith(f"{package}.")}
