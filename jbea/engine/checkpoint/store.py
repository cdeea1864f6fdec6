"""Checkpoints on disk, by Orbax. Their folder may hold a user's things, which are never touched.

DIR/save-NUMBER holds `manifest.json` and the Orbax item `arrays`, in which all arrays of one type
lie end to end. From format 2, the last save of a finished call also holds `result.json`.
A save is written under another name and then renamed, and the one before it stays.
"""

import contextlib
import itertools
import json
import math
import os
import re
import shutil
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jbea.results import Arrays, Document, InputError, first_line

MANIFEST, ARRAYS, RESULT = "manifest.json", "arrays", "result.json"
DRAFT = "save-unfinished"
_SAVES = "save-" + "[0-9]" * 8
_LOCK = ".jbea-lock"
_OPENING = re.compile(rb'{"format": \d+, ("revision": \d+, )?"settings": {"question": ')
_URL = re.compile(r"[A-Za-z][A-Za-z\d+.-]+:/")  # with one slash, as a Path leaves it; C:/ is none

FORMAT = 2
REVISION = 3  # raised when a correction may change an answer; see `schema.corrected`


def _opening(save: Path) -> bytes:
    with contextlib.suppress(OSError), (save / MANIFEST).open("rb") as file:
        return file.read(100)
    return b""


def _is_ours(save: Path) -> bool:
    """Provably so: its manifest begins as only ours do."""
    return bool(_OPENING.match(_opening(save)))


def _seems_ours(save: Path) -> bool:
    """Also if damage has left only the arrays to tell by."""
    return _is_ours(save) or (save / ARRAYS / "manifest.ocdbt").is_file()


def remove(save: Path) -> None:
    """What we wrote into it, and the folder if that leaves it empty."""
    if _is_ours(save) and not save.is_symlink():
        shutil.rmtree(save / ARRAYS, ignore_errors=True)
        with contextlib.suppress(OSError):
            (save / RESULT).unlink(missing_ok=True)
            (save / MANIFEST).unlink()
            save.rmdir()


class Folder:
    """With several processes, each has its own DIR/process-NUMBER."""

    def __init__(self, given: object) -> None:
        if not isinstance(given, str | os.PathLike) or not (text := os.fspath(given)):
            raise InputError(f"checkpoint must be the path of a folder, got {given!r}")
        if _URL.match(text):
            raise InputError(
                f"the checkpoint must be a local folder, but {text.partition(':')[0]}:// is a URL: "
                "mount the storage, and give the absolute path"
            )
        self.path = Path(text).expanduser().absolute()
        if jax.process_count() > 1:
            self.path /= f"process-{jax.process_index()}"
        elif any(map(_seems_ours, self.path.glob(f"process-[0-9]*/{_SAVES}"))):
            raise InputError(f"the checkpoint in {text} was made by several processes")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot make the checkpoint folder {text}: {error.strerror}"
            ) from None

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other runs out. The system frees the lock when a process ends, however it ends."""
        import filelock

        with contextlib.ExitStack() as stack:
            if os.access(self.path, os.W_OK):  # an archived checkpoint can still be read
                try:
                    stack.enter_context(filelock.FileLock(self.path / _LOCK, timeout=0))
                except filelock.Timeout:
                    raise InputError(
                        f"the checkpoint folder {self.path} is in use by another run: wait for it "
                        "to end, or use another folder"
                    ) from None
            yield

    def saves(self) -> list[Path]:
        return sorted(filter(_seems_ours, self.path.glob(_SAVES)))

    def next_save(self) -> Path:
        first = int(saves[-1].name[5:]) + 1 if (saves := self.saves()) else 1
        return self._free(f"save-{number:08}" for number in itertools.count(first))

    def new_draft(self) -> Path:
        for left in self.path.glob(f"{DRAFT}*"):  # by a run that was killed
            remove(left)
        numbered = (f"{DRAFT}-{number}" for number in itertools.count(2))
        draft = self._free(itertools.chain([DRAFT], numbered))
        draft.mkdir()
        return draft

    def _free(self, names: Iterator[str]) -> Path:
        return next(self.path / name for name in names if not os.path.lexists(self.path / name))

    def set_aside(self) -> Path:
        """Moves the saves into a new folder, where nothing will touch them."""
        try:
            kept = Path(tempfile.mkdtemp(prefix="earlier-", dir=self.path))
        except OSError as error:
            raise InputError(
                f"the checkpoint in {self.path} no longer applies, and cannot be set aside "
                f"({error.strerror}): use another folder"
            ) from None
        for save in self.saves():
            save.rename(kept / save.name)
        return kept


class UnsavedError(InputError):
    """A save could not be written."""


class Part(NamedTuple):
    label: str
    arrays: Arrays


class StoredResult(NamedTuple):
    """A finished call's result as it is saved, and the arrays that JSON lacks or makes lists of."""

    document: Document
    arrays: Arrays


