"""Checkpoints on disk, by Orbax.

DIR/save-NUMBER holds `manifest.json` and the Orbax item `arrays`, in which all arrays of one type
lie end to end. A save is written under another name and then renamed, and the one before it stays.
With several processes, each has its own DIR/process-NUMBER.
"""

import json
import math
import os
import shutil
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jbea.results import Arrays, Document, InputError, first_line

FORMAT = 1
REVISION = 2  # of the simulations, raised when one is corrected; see `schema.corrected`
_SAVES = "save-" + "[0-9]" * 8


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
        if not isinstance(folder, str | os.PathLike) or not str(folder):
            raise InputError(f"checkpoint must be the path of a folder, got {folder!r}")
        try:
            import orbax.checkpoint as orbax
        except ImportError:
            raise InputError("checkpoints need Orbax: install the extra jbea[checkpoint]") from None
        self.folder = Path(folder).expanduser().absolute()
        process = jax.process_index()
        if jax.process_count() > 1:
            self.folder /= f"process-{process}"
        elif any(self.folder.glob("process-*")):
            raise InputError(f"the checkpoint in {folder} was made by several processes")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot make the checkpoint folder {folder}: {error.strerror}"
            ) from None
        alone = orbax.options.MultiprocessingOptions(process, {process}, f"jbea-{process}")
        handler = orbax.PyTreeCheckpointHandler(multiprocessing_options=alone)
        self._orbax = orbax.Checkpointer(handler, multiprocessing_options=alone)

    def _saves(self) -> list[Path]:
        return sorted(self.folder.glob(_SAVES))

    def set_aside(self) -> Path:
        """Moves the saves into a new folder, where nothing will touch them."""
        kept = Path(tempfile.mkdtemp(prefix="earlier-", dir=self.folder))
        for save in self._saves():
            save.rename(kept / save.name)
        return kept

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

        saves, draft = self._saves(), self.folder / "save-unfinished"
        number = int(saves[-1].name[5:]) + 1 if saves else 1
        try:
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            self._orbax.save(draft / "arrays", packed)
            (draft / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8")
            for path in filter(Path.is_file, draft.rglob("*")):
                _flush(path)
            draft.rename(self.folder / f"save-{number:08}")
        except Exception as error:
            shutil.rmtree(draft, ignore_errors=True)
            kept = f"; {saves[-1].name} is intact" if saves else ""
            raise InputError(
                f"cannot write a checkpoint to {self.folder} ({first_line(error):.200}){kept}. "
                "Is the disk full?"
            ) from error
        for old in saves[:-1]:
            shutil.rmtree(old)

    def load(self) -> Save | None:
        """The last save."""
        if not (saves := self._saves()):
            return None
        try:
            manifest = json.loads((saves[-1] / "manifest.json").read_bytes())
            if manifest["format"] > FORMAT:
                raise InputError(f"{saves[-1]} has format {manifest['format']}: upgrade jbea")
            packed = self._orbax.restore(saves[-1] / "arrays")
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
