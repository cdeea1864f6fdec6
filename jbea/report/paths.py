"""A result is made to be sent, so it names its files without the sender's folders."""

import itertools
import re
from pathlib import PureWindowsPath

from jbea.core.files import portable_name
from jbea.results import Document, Json


def without_folders(document: Document) -> Document:
    """Wherever the path of a file that was read stands: in the command, a label or a message."""
    settings = document["settings"]
    paths = list(settings["command"]["files"] if settings.get("command") else ())
    if not paths and isinstance(settings.get("table"), str):
        paths = [settings["table"]]
    if not (names := _short_names(paths)):
        return document
    longest_first = sorted(names, key=len, reverse=True)
    spellings = "|".join(f"({_any_spelling(path)})" for path in longest_first)
    pattern = re.compile(rf"(?<![\w.~/\\-])(?:{spellings})")

    def shortened(value: Json) -> Json:
        if isinstance(value, str):
            return pattern.sub(
                lambda found: names[longest_first[(found.lastindex or 0) - 1]], value
            )
        if isinstance(value, dict):
            return {shortened(name): shortened(entry) for name, entry in value.items()}
        return list(map(shortened, value)) if isinstance(value, list) else value

    return dict(shortened(document))


def _short_names(paths: list[str]) -> dict[str, str]:
    """For each path that must go, a name that no other file has."""
    taken = [path for path in paths if portable_name(path) == path]
    names: dict[str, str] = {}
    for path in (path for path in paths if path not in taken):
        name = _below_script(path, paths)
        numbered = (f"{number}/{name}" for number in itertools.count(2))
        used = {*taken, *names.values()}
        names[path] = next(n for n in itertools.chain([name], numbered) if n not in used)
    return names


def _below_script(path: str, paths: list[str]) -> str:
    """A module of a package keeps the folders below the script that imported it: they name it."""
    file, scripts = PureWindowsPath(path), [p for p in paths if p.lower().endswith(".py")]
    if path in scripts and file.with_name("__init__.py").as_posix() in scripts:
        folder = PureWindowsPath(scripts[0]).parent
        if file.is_relative_to(folder):
            return portable_name(file.relative_to(folder))
    return portable_name(path)


def _any_spelling(path: str) -> str:
    """A path is recorded in its plain form, but may have been typed with `//`, `/./` or `\\`."""
    slash = r"[/\\]+(?:\.[/\\]+)*"
    return rf"(?:\.{slash})?" + slash.join(map(re.escape, re.split(r"[/\\]+", path)))
