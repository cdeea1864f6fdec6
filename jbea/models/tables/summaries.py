"""Rows among the observations that are none: totals, averages and their like.

Arithmetic tells them in any language, and a label that is unlike the others bears it out. To leave
out a true observation would be as wrong as to fit a total, so only a footer that is beyond doubt is
left out. Any other suspected row is refused.
"""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from jbea.models.tables.body import Body, shape_of
from jbea.models.tables.cells import Form, read_column, read_columns
from jbea.models.tables.statistics import Statistics

_SUMS = (
    "(sub)?totals?|sum|(geo)?mean|average|avg|overall|summe|(ins)?gesamt|mittelwert|somme|moyenne|"
    "ensemble|suma|soma|promedio|totale|totaal|итого|всего|合計|合计|总计|平均"
)
_OTHERS = r"median|min(imum)?|max(imum)?|sd|st\.?d\.? ?(dev|ev|err)?|sem?|count|n|all|%? ?cv ?%?"
_SUM_WORD = re.compile(rf"\b({_SUMS})\b", re.IGNORECASE)
_STATISTIC = re.compile(rf"({_SUMS}|{_OTHERS})[.:]?\s*(\(.*\))?:?", re.IGNORECASE)
_FOOTER = 12  # rows, at most
_EXAMINED = 500  # rows within the body that may be subtotals, at most
# The chance that an observation matches a statistic, below which a row is suspected or known.
_PLAIN, _MARKED, _NAMED, _KNOWN = 3e-3, 0.03, 0.3, 1e-3
_SUSPECTED = "seems to hold a total or an average of other rows"


class Labels(NamedTuple):
    """For each row, what its words tell."""

    texts: np.ndarray  # its label, left of the numbers or among them
    unlike: np.ndarray  # that has another shape than those of the first rows
    numbered: np.ndarray  # it has their shape, and that holds a number, as S7 after S6
    named: np.ndarray  # it is the name of a statistic, such as "Total" or "SD"
    usual: str  # the shape of the first rows' labels


def leave_out_summaries(body: Body, mark: str) -> list[str]:
    """Returns a remark on last rows that are unlike the others and are used all the same."""
    forms, values = read_columns(body.grid.cells[:, body.places], mark)
    hidden = read_columns(body.hidden, mark)[1]  # which a total may count
    labels, gaps = _labels(body, forms), body.grid.gaps
    complete = np.isfinite(values).all(axis=1)

    end, known = _footer(values, hidden, labels, gaps)
    if (calculated := _calculated_footer(body)) < len(values):
        end, known = min(end, calculated), known or calculated <= end
    doubts = {} if known else dict.fromkeys(range(end, len(values)), _SUSPECTED)
    doubts |= dict.fromkeys(_subtotals(values[:end], labels, gaps[:end]), _SUSPECTED)
    doubts = _by_label(labels, gaps[:end], values) | doubts
    if refused := sorted(row for row in doubts if complete[row]):
        twins = np.flatnonzero(labels.named).tolist()  # other subtotals must not slip in with it
        raise body.ask_for_rows(refused[0], doubts[refused[0]], without=[*doubts, *twins])

    last = [row for row in _unlike_at_the_end(labels, end) if complete[row]]
    said = [f"{body.reading.noun} {body.grid.lines[row]} ({labels.texts[row]:.20})" for row in last]
    # A suspected row that lacks a number is no observation under either reading.
    outside = np.array(sorted({*doubts, *range(end, len(values))}), int)
    body.leave_out(outside, "a summary of the rows above")
    return [f"Used {', '.join(said)}, though labelled unlike the rows above."] if said else []


def _labels(body: Body, forms: np.ndarray) -> Labels:
    cells, first = body.grid.cells, min(body.places)
    place = next((p for p in range(first) if (cells[:, p] != "").any()), None)
    texts = np.full(len(cells), "", object) if place is None else cells[:, place]
    # Numbers are all alike, and so need no look each.
    codes, kinds = pd.factorize(np.where(read_column(texts)[0] >= Form.NUMBER, "0", texts))
    shapes = np.array(list(map(shape_of, kinds)))[codes]
    early = shapes[: max(len(cells) - _FOOTER, min(4, len(cells) - 1), 1)].tolist()
    usual, count = Counter(early).most_common(1)[0]
    alike = 3 * count >= 2 * len(early)

    among = forms[:, body.places.index(first)] == Form.WORD
    texts = np.where(among, cells[:, first], texts)
    named = np.zeros(len(cells), bool)
    for column in (texts, *cells.T[first:]):
        rows = [row for row, cell in enumerate(column) if _names_a_statistic(cell)]
        # Beside the numbers, only a column that holds little else has labels.
        if column is texts or (column != "").sum() <= 2 * len(rows) < len(cells):
            named[rows] = True
    unlike = among | ((shapes != usual) & alike)
    return Labels(texts, unlike, ~unlike & alike & ("9" in usual), named, usual)


def _names_a_statistic(cell: object) -> bool:
    return isinstance(cell, str) and not cell[:1].isdigit() and bool(_STATISTIC.fullmatch(cell))


