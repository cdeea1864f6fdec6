"""A saved result, opened again."""

import json
from pathlib import Path

import numpy as np

from jbea.core import limits
from jbea.report.layout import is_estimate
from jbea.report.text import text
from jbea.results import Document, Estimate, InputError, Json, first_line
from jbea.results.memory import require_memory
from jbea.results.result import FORMAT, Displayed

_BYTES = 12  # of memory, for each of a file


class Saved(Displayed):
    """Has the result's fields as attributes: plain data, with an `Estimate` for each estimate."""

    def __init__(self, document: Document) -> None:
        self._document = document

    def to_dict(self) -> Document:
        return self._document

    def __getattr__(self, name: str) -> Json:
        if name.startswith("_") or name not in self._document:
            raise AttributeError(f"the saved result has no field {name!r}")
        return _revived(self._document[name])


def _revived(value: Json) -> Json:
    if is_estimate(value):
        numbers = np.array([value["value"], value["stderr"], *value["interval"]], float)
        centre, stderr, low, high = numbers if numbers.ndim > 1 else numbers.tolist()
        return Estimate(centre, stderr, (low, high))
    if isinstance(value, dict):
        return {name: _revived(entry) for name, entry in value.items()}
    return [_revived(entry) for entry in value] if isinstance(value, list) else value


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
    try:
        text(document)
    except Exception as error:
        raise InputError(f"{path} is damaged or was edited ({first_line(error)})") from error
    return Saved(document)
