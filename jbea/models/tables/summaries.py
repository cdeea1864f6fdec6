"""Rows among the observations that are none: totals, averages and their like.

Arithmetic tells them in any language, and their labels bear it out. To leave out a true observation
would be as wrong as to fit a total. So only a footer that is beyond doubt is left out, and any
other suspected row is refused.
"""

import math
from collections import Counter

import numpy as np

from jbea.models.tables.body import Body
from jbea.models.tables.cells import read_columns
from jbea.models.tables.labels import FOOTER, TOTAL, TOTAL_OR_MEAN, Labels, labels_of
from jbea.models.tables.statistics import Statistics, could_sum_up

# The chance that an observation matches a statistic, below which a row is suspected or known.
_PLAIN, _MARKED, _NAMED, _KNOWN = 3e-3, 0.03, 0.5, 1e-3
_CHAINED = 1e-5  # the same for all rows of a chain, of which many are tried
_GROUP = 200  # rows that an unlabelled subtotal may cover
_EXAMINED = 300  # rows that are tried as subtotals in each way, at most
_SUSPECTED = "seems to hold a total or an average of other rows"


def leave_out_summaries(body: Body, mark: str) -> list[str]:
    """Returns a remark on last rows that are unlike the others and are used all the same."""
    values = read_columns(body.grid.cells[:, body.places], mark)[1]
    hidden = read_columns(body.hidden, mark)[1]  # which a total may count
    labels, gaps = labels_of(body.grid.cells, min(body.places)), body.grid.gaps
    complete = np.isfinite(values).all(axis=1)

    subtotals = sorted({*_chain(values, labels), *_labelled_subtotals(values, labels, gaps)})
    end, known = _footer(values, hidden, labels, gaps)
    if (calculated := _calculated_footer(body)) < len(values):
        end, known = min(end, calculated), known or calculated <= end
    doubts = dict.fromkeys((row for row in subtotals if row < end), _SUSPECTED)
    if doubts or not known:
        doubts |= dict.fromkeys(range(end, len(values)), _SUSPECTED)
    doubts = _at_the_ends(values, labels, gaps[:end]) | doubts
    if refused := sorted(row for row in doubts if complete[row]):
        raise body.ask_for_rows(refused[0], doubts[refused[0]], without=list(doubts))

    last = [row for row in _unlike_at_the_end(labels, end) if complete[row]]
    said = [f"{body.reading.noun} {body.grid.lines[row]} ({labels.texts[row]:.20})" for row in last]
    # A suspected row that lacks a number is no observation under either reading.
    outside = np.array(sorted({*doubts, *range(end, len(values))}), int)
    body.leave_out(outside, "a summary of the rows above")
    return [f"Used {', '.join(said)}, though labelled unlike the rows above."] if said else []


def _calculated_footer(body: Body) -> int:
    """Where the last rows begin whose formulas take a range above, if the first rows' do not."""
    calculated = np.asarray(body.grid.aggregated[:, body.places].any(axis=1))
    start = len(calculated) - int(np.cumprod(calculated[::-1]).sum())
    return start if len(calculated) - start <= min(FOOTER, start) else len(calculated)


def _footer(
    values: np.ndarray, hidden: np.ndarray, labels: Labels, gaps: np.ndarray
) -> tuple[int, bool]:
    """Where the rows begin that sum up all above them, and whether that is beyond doubt."""
    size = len(values)
    for start in range(max(size - FOOTER, 2), size):
        rows, label = np.arange(start, size), labels.texts[start]
        if labels.numbered[rows].any() or (label and labels.texts.index(label) < start):
            continue
        named, below_gap = labels.named[rows], gaps[rows].cumsum() > 0
        labelled = labels.unlike[rows] | named
        if not (labelled[0] or below_gap[0]) and _goes_on(values, start):
            continue
        limits = np.where(labelled | below_gap | _out_of_order(values, start), _MARKED, _PLAIN)
        counted = [values[:start], np.vstack([values[:start], hidden])][: 1 + bool(len(hidden))]
        for statistics in map(Statistics, counted):
            any_kind = np.array([statistics.match(values[row], any_kind=True) for row in rows])
            chance, whole, computed = np.transpose([statistics.match(values[row]) for row in rows])
            sums_up = chance < np.where(named, _NAMED, limits)
            worded = labelled & [len(labels.texts[row]) > 1 for row in rows]
            suspected = sums_up | (worded & (any_kind[:, 0] < _MARKED))
            fitting = ((whole > 0) | named).all()
            if not ((suspected[0] or named[0]) and suspected.any() and (fitting or labelled.all())):
                continue
            # Directly under the others, an unknown word may be the name of a control sample.
            apart = below_gap | (labelled & [not labels.texts[row] for row in rows])
            sure = named | (apart & (computed > 0) & (chance < _KNOWN))
            marked = (labelled | below_gap).all()
            return start, bool(fitting and marked and sure[0] and (sums_up & sure).any())
    return size, True


def _goes_on(values: np.ndarray, row: int) -> bool:
    """Whether it is the next of even steps, as 3 after 1 and 2, or a replicate of the row above."""
    first, second, own = values[row - 2 : row + 1]
    stepped = (second != first) & np.isclose(own - second, second - first)
    return bool(row < 4 and stepped.any()) or int(np.sum(own == second)) >= max(len(own) - 1, 2)


def _out_of_order(values: np.ndarray, row: int) -> bool:
    """Whether a column that has risen all the way falls back in this row."""
    steps = np.diff(values[: row + 1], axis=0)
    return row > 3 and bool(((steps[:-1] >= 0).all(axis=0) & (steps[-1] < 0)).any())