def _calculated_footer(body: Body) -> int:
    """Where the last rows begin whose formulas take a range above, if the first rows' do not."""
    calculated = np.asarray(body.grid.aggregated[:, body.places].any(axis=1))
    start = len(calculated) - int(np.cumprod(calculated[::-1]).sum())
    return start if len(calculated) - start <= min(_FOOTER, start) else len(calculated)


def _footer(
    values: np.ndarray, hidden: np.ndarray, labels: Labels, gaps: np.ndarray
) -> tuple[int, bool]:
    """Where the rows begin that sum up those above them, and whether that is beyond doubt."""
    size = len(values)
    for start in range(max(size - _FOOTER, 2), size):
        rows = np.arange(start, size)
        if labels.numbered[rows].any():
            continue
        named = labels.named[rows]
        below_gap = gaps[rows].cumsum() > 0
        marked = below_gap | labels.unlike[rows] | named
        # Directly under the others, an unknown word may be the name of a control sample.
        apart = below_gap | (labels.unlike[rows] & (labels.texts[rows] == ""))
        limits = np.where(marked | _out_of_order(values, start), _MARKED, _PLAIN)
        counted = [values[:start], np.vstack([values[:start], hidden])] if len(hidden) else []
        for statistics in map(Statistics, counted or [values[:start]]):
            found = [
                statistics.match(values[row], None) if any_kind else statistics.match(values[row])
                for row, any_kind in zip(rows, marked, strict=True)
            ]
            chance, whole, computed = map(np.array, zip(*found, strict=True))
            sums_up = whole & (chance < np.where(named, _NAMED, limits))
            if (whole | named).all() and sums_up.any():
                sure = named | (apart & computed & (chance < _KNOWN))
                return start, bool(marked.all() and sure[0] and (sums_up & sure).any())
            if marked.all() and sums_up[0]:  # the other rows may be anything
                return start, False
    return size, True


def _subtotals(values: np.ndarray, labels: Labels, gaps: np.ndarray) -> list[int]:
    """Within the body, a row that is set apart may sum up its group, and the first row all."""
    size = len(values)
    labelled = (labels.unlike | labels.named)[:size]
    apart = (labelled | gaps | np.append(gaps[1:], gaps.any())) & ~labels.numbered[:size]
    rows, found = np.flatnonzero(apart)[:_EXAMINED], list[int]()
    for row in rows[rows > 1].tolist():
        groups = [*np.flatnonzero(gaps[: row - 1])[-1:], *(last + 1 for last in found[-1:])]
        above = (np.delete(values[:row], found, axis=0), *(values[first:row] for first in groups))
        match = min(Statistics(each).match(values[row]) for each in above)
        chance = match.chance * len(rows)
        if (chance < _MARKED and labels.named[row]) or (chance < _PLAIN and match.whole):
            found.append(row)
    if size > 3 and not labels.numbered[0]:
        match = Statistics(values[1:]).match(values[0])
        if match.whole and match.chance < (_MARKED if labelled[0] else _KNOWN):
            found.append(0)
    return found


def _by_label(labels: Labels, gaps: np.ndarray, values: np.ndarray) -> dict[int, str]:
    """The first or last rows whose label raises a doubt that arithmetic has not settled."""
    end, texts = len(gaps), [str(text) for text in labels.texts[: len(gaps)]]
    counts = Counter(texts)

    def is_doubtful(row: int) -> bool:
        if counts[texts[row]] > 1 or labels.numbered[row]:  # a category, or one of a series
            return False
        if _SUM_WORD.search(texts[row]) or (labels.named[row] and len(texts[row]) > 2):
            return True
        return texts[row].lower().startswith("source")

    def holds_a_sum(row: int) -> bool:
        """Beside a number of the usual size, such as a weighted mean. A standard has none."""
        above, own = values[:row], values[row]
        usual = (own > np.fmin.reduce(above)) & (own < np.fmax.reduce(above))
        summed = Statistics(above).match(own, ("sum",)).chance < _PLAIN
        return bool(texts[row]) and not labels.numbered[row] and summed and bool(usual.any())

    doubtful = [0] if end > 1 and _SUM_WORD.search(texts[0]) and is_doubtful(0) else []
    for row in range(end - 1, max(end - _FOOTER, 1) - 1, -1):
        if not is_doubtful(row):
            break
        doubtful.append(row)
    doubts = {
        row: f"is labelled {texts[row]!r:.40}, so it seems no observation" for row in doubtful
    }

    if end > 3 and holds_a_sum(end - 1):
        doubts.setdefault(end - 1, _SUSPECTED)

    last = _unlike_at_the_end(labels, end)
    set_apart = bool(last) and np.flatnonzero(gaps[1:]).tolist() == [last[0] - 1]
    if set_apart or labels.usual == "9":  # words are far from an index or from years
        doubts |= dict.fromkeys(last, "is set apart from the rows above, or labelled unlike them")
    return doubts


def _unlike_at_the_end(labels: Labels, end: int) -> list[int]:
    count = int(np.cumprod(labels.unlike[:end][::-1]).sum())
    return list(range(end - count, end)) if count <= _FOOTER else []


def _out_of_order(values: np.ndarray, row: int) -> bool:
    """Whether a column that has risen all the way falls back in this row."""
    steps = np.diff(values[: row + 1], axis=0)
    return row > 3 and bool(((steps[:-1] >= 0).all(axis=0) & (steps[-1] < 0)).any())