class Save(NamedTuple):
    settings: Document  # a flat dict
    finished: list[Part]
    open: list[Part]
    result: StoredResult | None = None
    revision: int = REVISION


def _checksum(manifest: Document, packed: Arrays, result: bytes) -> int:
    total = zlib.crc32(json.dumps([manifest[n] for n in ("settings", "finished", "open")]).encode())
    for name in sorted(packed):
        total = zlib.crc32(packed[name].data, total)
    return zlib.crc32(result, total)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDWR if path.is_file() else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Store:
    def __init__(self, folder: object) -> None:
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                import orbax.checkpoint as orbax  # it uses names that JAX has deprecated
        except ImportError:
            raise InputError("checkpoints need Orbax: install the extra jbea[checkpoint]") from None
        self.folder, process = Folder(folder), jax.process_index()
        alone = orbax.options.MultiprocessingOptions(process, {process}, f"jbea-{process}")
        handler = orbax.PyTreeCheckpointHandler(multiprocessing_options=alone)
        self._orbax = orbax.Checkpointer(handler, multiprocessing_options=alone)

    def save(self, save: Save) -> None:
        by_type: dict[str, list[np.ndarray]] = {"bool": [np.ones(1, bool)]}  # Orbax needs an array
        manifest: Document = {"format": FORMAT, "revision": REVISION, "settings": save.settings}
        groups = {"finished": save.finished, "open": save.open}
        groups["result"] = [Part(RESULT, save.result.arrays)] if save.result else []
        for group, parts in groups.items():
            manifest[group] = [
                [label, {name: [x.dtype.name, x.shape] for name, x in arrays.items()}]
                for label, arrays in parts
            ]
            for x in (x for part in parts for x in part.arrays.values() if x.size):
                by_type.setdefault(x.dtype.name, []).append(x.ravel())
        packed = {name: np.concatenate(parts) for name, parts in by_type.items()}
        result = json.dumps(save.result.document, default=str).encode() if save.result else b""
        manifest["checksum"] = _checksum(manifest, packed, result)

        saves, draft = self.folder.saves(), None
        try:
            draft = self.folder.new_draft()
            (draft / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")
            if result:
                (draft / RESULT).write_bytes(result)
            self._orbax.save(draft / ARRAYS, packed)
            for path in filter(Path.is_file, draft.rglob("*")):
                _flush(path)
            draft.rename(self.folder.next_save())
        except Exception as error:
            if draft:
                shutil.rmtree(draft, ignore_errors=True)
            kept = f"; {saves[-1].name} is intact" if saves else ""
            hint = " Is the disk full?" if os.access(self.folder.path, os.W_OK) else ""
            raise UnsavedError(
                f"cannot write a checkpoint to {self.folder.path} ({first_line(error):.200})"
                f"{kept}.{hint}"
            ) from error
        for old in saves[:-1]:
            remove(old)

    def load(self) -> Save | None:
        """The last save."""
        if not (saves := self.folder.saves()):
            return None
        try:
            manifest = json.loads((saves[-1] / MANIFEST).read_bytes())
            if manifest["format"] > FORMAT:
                raise InputError(f"{saves[-1]} has format {manifest['format']}: upgrade jbea")
            packed = self._orbax.restore(saves[-1] / ARRAYS)
            manifest = {"revision": 0, "result": []} | manifest  # which format 1 may lack
            result = (saves[-1] / RESULT).read_bytes() if manifest["result"] else b""
            if _checksum(manifest, packed, result) != manifest["checksum"]:
                raise ValueError("its checksum is wrong")
        except InputError:
            raise
        except Exception as error:
            way = f"resume from {saves[-2].name}" if saves[1:] else "start again"
            raise InputError(
                f"the checkpoint {saves[-1]} is damaged ({first_line(error):.100}): remove that "
                f"folder to {way}"
            ) from error
        ends = dict.fromkeys(packed, 0) | {"bool": 1}

        def take(dtype: str, shape: list[int]) -> np.ndarray:
            if not (size := math.prod(shape)):
                return np.zeros(shape, dtype)
            ends[dtype] += size
            return np.asarray(packed[dtype][ends[dtype] - size : ends[dtype]].reshape(shape).copy())

        finished, open_, last = (
            [Part(label, {n: take(*kind) for n, kind in kinds.items()}) for label, kinds in parts]
            for parts in (manifest["finished"], manifest["open"], manifest["result"])
        )
        stored = StoredResult(json.loads(result), last[0].arrays) if last else None
        return Save(manifest["settings"], finished, open_, stored, manifest["revision"])
