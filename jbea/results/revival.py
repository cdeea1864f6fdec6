"""From a document back to the typed result that it was made of: the inverse of `plain`."""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from jbea.results.aliases import Document, Json, Named, PyTree
from jbea.results.errors import look_up
from jbea.results.estimate import Estimate
from jbea.results.result import Result
from jbea.results.status import Status

R = TypeVar("R")

Hint = PyTree  # a class, or an annotation such as `list[Estimate | None]`


def revived(kind: type[R], document: Document) -> R:
    """An instance of the dataclass or NamedTuple `kind`, built as its type hints direct.

    - Entries that name no field, such as `format`, are ignored.
    - An absent field takes its default, or None if it is marked `UNSAVED`.
    - None becomes NaN where the hint is `float` or an array, since JSON has no such number.
    - For `Result` itself, the class is the imported subclass that has the document's `question`.
    - In a field of no fixed type, estimates are revived and all else stays plain data.
    - What is not plain data, such as a NumPy array, passes through unchanged.
    """
    if kind is Result:
        kind = look_up("question", document["question"], _classes_by_question())
    hints = _hints(typing.cast(Hint, kind))
    given = {name: _as(hint, document[name]) for name, hint in hints.items() if name in document}
    return kind(**(dict.fromkeys(_unsaved(kind)) | given))


def is_estimate(value: Json) -> bool:
    """Whether this is the document of an `Estimate`."""
    return isinstance(value, dict) and value.keys() == {"value", "stderr", "interval"}


def with_estimates(value: Json) -> PyTree:
    """Plain data, with an `Estimate` in the place of each document of one."""
    if is_estimate(value):
        low, high = map(_numbers, value["interval"])
        return Estimate(_numbers(value["value"]), _numbers(value["stderr"]), (low, high))
    if isinstance(value, dict):
        return {name: with_estimates(entry) for name, entry in value.items()}
    return [with_estimates(entry) for entry in value] if isinstance(value, list) else value


def _numbers(value: Json) -> PyTree:
    """A part of an estimate: a float, or an array of them."""
    if value is None:
        return math.nan
    if isinstance(value, list):
        return np.array(value, float)
    return float(value) if isinstance(value, int | str) else value


def _as(hint: Hint, value: Json) -> PyTree:
    """`value` in the type that `hint` names."""
    kind, inner = _class_of(hint), typing.get_args(hint)
    if kind in (typing.Union, types.UnionType):
        if value is None and types.NoneType in inner:
            return None
        return _as(next((option for option in inner if _fits(option, value)), PyTree), value)
    if not _fits(hint, value):
        return with_estimates(value)
    if kind is float:
        return math.nan
    if kind is Status:
        return Status(value)
    if kind is Estimate:
        return with_estimates(value)
    if _has_fields(kind):
        return revived(kind, value)
    if kind is np.ndarray:
        array = np.array(value)
        return array.astype(float) if array.dtype == object else array
    if isinstance(value, dict):
        of_keys, of_entries = inner or (str, PyTree)
        return {float(n) if of_keys is float else n: _as(of_entries, x) for n, x in value.items()}
    if kind is tuple and inner and inner[-1] is not Ellipsis:
        return tuple(_as(each, entry) for each, entry in zip(inner, value, strict=True))
    entries = [_as(inner[0] if inner else PyTree, entry) for entry in value]
    return tuple(entries) if kind is tuple else entries


def _fits(hint: Hint, value: Json) -> bool:
    """Whether `value` is what `plain` makes of that type, and so has to be converted."""
    kind = _class_of(hint)
    if kind is float:
        return value is None
    if kind is Status:
        return isinstance(value, str)
    if kind is Estimate:
        return is_estimate(value)
    if kind is np.ndarray:  # one with no axis is saved as a number
        return value is None or type(value) in (list, float, int, bool)
    if kind in (list, tuple, Sequence):
        return isinstance(value, list)
    return isinstance(value, dict) and (kind in (dict, Mapping) or _has_fields(kind))


def _class_of(hint: Hint) -> Hint:
    """Such as `list`, for `list[float]`."""
    return typing.get_origin(hint) or hint


def _has_fields(kind: Hint) -> bool:
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or issubclass(kind, Named))


@functools.cache
def _hints(kind: Hint) -> dict[str, Hint]:
    """The type of each argument that makes an instance."""
    hints = typing.get_type_hints(kind)
    if dataclasses.is_dataclass(kind):
        return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}
    return hints


def _unsaved(kind: Hint) -> list[str]:
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return [field.name for field in fields if not field.metadata.get("saved", True)]


def _classes_by_question() -> dict[str, Hint]:
    """A class that only inherits its `question` does not answer to it."""
    classes: list[type[Result]] = [Result]
    for each in classes:
        classes.extend(each.__subclasses__())
    return {each.question: each for each in classes if "question" in vars(each)}
