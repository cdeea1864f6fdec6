"""What a cell is, and its number. A bad one is named."""

import datetime
import enum
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from jbea.results import InputError, PyTree

_DASHES = {"-", "--", "\N{EN DASH}", "\N{EM DASH}"}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", ".", "?", *_DASHES}
_TRUTH = {"true": 1.0, "false": 0.0}
_DITTO = {'"', "''", "\N{DITTO MARK}", "\N{RIGHT DOUBLE QUOTATION MARK}", '-"-', "ditto"}
_ASCII = str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH FULL STOP}", "---."
)
_SPACES = (
    " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
)
_ACCOUNTED = re.compile(r"\(\s*([\d.,].*?)\s*\)|([\d.,].*?)\s*-")
_DURATION = re.compile(
    r"(?P<sign>-)?(?:(?P<days>\d+)(?: days?,? |[.:-](?=\d\d:\d\d:)))?"
    r"(?:(?P<hours>\d+):(?=\d\d?:)|(?=\d+:\d\d[.,]))"
    r"(?P<minutes>\d+):(?P<seconds>[0-5]?\d(?:[.,]\d+)?)"
)
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
# Meant as a number, even if mistyped or censored. Not 1/s or 10^3 cells.
_MEASURED = re.compile(
    r"(?!1 ?/ ?[^\d ]|10\^)[^\w(\[]*\d.*|[-+]?inf(inity)?|#[A-Z/0]+[!?]", re.IGNORECASE | re.DOTALL
)

Naming = Callable[[int], str]  # of the cell in a row


class Form(enum.IntEnum):
    """What a cell holds. Those from `NUMBER` on have a value."""

    MISSING = 0
    WORD = 1
    FAULTY = 2  # meant as a value, such as <0.1 or a date
    NUMBER = 3
    ACCOUNTED = 4  # a negative number as accountants write it
    TRUTH = 5
    DURATION = 6
    DITTO = 7


@dataclass(frozen=True)
class Unreadable:
    """A cell of a workbook that has no value, for a known cause."""

    what: str
    cause: str

    def __str__(self) -> str:
        return self.what


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+"
    return re.compile(rf"[-+]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eEdD][-+]?\d+)?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {
    mark: str.maketrans({mark: ".", "d": "e", "D": "e"} | dict.fromkeys(other + _SPACES))
    for mark, other in (".,", ",.")
}


def read(cell: PyTree, marks: str = ".,") -> tuple[Form, float]:
    """With the first of these decimal marks that fits. The value is NaN if there is none."""
    if not isinstance(cell, str):
        return _read_object(cell)
    text = cell.strip().translate(_ASCII)
    accounted = _ACCOUNTED.fullmatch(text)
    digits = f"-{accounted[1] or accounted[2]}" if accounted else text
    for mark in marks:
        if _NUMBER[mark].fullmatch(digits):
            return Form.ACCOUNTED if accounted else Form.NUMBER, float(
                digits.translate(_PLAIN[mark])
            )
    if (word := text.lower()) in _MISSING:
        return Form.MISSING, math.nan
    if word in _TRUTH:
        return Form.TRUTH, _TRUTH[word]
    if word in _DITTO:
        return Form.DITTO, math.nan
    if time := _DURATION.fullmatch(text):
        parts = (float((time[n] or "0").replace(",", ".")) * size for n, size in _SECONDS.items())
        return Form.DURATION, sum(parts) * (-1 if time["sign"] else 1)
    return Form.FAULTY if _MEASURED.fullmatch(text) else Form.WORD, math.nan


def _read_object(cell: PyTree) -> tuple[Form, float]:
    if pd.isna(cell) is True:
        return Form.MISSING, math.nan
    if isinstance(cell, bool | np.bool_):
        return Form.TRUTH, float(cell)
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return Form.DURATION, pd.Timedelta(cell) / pd.Timedelta(seconds=1)
    if isinstance(cell, datetime.time):
        return read(cell.replace(tzinfo=None).isoformat())
    return (
        (Form.NUMBER, float(cell)) if isinstance(cell, Real | Decimal) else (Form.FAULTY, math.nan)
    )


