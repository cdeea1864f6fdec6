"""Checkpoints on disk, by Orbax.

DIR/save-NUMBER holds `manifest.json` and the Orbax item `arrays`, in which all arrays of one type
lie end to end. A save is written under another name and then renamed, and the one before it stays.
"""

import json
import math
import os
import shutil
import warnings
import zlib
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jbea.engine.checkpoint.folder import ARRAYS, MANIFEST, Folder, remove
from jbea.results import Arrays, Document, InputError, first_line

FORMAT = 1
REVISION = 2  # of the simulations, raised when one is corrected; see `schema.corrected`


class UnsavedError(InputError):
    """A save could not be written."""


class Part(NamedTuple):
    label: str
    arrays: Arrays


class Save(NamedTuple):
    settings: Document  # a flat dict
    finished: list[Part]
    open: list[Part]
    revision: int = REVISION


def _checksum(manifest: Document, packed: Arrays) -> int:
    total = zlib.crc32(json.dumps([manifest[n] for n in ("settings", "finished", "open")]).encode())
    for name in sorted(packed):
        total = zlib.crc32(packed[name].data, total)
    return total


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
        for group, parts in (("finished", save.finished), ("open", save.open)):
            manifest[group] = [
                [label, {name: [x.dtype.name, x.shape] for name, x in arrays.items()}]
                for label, arrays in parts
            ]
            for x in (x for part in parts for x in part.arrays.values() if x.size):
                by_type.setdefault(x.dtype.name, []).append(x.ravel())
        packed = {name: np.concatenate(parts) for name, parts in by_type.items()}
        manifest["checksum"] = _checksum(manifest, packed)

        saves, draft = self.folder.saves(), None
        try:
            draft = self.folder.new_draft()
            (draft / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")
            self._orbax.save(draft / ARRAYS, packed)
            for path in filter(Path.is_file, draft.rglob("*")):
                _flush(path)
            draft.rename(self.folder.next_save())
        except Exception as error:
            if draft:
                shutil.rmtree(draft, ignore_errors=True)
            kept = f"; {saves[-1].name} is intact" if saves else ""
            hint = " Is the disk full?" * os.access(self.folder.path, os.W_OK)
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
            if _checksum(manifest, packed) != manifest["checksum"]:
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

        finished, open_ = (
            [Part(label, {n: take(*kind) for n, kind in kinds.items()}) for label, kinds in parts]
            for parts in (manifest["finished"], manifest["open"])
        )
        return Save(manifest["settings"], finished, open_, manifest.get("revision", 0))
