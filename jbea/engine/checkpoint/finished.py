"""The result of a finished call, stored whole, so that a later release need not replay the call."""

import dataclasses
import inspect
import json
from collections.abc import Iterator

import jax
import numpy as np

from jbea.core.adapters.probing import all_ours, as_pytree, fields_of
from jbea.engine.checkpoint.schema import Schema
from jbea.engine.checkpoint.store import REVISION, Save, StoredResult
from jbea.results import Arrays, Document, Named, PyTree, Result, Status
from jbea.results.revival import revived

Place = list[str | int]  # a field, and the keys and indices below it


def stored(found: Result, arguments: Document) -> StoredResult | None:
    """None for a call that has not finished. Arrays are kept only if `restored` could use them."""
    if found.status in (Status.INCOMPLETE, Status.FAILED):
        return None
    arrays: Arrays = {}
    for field in dataclasses.fields(found):
        value = fields_of(found)[field.name]
        if field.name in _unsaved(type(found)) and isinstance(value, int):
            value = np.array(value)
        if isinstance(value, Named) and field.type is not PyTree:  # whose type tells what to revive
            value = value._asdict()
        arrays |= {json.dumps(place): x for place, x in _arrays_in(value, [field.name])}
    fields = {json.loads(place)[0] for place in arrays} | arguments.keys()
    usable = _built_in(arguments) and fields >= _unsaved(type(found))
    return StoredResult(found.to_dict(), arrays if usable else {})


def restored(schema: Schema, call: inspect.BoundArguments, saved: Save) -> Result | None:
    """The stored result, if it is known to answer this call and has every field.

    The settings and the numbers in the arguments have been compared. That settles it only if no
    argument holds a user's code, which may read anything.
    """
    arguments, kind = schema.arguments(call), schema.signature.return_annotation
    if saved.result is None or saved.revision != REVISION or not _built_in(arguments):
        return None
    if kind is inspect.Signature.empty or saved.result.document["question"] != kind.question:
        return None
    unsaved = _unsaved(kind)
    document = saved.result.document | {n: arguments[n] for n in unsaved if n in arguments}
    for place, array in saved.result.arrays.items():
        *path, last = json.loads(place)
        owner: PyTree = document
        for step in path:
            owner = owner.setdefault(step, {}) if isinstance(owner, dict) else owner[step]
        owner[last] = array
    return revived(kind, document) if document.keys() >= unsaved else None


def _built_in(arguments: Document) -> bool:
    return all_ours(jax.tree.structure(as_pytree(arguments)))


def _unsaved(kind: type[Result]) -> set[str]:
    return {each.name for each in dataclasses.fields(kind) if not each.metadata.get("saved", True)}


def _arrays_in(value: PyTree, place: Place) -> Iterator[tuple[Place, np.ndarray]]:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield place, value
    elif type(value) is dict:
        for name, entry in value.items():
            yield from _arrays_in(entry, [*place, str(name)])
    elif type(value) is list:
        for index, entry in enumerate(value):
            yield from _arrays_in(entry, [*place, index])
