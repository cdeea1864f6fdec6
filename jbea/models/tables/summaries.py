"""Rows of totals and averages, told by their arithmetic, so that no label or language is needed."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from jbea.models.tables.body import BELOW, Body, shape_of
from jbea.models.tables.cells import Form, read_column, read_columns

_SURE_WORDS = "(grand |sub-?)?totals?|sum|mean|average"
_WORDS = (
    f"{_SURE_WORDS}|avg|median|min(imum)?|max(imum)?|sd|std.*|sem?|count|n|summe|gesamt|mittelwert|"
    "somme|moyenne|suma|soma|promedio|m[eé]dia|totale|totaal|итого|всего|合計|合计|总计|平均"
)
_SURE, _LABEL = (re.compile(rf"({w})[.:]?\s*(\(.*\))?:?", re.I) for w in (_SURE_WORDS, _WORDS))
_FOOTER = 8  # rows, at most
_EXAMINED = 500  # rows within the body that may be subtotals, at most
# The chance that an observation matches a statistic, below which a row is suspected or known.
_PLAIN, _MARKED, _NAMED, _KNOWN = 3e-3, 0.03, 0.3, 1e-3


class Match(NamedTuple):
    """Of a row with the statistics of other rows."""

    chance: float  # that an observation would match as well
    whole: bool  # whether each of its numbers is some statistic


class Marks(NamedTuple):
    """What sets each row apart from the others, besides its numbers."""

    unlike: np.ndarray  # its label has another shape than most, or stands among numbers
    named: np.ndarray  # it has a word such as "Total" or "SD"
    sure: dict[int, str]  # its label is such a word, and one that means nothing else


def leave_out_summaries(body: Body, mark: str) -> None:
    """A footer that is known to be one is left out. Any other such row is refused."""
    forms, values = read_columns(body.grid.cells[:, body.places], mark)
    hidden = read_columns(body.hidden, mark)[1]  # which a total may count
    marks, gaps = _marks(body, forms), body.grid.gaps
    complete = np.isfinite(values).all(axis=1)
    end, known = _footer(values, hidden, marks, gaps)
    if not known and complete[end:].any():
        raise body.ask_for_rows(end, "seems to hold a total or an average of the rows above")
    _require_no_subtotal(body, values[:end], marks, complete)
    for row, label in marks.sure.items():
        alone = list(marks.sure.values()).count(label) == 1
        if row < end and alone and (row == 0 or marks.named[row:end].all()):
            if complete[row]:
                raise body.ask_for_rows(row, f"is labelled {label!r}, so it seems no observation")
            end = row or end
    last = np.flatnonzero(gaps[1:end]) + 1
    short = len(last) == 1 and end - last[0] <= min(_FOOTER, end / 2)
    if short and marks.unlike[last[0] : end].all() and complete[last[0] : end].any():
        raise body.ask_for_rows(last[0], "is set apart, and labelled unlike the rows above")
    body.leave_out(np.arange(end, len(values)), "a summary of the rows above" if known else BELOW)


def _marks(body: Body, forms: np.ndarray) -> Marks:
    cells = body.grid.cells
    unlike, named = (forms == Form.WORD).any(axis=1), np.zeros(len(cells), bool)
    sure: dict[int, str] = {}
    labelled = False
    for place, column in enumerate(cells.T):
        if not (column != "").any():
            continue
        forms = read_column(column)[0]
        codes, labels = pd.factorize(np.where(forms >= Form.NUMBER, "0", column))
        rows = np.flatnonzero(np.array([bool(_LABEL.fullmatch(str(x))) for x in labels])[codes])
        # To the right of the numbers, only a column that holds little else has labels.
        sparse = (column != "").sum() <= 2 * len(rows) < len(cells)
        named[rows] |= place <= min(body.places) or sparse
        if place <= min(body.places):
            sure |= {row: column[row] for row in rows.tolist() if _SURE.fullmatch(column[row])}
        if not labelled and place < min(body.places):
            shapes, labelled = np.array(list(map(shape_of, labels)))[codes], True
            usual, count = Counter(shapes.tolist()).most_common(1)[0]
            unlike |= (shapes != usual) & (count >= len(cells) / 2)
    return Marks(unlike, named, dict(sorted(sure.items())))


def _footer(
    values: np.ndarray, hidden: np.ndarray, marks: Marks, gaps: np.ndarray
) -> tuple[int, bool]:
    """Where the rows begin that sum up those above them, and whether that is beyond doubt."""
    size = len(values)
    for start in range(max(size - _FOOTER, 2), size):
        rows = np.arange(start, size)
        marked = (gaps[rows].cumsum() > 0) | marks.unlike[rows] | marks.named[rows]
        for above in (
            values[:start],
            *([np.vstack([values[:start], hidden])] if len(hidden) else []),
        ):
            statistics = _Statistics(above)
            found = [statistics.match(values[r], m) for r, m in zip(rows, marked, strict=True)]
            chances, whole = np.array(found).T
            limits = np.where(marked | _out_of_order(values, start), _MARKED, _PLAIN)
            limits = np.where(marks.named[rows], _NAMED, limits)
            sums_up = (chances < limits) & ((whole > 0) | (chances < _KNOWN))
            if sums_up.any() and (marked | (whole > 0)).all():
                labelled = marks.named[rows] | (marked & (chances < _KNOWN))
                return start, bool(marked[0] and (sums_up & labelled).any())
    return size, True


def _require_no_subtotal(
    body: Body, values: np.ndarray, marks: Marks, complete: np.ndarray
) -> None:
    """Within the body, a row that is set apart may sum up its group, and the first row all."""
    size, gaps = len(values), body.grid.gaps[: len(values)]
    starts, labelled = np.flatnonzero(gaps), (marks.unlike | marks.named)[:size]
    apart = labelled | gaps | np.append(gaps[1:], gaps.any())
    rows = np.flatnonzero(apart & complete[:size])[:_EXAMINED]
    for row in rows[rows > 1]:
        firsts = {0, *starts[starts < row - 1][-1:]}
        match = min(_Statistics(values[first:row]).match(values[row], False) for first in firsts)
        chance = match.chance * len(rows)
        if (chance < _MARKED and marks.named[row]) or (chance < _PLAIN and match.whole):
            raise body.ask_for_rows(row, "seems to hold a total or an average of the rows above")
    if size > 3 and complete[0]:
        match = _Statistics(values[1:]).match(values[0], False)
        if match.whole and match.chance < (_MARKED if labelled[0] else _KNOWN):
            raise body.ask_for_rows(0, "seems to hold a total or an average of the rows below")


def _out_of_order(values: np.ndarray, row: int) -> bool:
    """Whether a column that has risen all the way falls back in this row."""
    steps = np.diff(values[: row + 1], axis=0)
    return row > 3 and bool(((steps[:-1] >= 0).all(axis=0) & (steps[-1] < 0)).any())


class _Statistics:
    def __init__(self, rows: np.ndarray) -> None:
        self._columns = [column[np.isfinite(column)] for column in rows.T]

    def match(self, row: np.ndarray, marked: bool) -> Match:
        """Any row may be a sum or a mean. Only a `marked` one is suspected of other statistics."""
        chances: dict[str, float] = {}
        whole = True
        for value, column in zip(row, self._columns, strict=True):
            if not np.isfinite(value) or len(column) < 2:
                continue
            found = _matching(value, column)
            whole = whole and bool(found)
            for name in found if marked else found.keys() & {"sum", "mean"}:
                chances[name] = chances.get(name, 1.0) * found[name]
        return Match(min(chances.values(), default=1.0), whole)


def _matching(value: float, column: np.ndarray) -> dict[str, float]:
    """The statistics that round to `value`, each with the chance that an observation does so."""
    size, mean, sd = len(column), column.mean(), column.std(ddof=1)
    exact = {"count": size, "min": column.min(), "max": column.max()}
    rounded = {"mean": mean, "median": np.median(column), "sd": sd, "sem": sd / size**0.5}
    rounded |= {"population sd": column.std(), "variance": sd**2}
    if np.count_nonzero(column) > 2:  # 0, 1, 2 are followed by their sum in any table
        rounded["sum"] = column.sum()
    # The rows may be shown with fewer digits than were added up.
    shown = min(map(_last_digit, column[:20]))
    blur = dict.fromkeys(rounded, shown / size**0.5) | {"sum": shown * size**0.5}
    # Cauchy's density, since an observation may lie far out.
    density = sd / np.pi / (sd**2 + (value - mean) ** 2) if sd else float(value == mean) * 1e9
    found = {}
    for name, statistic in (exact | rounded).items():
        slack = _last_digit(value) / 2 + (blur[name] if shown < 1 else 0) if name in rounded else 0
        if abs(value - statistic) <= slack + 1e-9 * abs(value):
            # An extreme or a median is often the value of another observation.
            repeated = name in ("min", "max", "median") and value in column
            found[name] = min(1 / size if repeated else max(2 * slack, shown) * density, 1.0)
    return found


def _last_digit(value: float) -> float:
    """The place of its last decimal, or 1 for a whole number."""
    decimals = np.format_float_positional(value, 12, fractional=False, trim=".").partition(".")[2]
    return 10.0 ** -len(decimals)
