"""The command line and the files behind a result, so that it can be run again."""

import hashlib
import sys
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

import jbea
from jbea.cli.destinations import Destinations
from jbea.report.paths import without_folders
from jbea.report.saved import Saved
from jbea.results import Document, InputError, Result

OUTPUTS = ("--plot", "--csv", "--predictive", "--checkpoint")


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
