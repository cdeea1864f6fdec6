"""The files that a command will write. None may be one that it reads, or another of them."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from jbea.core.files import is_stream
from jbea.results import InputError, PyTree

_STANDARD_OUTPUT = 1  # its descriptor


class Destinations:
    """Made before the work, so that a refusal costs none.

    Args:
        outputs: The path that each flag names.
    """

    def __init__(self, outputs: dict[str, Path]) -> None:
        self._files: dict[str, Path] = {}
        self._opened: list[Path] = []
        for flag, given in outputs.items():
            path = given.expanduser()
            if flag != "--checkpoint":  # a folder, which the engine makes and checks
                _require_writable(path)
            if path.is_dir() or not is_stream(path):
                self._files[f"{flag} {given}"] = path
        for (first, one), (second, other) in itertools.combinations(self._files.items(), 2):
            if _same(one, other):
                raise InputError(f"{first} and {second} are the same file: give each its own")
        for name, path in self._files.items():
            if _same(path, _STANDARD_OUTPUT):
                raise InputError(f"{name} is where standard output goes: give each its own file")

    def refuse_input(self, source: Path) -> None:
        for name, path in (self._files | {"standard output": _STANDARD_OUTPUT}).items():
            if source.is_file() and _same(source, path):
                raise InputError(
                    f"{name} would overwrite {source}, which this command reads: give the output "
                    "another name"
                )

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Notes which outputs are opened inside, as when a user's module loads its own data."""
        watched = [path for path in self._files.values() if path.is_file()]

        def hook(event: str, arguments: tuple[PyTree, ...]) -> None:
            if event == "open" and not isinstance(arguments[0], int):
                opened = Path(os.fsdecode(arguments[0]))
                self._opened += [path for path in watched if _same(opened, path)]

        if watched:
            sys.addaudithook(hook)
        try:
            yield
        finally:
            watched.clear()  # Python cannot remove a hook

    def refuse_opened(self, only: Path | None = None) -> None:
        """Refuses any output that has been read, or only this one."""
        for path in self._opened:
            if only is None or path == only.expanduser():
                self.refuse_input(path)


def _same(path: Path, other: Path | int) -> bool:
    """By any path or link. Files that are still to be made have only their names to tell by."""
    try:
        return os.path.samestat(os.stat(path), os.stat(other))
    except (OSError, ValueError):
        return isinstance(other, Path) and _resolved(path) == _resolved(other)


def _resolved(path: Path) -> str:
    return os.path.normcase(os.path.realpath(path))


def _require_writable(path: Path) -> None:
    folder = Path(os.path.realpath(path)).parent
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")
    if is_stream(path):
        return
    if not folder.is_dir():
        missing = folder if path.is_symlink() else path.parent
        raise InputError(f"cannot write {path}: there is no folder {missing}")
    if not os.access(folder, os.W_OK):  # a file is replaced by a new one beside it
        raise InputError(f"cannot write {path}: no permission to write in the folder {folder}")
