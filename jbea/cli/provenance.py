"""The command line and the files behind a result, so that it can be run again."""

import hashlib
import sys
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

import jbea
from jbea.results import Document, InputError, Result

_OUTPUTS = ("--plot", "--csv", "--predictive", "--checkpoint")


@dataclass
class Invocation:
    """Attributes:
    files: The hash of each file that was read, by its name as typed.
    allowed: In a rerun, the only files that may be read.
    result: Of a rerun, which prints nothing.
    """

    arguments: list[str]
    files: dict[str, str] = field(default_factory=dict)
    allowed: dict[str, str] | None = None
    result: Result | None = None

    def reads(self, path: Path) -> None:
        name = path.as_posix()
        if self.allowed is not None and name not in self.allowed:
            raise InputError(f"the saved command would read {name}, which the result does not list")
        self.files[name] = digest(path)

    def record(self) -> Document:
        return {
            "arguments": without_outputs(self.arguments),
            "files": self.files | self._siblings(),
        }

    def _siblings(self) -> dict[str, str]:
        """The modules that users' files have imported from their own folders."""
        folders = [Path(name).parent for name in self.files if is_code(name)]
        installed = [sys.prefix, sys.base_prefix, str(Path(jbea.__file__).parent)]
        found = {}
        for name, module in list(sys.modules.items()) if folders else ():
            if name == "__main__" or not isinstance(module, ModuleType):
                continue
            path = Path(vars(module).get("__file__") or "")
            if path.is_file() and not any(map(path.is_relative_to, installed)):
                for folder in (f for f in folders if path.is_relative_to(f.resolve())):
                    found[(folder / path.relative_to(folder.resolve())).as_posix()] = digest(path)
        return found


CURRENT: ContextVar[Invocation | None] = ContextVar("invocation", default=None)


def reads(path: Path) -> None:
    if invocation := CURRENT.get():
        invocation.reads(path)


def is_code(name: str) -> bool:
    return name.lower().endswith(".py")


def digest(path: Path) -> str:
    """Of the content, whichever line ends a copy of the file has been given."""
    return hashlib.sha256(path.expanduser().read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def without_outputs(arguments: list[str]) -> list[str]:
    kept, words = [], iter(arguments)
    for word in words:
        if word in _OUTPUTS:
            next(words, None)
        elif word != "--json" and word.partition("=")[0] not in _OUTPUTS:
            kept.append(word)
    return kept
