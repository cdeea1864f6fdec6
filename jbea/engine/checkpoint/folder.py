"""The folder of a checkpoint, which may hold a user's things too. Only ours are ever touched."""

import contextlib
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax

from jbea.results import InputError

MANIFEST, ARRAYS = "manifest.json", "arrays"
DRAFT = "save-unfinished"
_SAVES = "save-" + "[0-9]" * 8
_LOCK = ".jbea-lock"
_OPENING = re.compile(rb'{"format": \d+, ("revision": \d+, )?"settings": {"question": ')
_URL = re.compile(r"[A-Za-z][A-Za-z\d+.-]+:/")  # with one slash, as a Path leaves it; C:/ is none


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
        draft = self._free(DRAFT + f"-{number}" * (number > 1) for number in itertools.count(1))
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
