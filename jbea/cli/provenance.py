"""The files that a command reads and writes.

Those that it reads are recorded with the command line, so that its result can be made again, and
are never written over.
"""

import contextlib
import hashlib
import itertools
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

import jbea
from jbea.core.files import is_stream
from jbea.report.saved import Saved, without_folders
from jbea.results import Document, InputError, PyTree, Result

OUTPUTS = ("--plot", "--csv", "--predictive", "--checkpoint", "--coco")
_STANDARD_OUTPUT = 1  # its descriptor


class Destinations:
    """The files that a command will write. None may be one that it reads, or another of them.

    They are checked before the work, so that a refusal costs none.

    Args:
        outputs: The path that each flag names.
    """

    def __init__(self, outputs: dict[str, Path]) -> None:
        self._files: dict[str, Path] = {}
        self._opened: list[Path] = []
        for flag, given in outputs.items():
            path = given.expanduser()
            if flag not in ("--checkpoint", "--coco"):  # folders, which their writers check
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


@dataclass
class Invocation:
    """One run of a command.

    Attributes:
        files: The hash of each file that was read, by its name as typed.
        located: In a rerun, the only files that may be read, and where each was found.
        result: Of a rerun, which prints nothing.
    """

    arguments: list[str]
    destinations: Destinations = field(default_factory=lambda: Destinations({}))
    files: dict[str, str] = field(default_factory=dict)
    located: dict[str, Path] | None = None
    result: Document | None = None

    def path_of(self, typed: Path) -> Path:
        if self.located is None:
            return typed.expanduser()
        if (name := typed.as_posix()) not in self.located:
            raise InputError(f"the saved command would read {name}, which the result does not list")
        return self.located[name]

    def reads(self, typed: Path) -> None:
        if (path := self.path_of(typed)).is_file():  # else its reader says what is wrong
            self.destinations.refuse_input(path)
            self.files[typed.as_posix()] = digest(path)

    def note_imports(self) -> None:
        """What a user's file has imported or opened is an input too."""
        for path in self._siblings().values():
            self.destinations.refuse_input(path)
        self.destinations.refuse_opened()

    def recorded(self, result: Result) -> Saved:
        """The result, with the command line and the files behind it."""
        siblings = {name: digest(path) for name, path in self._siblings().items()}
        if self.located is not None:
            listed = set(map(digest, self.located.values()))
            for name in (name for name in siblings if siblings[name] not in listed):
                raise InputError(f"the rerun imported a {name} that is not the result's")
        command = {"arguments": without_outputs(self.arguments), "files": self.files | siblings}
        document = result.to_dict()
        document["settings"]["command"] = command
        return Saved(without_folders(document))

    def _siblings(self) -> dict[str, Path]:
        """The modules that users' files have imported from their own folders."""
        scripts = [Path(name) for name in self.files if is_code(name)]
        folders = {script.parent: self.path_of(script).resolve().parent for script in scripts}
        installed = [sys.prefix, sys.base_prefix, str(Path(jbea.__file__).parent)]
        found = {}
        for name, module in list(sys.modules.items()) if folders else ():
            if name == "__main__" or not isinstance(module, ModuleType):
                continue
            path = Path(vars(module).get("__file__") or "")
            if path.is_file() and not any(map(path.is_relative_to, installed)):
                for typed, folder in folders.items():
                    if path.is_relative_to(folder):
                        found[(typed / path.relative_to(folder)).as_posix()] = path
        return found


CURRENT: ContextVar[Invocation] = ContextVar("invocation")


def located(typed: Path) -> Path:
    """Where a file of the command line is. It is recorded, and checked against the outputs."""
    invocation = CURRENT.get()
    invocation.reads(typed)
    return invocation.path_of(typed)


def is_code(name: str) -> bool:
    return name.lower().endswith(".py")


def digest(path: Path) -> str:
    """Of the content, whichever line ends a copy of the file has been given."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def without_outputs(arguments: list[str]) -> list[str]:
    kept, words = [], iter(arguments)
    for word in words:
        if word in OUTPUTS:
            next(words, None)
        elif word != "--json" and word.partition("=")[0] not in OUTPUTS:
            kept.append(word)
    return kept