def _chain(values: np.ndarray, labels: Labels) -> list[int]:
    """Rows that each sum up the group since the last, from the top to the end. No label is needed.

    One such row may be chance, but hardly a chain of them.
    """
    size, chains = len(values), {0: (0.0, list[int]())}  # by where the next group begins
    counts = Counter(labels.texts)
    for _ in range(_EXAMINED):
        if not chains:
            break
        start = min(chains)
        log_chance, rows = chains.pop(start)
        far_enough = size - start < 3 or len(rows) > FOOTER
        own = {labels.texts[row] for row in rows}
        labelled = len(own) == 1 and counts[own.pop()] == len(rows)  # alike, and unlike all others
        if (
            far_enough
            and len(rows) > 1
            and log_chance < math.log(_MARKED if labelled else _CHAINED)
        ):
            grand = Statistics(np.delete(values[:start], rows, axis=0))
            rest = range(start, min(start + 2, size))
            return rows + [row for row in rest if grand.match(values[row]).chance < _MARKED]
        for row in could_sum_up(values, start, _GROUP)[:FOOTER].tolist():
            chance = Statistics(values[start:row]).match(values[row]).chance
            if chance < _NAMED and not labels.numbered[row]:
                others = np.cumprod(labels.named[row + 1 : row + FOOTER]).sum()  # such as an SD
                link = log_chance + math.log(chance), [*rows, *range(row, row + others + 1)]
                chains[row + others + 1] = min(link, chains.get(row + others + 1, link))
    return []


def _labelled_subtotals(values: np.ndarray, labels: Labels, gaps: np.ndarray) -> list[int]:
    """Rows that a label or a blank line sets apart, and that sum up a group above them."""
    worded = np.array([bool(TOTAL_OR_MEAN.search(text)) for text in labels.texts]) | labels.named
    apart = (worded | labels.unlike | np.append(gaps[1:], gaps.any())) & ~labels.numbered
    rows, chances = np.flatnonzero(apart)[:_EXAMINED].tolist(), dict[int, float]()
    found: list[int] = []
    for row in (row for row in rows if row > 1):
        before = [*np.flatnonzero(worded[:row])[-1:], *found[-1:]]
        starts = [*np.flatnonzero(gaps[: row - 1])[-1:], *(last + 1 for last in before)]
        groups = (np.delete(values[:row], found, axis=0), *(values[first:row] for first in starts))
        match = min(Statistics(group).match(values[row]) for group in groups)
        chances[row], labelled = match.chance, labels.unlike[row] or match.computed
        if match.chance < (_NAMED if worded[row] else labelled * _KNOWN / len(rows)):
            found.append(row)

    # A label stands for a statistic in all its rows, or is a category, such as the grade "average".
    tried = Counter(labels.texts[row] for row in chances if worded[row])
    matched = Counter(labels.texts[row] for row in found if worded[row])
    meant = {text for text in tried if 3 * matched[text] > 2 * tried[text]}
    meant -= {labels.texts[row] for row in range(min(2, len(values)))}
    alone = {labels.texts[r] for r in found if tried[labels.texts[r]] == 1 and chances[r] > _MARKED}
    meant -= {text for text in alone if not TOTAL.search(text)}
    found = [row for row in found if not worded[row]]
    found += [row for row, text in enumerate(labels.texts) if text in meant]
    return found + [row + 1 for row in found if labels.named[row + 1 : row + 2].any()]


def _at_the_ends(values: np.ndarray, labels: Labels, gaps: np.ndarray) -> dict[int, str]:
    """Doubts on the first row and on the last before a footer, which no plain sum has settled."""
    end, texts = len(gaps), labels.texts
    counts = Counter(texts[:end])

    def is_worded(row: int) -> bool:
        alone = counts[texts[row]] == 1 and not labels.numbered[row]  # no category, and no series
        named = row > 0 and labels.named[row] and len(texts[row]) > 2
        return alone and bool(named or TOTAL_OR_MEAN.search(texts[row]))

    worded = [0] if end > 1 and is_worded(0) and TOTAL.search(texts[0]) else []
    last = range(end - 1, max(end - FOOTER, 1) - 1, -1)
    worded += last[: np.cumprod([is_worded(row) for row in last], dtype=int).sum()]
    doubts = {row: f"is labelled {texts[row]!r:.40}, so it seems no observation" for row in worded}

    if end > 3 and not labels.numbered[0]:
        chance = Statistics(values[1:end]).match(values[0]).chance
        if chance < (_MARKED if is_worded(0) else _KNOWN**2 if not texts[0] else _KNOWN):
            doubts[0] = _SUSPECTED
    if end > 3 and texts[end - 1] and not labels.numbered[end - 1]:
        # A sum beside a number of the usual size, such as a weighted mean. A standard has none.
        above, own = values[: end - 1], values[end - 1]
        usual = (own > np.fmin.reduce(above)) & (own < np.fmax.reduce(above))
        if usual.any() and Statistics(above).chance_of_a_sum(own) < _PLAIN:
            doubts.setdefault(end - 1, _SUSPECTED)

    unlike = _unlike_at_the_end(labels, end)
    set_apart = bool(unlike) and np.flatnonzero(gaps[1:]).tolist() == [unlike[0] - 1]
    if set_apart or labels.usual == "9":  # words are far from an index or from years
        doubts |= dict.fromkeys(unlike, "is set apart from the rows above, or labelled unlike them")
    return doubts


def _unlike_at_the_end(labels: Labels, end: int) -> list[int]:
    count = int(np.cumprod(labels.unlike[:end][::-1]).sum())
    return list(range(end - count, end)) if count <= FOOTER else []
