"""A result as it is saved and sent, and opened again."""

import itertools
import json
import re
from pathlib import Path, PureWindowsPath

from jbea.core import limits
from jbea.core.files import portable_name
from jbea.results import Document, InputError, Json, Result, first_line
from jbea.results.memory import require_memory
from jbea.results.result import FORMAT, Displayed
from jbea.results.revival import with_estimates

_BYTES = 12  # of memory, for each of a file
_BY_NUMBER = {("lyapunov_exponent", "moments")}  # fields whose keys JSON has made into text


class Saved(Displayed):
    """Has the result's fields as attributes: plain data, with an `Estimate` for each estimate."""

    def __init__(self, document: Document) -> None:
        self._document = document

    def to_dict(self) -> Document:
        return self._document

    def _typed(self) -> Result:
        from jbea.report.migrations import typed  # which imports JAX

        return typed(self._document)

    def columns(self) -> dict[str, list[Json]]:
        return self._typed().columns()

    def __getattr__(self, name: str) -> Json:
        if name.startswith("_") or name not in self._document:
            raise AttributeError(f"the saved result has no field {name!r}")
        found = with_estimates(self._document[name])
        if (self._document.get("question"), name) in _BY_NUMBER:
            return {float(number): entry for number, entry in found.items()}
        return found


def load(path: str | Path) -> Saved:
    """Opens a file that holds what `--json` printed, or what `to_json()` returned."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if path.stat().st_size > limits.RESULT_MB * 10**6:
        raise InputError(f"{path} is larger than {limits.RESULT_MB} MB, so it is no result")
    require_memory(_BYTES * path.stat().st_size, f"opening {path}", "use a larger machine")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}): save a result with --json") from None
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise InputError(f"{path} is no result of jbea: it has no format number")
    if document["format"] > FORMAT:
        raise InputError(f"{path} has format {document['format']}: upgrade jbea to open it")
    saved = Saved(document)
    try:
        repr(saved)
    except Exception as error:
        raise InputError(f"{path} is damaged or was edited ({first_line(error)})") from error
    return saved


def without_folders(document: Document) -> Document:
    """A result is made to be sent, so it names its files without the sender's folders.

    That holds wherever the path of such a file stands: in the command, a label or a message.
    """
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
