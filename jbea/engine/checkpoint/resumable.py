"""The argument `checkpoint`, for any function that is written in terms of ensembles."""

import contextlib
import dataclasses
import functools
import inspect
import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from jbea.core.tracing import public
from jbea.engine.checkpoint import journal, recognition
from jbea.engine.checkpoint.schema import Schema, corrected
from jbea.engine.checkpoint.store import Part, Save, Store, UnsavedError
from jbea.engine.progress import showing
from jbea.results import Function, InputError, Json, PyTree, Result, Status, result

P = ParamSpec("P")
R = TypeVar("R")

_LOG = logging.getLogger("jbea")


@result
class Incomplete(Result):
    """An interrupted analysis that had no number yet."""

    question = "incomplete"


def resumable(question: str, **before: Json) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Makes a public function act on its arguments `checkpoint` and `progress`; see `Schema`."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        schema = Schema(question, inspect.signature(function), before)

        @functools.wraps(function)
        def call(*args: P.args, **options: P.kwargs) -> PyTree:
            with showing(options.get("progress")):
                if (folder := options.get("checkpoint")) is None:
                    return function(*args, **options)
                bound, store = schema.signature.bind(*args, **options), Store(folder)
                with store.folder.held():
                    return _resume(function, schema, bound, store)

        return public(call)

    return decorate


def _resume(
    function: Function, schema: Schema, call: inspect.BoundArguments, store: Store
) -> PyTree:
    if saved := store.load():
        saved = recognition.migrated(saved)
        if saved.settings.get("question") == schema.question:
            call = schema.completed(call, saved.settings)
        names_count = not recognition.made_by_these_versions(saved)
        if differences := schema.differences(call, saved.settings, names=names_count):
            listed = "; ".join(differences[:4]) + "; and more" * (len(differences) > 4)
            raise InputError(f"the checkpoint in {store.folder.path} has other settings: {listed}")
    settings = schema.settings(call)

    def attempt(save: Save) -> PyTree:
        with journal.keeping(store, save._replace(settings=settings)) as kept:
            for name, value in schema.arguments(call).items():
                recognition.require_same_arrays(value, name)
            try:
                found = function(*call.args, **call.kwargs)
            except journal.Interrupted as stop:
                return Incomplete(status=Status.INCOMPLETE, message=stop.message, settings=settings)
            try:
                kept.close()
            except UnsavedError as error:
                _LOG.warning("jbea %s", error)  # with the path, which a result must not hold
                return _noting(found, "The result is complete, but jbea cannot write a checkpoint.")
        return found

    valid: list[Part] = []
    if not (cause := saved and (corrected(call, saved) or _unknown_data(saved))):
        try:
            return attempt(saved or Save({}, [], []))
        except journal.InapplicableError as other:
            cause, valid = str(other), other.valid
    kept, found = store.folder.set_aside(), None
    note = f"Only the beginning of the checkpoint applies ({cause}), so this went on from there."
    if any(map(journal.is_work, valid)):
        with contextlib.suppress(journal.InapplicableError):  # it lacks the states to go on from
            found = attempt(Save({}, valid, []))
    if found is None:
        note = f"The checkpoint no longer applies ({cause}), so this began again."
        found = attempt(Save({}, [], []))
    return _noting(found, f"{note} Its saves are kept in it, in {kept.name}.")


def _unknown_data(saved: Save) -> str:
    """The settings hold every number of the arguments, but for the rows of a model."""
    modelled = any(name.endswith(".rows") for name in saved.settings)
    if modelled and recognition.versions_of(saved) is None:
        return "an earlier release stored nothing to tell the model's data by"
    return ""


def _noting(found: Result, note: str) -> Result:
    return dataclasses.replace(found, message=f"{found.message} {note}".strip())
