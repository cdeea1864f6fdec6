"""A call with a checkpoint: it uses the stored work that applies, and sets the rest aside."""

import contextlib
import dataclasses
import inspect
import logging

import numpy as np

from jbea.core.former_normals import FORMER_NORMALS
from jbea.engine.checkpoint import finished, journal, recognition
from jbea.engine.checkpoint.schema import Schema, corrected
from jbea.engine.checkpoint.store import RESULT, Part, Save, Store, UnsavedError
from jbea.engine.deadline import Interrupted
from jbea.results import Function, InputError, Result, Status, result
from jbea.results.result import UNSAVED

_LOG = logging.getLogger("jbea")
_NORMALS = "the normals"  # the label of a note
_LISTED = 4  # settings that a refusal names


@result
class Incomplete(Result):
    """An interrupted analysis that had no number yet.

    Attributes:
        awaited: The class of the result that was asked for. Its fields are None here.
    """

    question = "incomplete"

    awaited: object = dataclasses.field(default=None, metadata=UNSAVED)

    def __getattr__(self, name: str) -> None:
        awaited = vars(self).get("awaited")
        fields = dataclasses.fields(awaited) if dataclasses.is_dataclass(awaited) else ()
        derived = isinstance(inspect.getattr_static(awaited, name, None), property)
        if not (derived or name in (each.name for each in fields)):
            raise AttributeError(f"an incomplete result has no {name!r}")


def incomplete(stop: Interrupted, schema: Schema, call: inspect.BoundArguments) -> Incomplete:
    return Incomplete(
        status=Status.INCOMPLETE,
        message=stop.message,
        settings=schema.settings(call),
        awaited=schema.signature.return_annotation,
    )


class _OtherNumbersError(journal.InapplicableError):
    """The arguments hold other numbers, so not even a finished result applies."""


def resume(
    function: Function, schema: Schema, call: inspect.BoundArguments, folder: object
) -> Result:
    store = Store(folder)
    with store.folder.held():
        if saved := store.load():
            saved = recognition.migrated(saved)
            call = _matched(schema, call, saved, store)
        try:
            return _Call(function, schema, call, store).resumed(saved)
        except recognition.OtherComputationError as error:
            raise InputError(
                f"the checkpoint belongs to another computation: {error}. Use a new folder"
            ) from None


def _matched(
    schema: Schema, call: inspect.BoundArguments, saved: Save, store: Store
) -> inspect.BoundArguments:
    """The call, with the stored value of each argument that it leaves out. Others must agree."""
    if saved.settings.get("question") == schema.question:
        call = schema.completed(call, saved.settings)
    names_count = not recognition.made_by_these_versions(saved)
    if differences := schema.differences(call, saved.settings, names=names_count):
        if len(differences) > _LISTED:
            differences[_LISTED:] = ["and more"]
        raise InputError(
            f"the checkpoint in {store.folder.path} has other settings: {'; '.join(differences)}"
        )
    return call


@dataclasses.dataclass
class _Call:
    function: Function
    schema: Schema
    call: inspect.BoundArguments
    store: Store

    def resumed(self, saved: Save | None) -> Result:
        if saved is None:
            return self._attempt(Save({}, [], []))
        if cause := corrected(self.call, saved) or _unknown_data(saved):
            return self._again(saved, cause, [])
        try:
            return self._attempt(saved)
        except _OtherNumbersError as error:
            return self._again(saved, str(error), [])
        except journal.InapplicableError as error:
            if found := finished.restored(self.schema, self.call, saved):
                made = f"jbea {found.versions['jbea']}"
                return _noting(found, f"This is the result that {made} stored in the checkpoint.")
            return self._again(saved, str(error), error.valid)

    def _again(self, saved: Save, cause: str, valid: list[Part]) -> Result:
        """Sets the saves aside, and computes all but the `valid` beginning anew."""
        kept = f"Its saves are kept in it, in {self.store.folder.set_aside().name}"
        kept += f", with the earlier {RESULT}." if saved.result else "."
        if any(map(journal.is_work, valid)):
            with contextlib.suppress(journal.InapplicableError):
                normals = [part for part in saved.finished if _NORMALS in part.label]
                found = self._attempt(Save({}, [*valid, *normals], []))
                note = f"Only the beginning of the checkpoint applies ({cause})"
                return _noting(found, f"{note}, so this went on from there. {kept}")
        found = self._attempt(Save({}, [], []))
        note = f"The checkpoint no longer applies ({cause})"
        return _noting(found, f"{note}, so this began again. {kept}")

    def _attempt(self, save: Save) -> Result:
        settings = self.schema.settings(self.call)
        with (
            journal.keeping(self.store, save._replace(settings=settings)) as kept,
            FORMER_NORMALS(_has_former_normals(save)),
        ):
            self._compare_arguments()
            try:
                found: Result = self.function(*self.call.args, **self.call.kwargs)
            except Interrupted as stop:
                found = incomplete(stop, self.schema, self.call)
            try:
                kept.close(finished.stored(found, self.schema.arguments(self.call)))
            except UnsavedError as error:
                _LOG.warning("jbea %s", error)  # with the path, which a result must not hold
                return _noting(found, "The result stands, but jbea cannot write a checkpoint.")
        if kept.repeated:
            note = f"{kept.repeated:,} steps were taken again"
            found = _noting(found, f"{note}, since the checkpoint did not hold their states.")
        if found.status in (Status.INCOMPLETE, Status.FAILED) or kept.suspensions:
            return _noting(found, "Repeat the call, with the same checkpoint, to go on.")
        return found

    def _compare_arguments(self) -> None:
        try:
            for name, value in self.schema.arguments(self.call).items():
                recognition.require_same_arrays(value, name)
        except journal.InapplicableError as error:
            raise _OtherNumbersError(str(error)) from None


def _has_former_normals(save: Save) -> bool:
    """Work that was stored without a note on its normals is from a release that drew otherwise."""
    unnoted = {"former": np.array(any(map(journal.is_work, save.finished)))}
    return bool(journal.noted(_NORMALS, lambda: unnoted)["former"])


def _unknown_data(saved: Save) -> str:
    """The settings hold every number of the arguments, but for the rows of a model."""
    modelled = any(name.endswith(".rows") for name in saved.settings)
    if modelled and recognition.versions_of(saved) is None:
        return "an earlier release stored nothing to tell the model's data by"
    return ""


def _noting(found: Result, note: str) -> Result:
    return dataclasses.replace(found, message=f"{found.message} {note}".strip())