def is_value(cell: PyTree) -> bool:
    return Form.NUMBER <= read(cell)[0] < Form.DITTO


def read_column(column: np.ndarray, marks: str = ".,") -> tuple[np.ndarray, np.ndarray]:
    """The form and the value of each cell."""
    forms, values = np.full(len(column), Form.NUMBER, np.int8), np.full(len(column), np.nan)
    if column.dtype.kind in "biuf":
        values = column.astype(float)
        return np.where(np.isnan(values), Form.MISSING, forms), values
    plain = np.zeros(len(column), bool)
    if marks[0] == "." and pd.api.types.infer_dtype(column, skipna=False) == "string":
        plain = np.isfinite(pd.to_numeric(column, errors="coerce").astype(float))  # most are
        values[plain] = column[plain].astype(float)
    for row in np.flatnonzero(~plain):
        forms[row], values[row] = read(column[row], marks)
        if forms[row] == Form.DITTO and row:
            values[row] = values[row - 1]
    return forms, values


def read_columns(cells: np.ndarray, marks: str = ".,") -> tuple[np.ndarray, np.ndarray]:
    forms, values = zip(*(read_column(column, marks) for column in cells.T), strict=True)
    return np.column_stack(forms), np.column_stack(values)


def require_numbers(
    column: np.ndarray, forms: np.ndarray, values: np.ndarray, named: Naming, advice: str
) -> None:
    """Refuses a cell without a value, and a column in which one form could mean two things."""
    unread = np.isin(forms, (Form.WORD, Form.FAULTY)) | np.isinf(values)
    unread[:1] |= forms[:1] == Form.DITTO
    for row in np.flatnonzero(unread)[:1]:
        if isinstance(cell := column[row], Unreadable):
            raise InputError(f"{named(row)} {cell.cause}")
        if re.fullmatch(r"\d+:\d\d", str(cell)):
            raise InputError(f"{named(row)} could be hours or minutes: write times as h:mm:ss")
        raise InputError(f"{named(row)} is not a finite number. Mend or empty that cell{advice}")
    plain = forms == Form.NUMBER
    for form, rivals, what in (
        (Form.TRUTH, plain, "true or false, among numbers"),
        (Form.DURATION, plain & (values != 0), "a duration, among numbers without a unit"),
        (Form.ACCOUNTED, plain & (values < 0), "no plain negative number, unlike others there"),
    ):
        for row in np.flatnonzero(forms == form)[: int(rivals.any())]:
            raise InputError(f"{named(row)} is {what}: write the whole column in one way")


def require_no_bracketed_rows(forms: np.ndarray, named: Naming) -> None:
    """Brackets in every second row are how papers give standard errors."""
    if len(forms) > 3 and np.array_equal(forms == Form.ACCOUNTED, np.arange(len(forms)) % 2):
        raise InputError(
            f"{named(1)} and every second cell below it could be negative, or the error of the "
            "value above: write them with a minus, or give the errors a column of their own"
        )


def require_no_midnight(forms: np.ndarray, values: np.ndarray, named: Naming) -> None:
    """A clock starts again after 24 hours, and so does a duration that is shown as one."""
    rows, day = np.flatnonzero(forms == Form.DURATION), _SECONDS["days"]
    steps = np.diff(values[rows])
    if len(steps) and values[rows].max() < day:
        runs_on = (steps < -day / 2) & (day + steps <= 2 * steps.max())
        # A series that begins again does not begin before the first did.
        earlier = (steps < -day / 4) & (values[rows[1:]] < values[rows[0]])
        for step in np.flatnonzero(runs_on | (earlier & (np.mean(steps >= 0) > 0.6)))[:1]:
            raise InputError(
                f"{named(rows[step + 1])} may be on the next day: count the hours on, as in "
                "25:00:00. If a new series begins there, give --rows with both its ends"
            )
