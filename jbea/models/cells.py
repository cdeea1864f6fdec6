"""The cells of a table as numbers, with a decimal point or a decimal comma."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jbea.results import InputError

_MISSING = {
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "-",
    "--",
    "\N{EN DASH}",
    "\N{EM DASH}",
    ".",
    "?",
}
_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}
_SPACES = (
    " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
)


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+"
    return re.compile(rf"[-+]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eEdD][-+]?\d+)?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {
    mark: str.maketrans({mark: ".", "d": "e", "D": "e"} | dict.fromkeys(other + _SPACES))
    for mark, other in (".,", ",.")
}


class Cell(NamedTuple):
    text: str
    line: int
    column: str

    def __str__(self) -> str:
        return f"{self.text[:40]!r} (line {self.line}, column {self.column})"


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def _read(text: str, mark: str) -> float | None:
    text = text.replace("\N{MINUS SIGN}", "-")
    return float(text.translate(_PLAIN[mark])) if _NUMBER[mark].fullmatch(text) else None


def numbers(path: Path, cells: list[Cell], decimal: str | None, separator: str) -> np.ndarray:
    """NaN stands for a missing value."""
    if decimal is not None and decimal not in _MARKS:
        raise InputError(f"--decimal takes point or comma, got {decimal!r}")
    mark = _MARKS[decimal] if decimal else _decimal_mark(path, cells, separator)
    values = np.full(len(cells), np.nan)
    for index, cell in enumerate(cells):
        if not is_missing(cell.text):
            value = _read(cell.text, mark)
            if value is None or not math.isfinite(value):
                raise InputError(f"{path}: {cell} is not a finite number. Mend or empty that cell")
            values[index] = value
    return values


def _decimal_mark(path: Path, cells: list[Cell], separator: str) -> str:
    """The mark that some cell proves. `1,234` proves nothing: it may be a thousand and more."""
    proof: dict[str, Cell] = {}
    doubtful = None
    for cell in cells:
        if "," in cell.text or ("." in cell.text and "." not in proof):
            readings = [mark for mark in ".," if _read(cell.text, mark) is not None]
            if len(readings) == 1:
                proof.setdefault(readings[0], cell)
            elif readings and ("," in cell.text or separator == ";"):
                doubtful = doubtful or cell
    if len(proof) == 2:
        raise InputError(f"{path} mixes decimal points and commas: {proof['.']} and {proof[',']}")
    if doubtful and not proof:
        raise InputError(
            f"{path}: {doubtful} could have a decimal mark or a thousands separator. Say which "
            "with --decimal point or --decimal comma"
        )
    return next(iter(proof), ".")
