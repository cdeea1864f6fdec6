"""What the words in a table's rows tell of them: which are alike, and which name a statistic."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from jbea.models.tables.cells import Form, is_value, read_column

FOOTER = 12  # rows, at most
_TOTALS = (
    "(sub)?totals?|sum|summe|(ins)?gesamt|somme|suma|soma|totale|totaal|итого|всего|合[計计]|总计"
)
_MEANS = "(geo)?mean|average|avg|overall|mittelwert|moyenne|ensemble|promedio|平均"
_OTHERS = r"median|min(imum)?|max(imum)?|sd|st\.?d\.? ?(dev|ev|err)?|sem?|count|n|all|%? ?cv ?%?"
TOTAL = re.compile(rf"\b({_TOTALS})\b", re.IGNORECASE)
TOTAL_OR_MEAN = re.compile(rf"\b({_TOTALS}|{_MEANS})\b|^source\b", re.IGNORECASE)
_DIGITS = re.compile(r"\d+")
_STATISTIC = re.compile(rf"({_TOTALS}|{_MEANS}|{_OTHERS})[.:]?\s*(\(.*\))?:?", re.IGNORECASE)


class Labels(NamedTuple):
    """Attributes:
    texts: Each row's label, left of its numbers or among them.
    unlike: Whether that has another shape than those of the first rows.
    numbered: Whether it has their shape, and that holds a number, as S7 after S6.
    named: Whether it is the name of a statistic, such as "Total" or "SD".
    usual: The shape of the first rows' labels.
    """

    texts: list[str]
    unlike: np.ndarray
    numbered: np.ndarray
    named: np.ndarray
    usual: str


def shape_of(label: object) -> str:
    """What like labels share: `A1` and `B12` give `a9`, any words `w`, and any number `9`."""
    if is_value(label):
        return "9"
    words = re.sub(r"[^\W\d]{2,}(\W+[^\W\d]+)*", "\0", str(label))
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]", "a", words)).replace("\0", "w")


def labels_of(cells: np.ndarray, first: int) -> Labels:
    """`first` is the leftmost column that is used."""
    size = len(cells)
    left = [column for column in cells.T[:first] if (column != "").any()]
    texts = left[0] if left else np.full(size, "", object)
    # With each run of digits as one, a million labels are of a few kinds.
    codes, kinds = pd.factorize(np.array([_DIGITS.sub("1", str(text)) for text in texts], object))
    shapes = np.array(list(map(shape_of, kinds)), object)[codes]
    early = shapes[: max(size - FOOTER, min(4, size - 1), 1)].tolist()
    usual, count = Counter(early).most_common(1)[0]
    alike = 3 * count >= 2 * len(early)

    among = read_column(cells[:, first])[0] == Form.WORD
    texts = np.where(among, cells[:, first], texts)
    for place, column in enumerate(cells.T):
        # To the right of the numbers, only a column that holds little else has labels.
        if place < first or (filled := (column != "").sum()) < size:
            rows = [row for row, cell in enumerate(column) if _names_a_statistic(cell)]
            if place < first or filled <= 2 * len(rows) < size:
                texts[rows] = column[rows]
    named = np.array(list(map(_names_a_statistic, texts)), bool)
    unlike = among | ((shapes != usual) & alike)
    numbered = ~unlike & ~named & alike & ("9" in usual)
    return Labels(list(map(str, texts)), unlike, numbered, named, usual)


def _names_a_statistic(cell: object) -> bool:
    return isinstance(cell, str) and not cell[:1].isdigit() and bool(_STATISTIC.fullmatch(cell))
