"""Cells as numbers, with a decimal point or a decimal comma. A bad one is named."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from jbea.results import InputError, PyTree

_DASHES = {"-", "--", "\N{EN DASH}", "\N{EM DASH}"}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", ".", "?", *_DASHES}
_TRUTH = {"true": 1.0, "false": 0.0}
_ASCII = str.maketrans("\N{MINUS SIGN}\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH FULL STOP}", "--.")
_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}
_SPACES = (
    " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
)

Where = Callable[[object], str]  # of the label of a row


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+"
    return re.compile(rf"[-+]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eEdD][-+]?\d+)?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {
    mark: str.maketrans({mark: ".", "d": "e", "D": "e"} | dict.fromkeys(other + _SPACES))
    for mark, other in (".,", ",.")
}


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def _read(cell: PyTree, mark: str) -> float:
    """NaN if it is missing, and infinity if it is no number."""
    if not isinstance(cell, str):
        number = isinstance(cell, Real | Decimal)
        return float(cell) if number else math.nan if pd.isna(cell) is True else math.inf
    text = cell.strip().translate(_ASCII)
    if _NUMBER[mark].fullmatch(text):
        return float(text.translate(_PLAIN[mark]))
    return math.nan if is_missing(text) else math.inf


def numbers(
    label: str, cells: pd.DataFrame, where: Where, decimal: str | None, separator: str
) -> pd.DataFrame:
    """NaN stands for a missing value."""

    def named(row: int, column: str) -> str:
        text = str(cells[column].iloc[row])
        return f"{text[:40]!r} ({where(cells.index[row])}, column {column})"

    if decimal is not None and decimal not in _MARKS:
        raise InputError(f"--decimal takes point or comma, got {decimal!r}")
    texts = {name: list(cells[name]) for name in cells if cells[name].dtype.kind not in "biuf"}
    mark = _MARKS[decimal] if decimal else _decimal_mark(label, texts, named, separator)
    values = cells.drop(columns=list(texts)).astype(float)
    for name, column in texts.items():
        words = [str(cell).lower() for cell in column]
        logical = all(word in _TRUTH or is_missing(word) for word in words)
        values[name] = list(map(_TRUTH.get, words)) if logical else [_read(c, mark) for c in column]
    values = values[cells.columns].astype(float)
    for row, place in np.argwhere(np.isinf(values.to_numpy()))[:1]:
        cell = named(row, cells.columns[place])
        raise InputError(f"{label}: {cell} is not a finite number. Mend or empty that cell")
    return values


def _decimal_mark(
    label: str, texts: dict[str, list[PyTree]], named: Callable[[int, str], str], separator: str
) -> str:
    """The mark that some cell proves. `1,234` proves nothing: it may be a thousand and more."""
    proof: dict[str, str] = {}
    doubtful = ""
    for name, column in texts.items():
        for row, cell in enumerate(column):
            if isinstance(cell, str) and ("," in cell or ("." in cell and "." not in proof)):
                readings = [mark for mark in ".," if math.isfinite(_read(cell, mark))]
                if len(readings) == 1 and readings[0] not in proof:
                    proof[readings[0]] = named(row, name)
                elif len(readings) == 2 and ("," in cell or separator == ";"):
                    doubtful = doubtful or named(row, name)
    if len(proof) == 2:
        raise InputError(f"{label} mixes decimal points and commas: {proof['.']} and {proof[',']}")
    if doubtful and not proof:
        raise InputError(
            f"{label}: {doubtful} could have a decimal mark or a thousands separator. Say which "
            "with --decimal point or --decimal comma"
        )
    return next(iter(proof), ".")
