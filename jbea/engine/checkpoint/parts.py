"""A checkpoint of work whose parts are independent, so that each is kept by itself.

DIR/parts/NAME-DIGEST.npz holds the arrays of one part. NAME is a hash of what the part is called,
and DIGEST one of all that it computes. Only a damaged file is ever replaced.
DIR/parts/result-HASH.json holds the result of a finished call.
"""

import dataclasses
import hashlib
import io
import json
import logging
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np

from jbea.core.files import write_whole
from jbea.core.tracing import Trace, calls_out
from jbea.engine.checkpoint.python_code import code_digests
from jbea.engine.checkpoint.recognition import spelled
from jbea.engine.checkpoint.store import Folder
from jbea.results import Arrays, InputError, PyTree, Result, Status

R = TypeVar("R", bound=Result)

_FORMAT = 1  # of a part. It is in the digest, so a release that computes otherwise raises it
_LOG = logging.getLogger("jbea")


def hashed(content: Iterable[bytes]) -> str:
    """Returns a digest that is short enough for the name of a file or a note."""
    digest = hashlib.sha256()
    for each in content:
        digest.update(each + b" ")
    return digest.hexdigest()[:24]


class Parts:
    """Without a folder it keeps nothing. Any thread may save."""

    def __init__(self, folder: Folder | None) -> None:
        self._folder = folder and folder.path / "parts"
        self._counts = Counter[str]()
        if self._folder:
            try:
                self._folder.mkdir(exist_ok=True)
            except OSError as error:
                raise InputError(f"cannot make {self._folder}: {error.strerror}") from None

    def digest(
        self,
        numbers: PyTree,
        traces: list[Trace],
        code: object,
        probe: Callable[[], list[float]] | None = None,
    ) -> str:
        """Returns a text that is equal for two parts only if they compute the same.

        Args:
            code: The user's objects, whose Python code counts where no trace shows it.
            probe: Gives some values of a function that has no trace.
        """
        if not self._folder:
            return ""
        hidden = probe or any(calls_out(trace.program) for trace in traces)
        constant = code_digests(code) if hidden else set()
        if probe:  # what a call changes, such as a count of calls, is no constant
            numbers, constant = (numbers, probe()), constant & code_digests(code)
        arrays = map(np.asarray, jax.tree.leaves((_FORMAT, numbers, sorted(constant))))
        words = (word.encode() for trace in traces for word in spelled(trace.key))
        return hashed([*(x.tobytes() for x in arrays), *words])

    def _path(self, name: object, digest: str) -> Path:
        assert self._folder
        return self._folder / f"{hashed([json.dumps(name).encode()])}-{digest}.npz"

    def load(self, name: object, digest: str) -> Arrays | None:
        if not self._folder:
            return None
        try:
            with self._path(name, digest).open("rb") as file, np.load(file) as stored:
                found = dict(stored)
        except FileNotFoundError:
            self._counts["changed"] += any(self._folder.glob(self._path(name, "*").name))
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            self._counts["damaged"] += 1
        else:
            self._counts["kept"] += 1
            return found
        return None

    def save(self, name: object, digest: str, arrays: Arrays) -> None:
        if self._folder:
            np.savez_compressed(content := io.BytesIO(), **arrays)  # type: ignore[arg-type]
            self._write(self._path(name, digest), content.getvalue())

    def _write(self, path: Path, content: bytes) -> None:
        try:
            write_whole(path, content)
        except OSError as error:
            if not self._counts["unsaved"]:  # with the path, which a result must not hold
                _LOG.warning("jbea cannot write to %s: %s", path.parent, error.strerror)
            self._counts["unsaved"] += 1

    def finished(self, found: R) -> R:
        """Stores the result, and returns it with a note on what the checkpoint gave."""
        if not self._folder:
            return found
        notes = {
            "kept": "The checkpoint held {:,} cells.",
            "changed": "Of {:,} cells it held only runs with other settings, code or versions, "
            "which stay in it.",
            "damaged": "{:,} of its cells were damaged, and were computed again.",
            "unsaved": "The result stands, but jbea cannot write a checkpoint.",
        }
        said = [note.format(self._counts[n]) for n, note in notes.items() if self._counts[n]]
        if found.status == Status.INCOMPLETE:
            said.append("Repeat the call, with the same checkpoint, to go on.")
        else:
            content = found.to_json().encode()
            if not (path := self._folder / f"result-{hashed([content])}.json").exists():
                self._write(path, content)
        return dataclasses.replace(found, message=" ".join([found.message, *said]).strip())
