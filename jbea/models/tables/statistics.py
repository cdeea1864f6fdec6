"""Whether a row's numbers are statistics of other rows, and how likely that is by chance."""

import math
from typing import NamedTuple

import numpy as np


class Match(NamedTuple):
    """Attributes:
    chance: That an observation would be as close to one statistic in every column; 1 if it is not.
    whole: Whether each of its numbers is some statistic, though not the same.
    computed: Whether it bears the signs of a calculation, which a designed point such as the
        middle of a calibration does not: it is an exact sum, or has more decimals than the rows.
    """

    chance: float
    whole: bool
    computed: bool


class Statistics:
    def __init__(self, rows: np.ndarray) -> None:
        self._columns = [column[np.isfinite(column)] for column in rows.T]

    def match(self, row: np.ndarray, *, any_kind: bool = False) -> Match:
        """As a sum or a mean, unless `any_kind`. A column may hold the count, or a constant."""
        found, summed, finer = [], True, False
        for value, column in zip(row, self._columns, strict=True):
            if np.isfinite(value) and len(column) > 1:
                found.append(_matching(value, column))
                summed &= len(column) > 3 and bool(np.isclose(value, column.sum(), 1e-9, 0))
                finer |= _last_digit(value) < _shown(column)
        chances = [
            math.prod(each.get(kind, 1.0) for each in found)
            for kind in (set().union(*found) if any_kind else ("sum", "mean"))
            if all(each.keys() & {kind, "count", "constant"} for each in found)
        ]
        return Match(min(chances, default=1.0), all(found), all(found) and (summed or finer))

    def chance_of_a_sum(self, row: np.ndarray) -> float:
        """The same, for the columns in which it is the sum, whatever the others hold."""
        pairs = zip(row, self._columns, strict=True)
        found = (_matching(x, column) for x, column in pairs if np.isfinite(x) and len(column) > 1)
        return math.prod(each.get("sum", 1.0) for each in found)


def could_sum_up(values: np.ndarray, start: int, longest: int) -> np.ndarray:
    """The rows that are roughly the sum or mean of those from `start` on. It is a quick sieve."""
    rows = np.nan_to_num(values[start : start + longest + 1])
    sums, sizes = rows.cumsum(axis=0)[1:-1], np.arange(2, len(rows))[:, None]
    means, later = sums / sizes, rows[2:]
    slack = np.array([_shown(column) for column in rows.T]) + 1e-9 * np.abs(later)
    near = (np.abs(later - sums) <= slack * sizes) | (np.abs(later - means) <= slack + 0.05)
    return start + 2 + np.flatnonzero((near | (later == sizes) | (later == 0)).all(axis=1))


def _matching(value: float, column: np.ndarray) -> dict[str, float]:
    """The statistics that round to `value`, each with the chance that an observation does so."""
    size, mean, sd, shown = len(column), column.mean(), column.std(ddof=1), _shown(column)
    exact = {"count": size, "min": column.min(), "max": column.max()}
    if value == column.min() == column.max():
        return {"constant": 1.0}
    rounded = {"mean": mean, "sd": sd, "sem": sd / size**0.5}
    rounded |= {"population sd": column.std(), "variance": sd**2}
    quartiles = np.quantile(column, [0.25, 0.5, 0.75])
    rounded |= dict(zip(("lower quartile", "median", "upper quartile"), quartiles, strict=True))
    rounded["sum"] = column.sum()
    # The rows may be shown with fewer digits than were added up.
    blur = dict.fromkeys(rounded, shown / size**0.5) | {"sum": shown * size**0.5}
    # Cauchy's density, since an observation may lie far out.
    density = max(sd, shown) / np.pi / (max(sd, shown) ** 2 + (value - mean) ** 2)
    found, digit = {}, min(_last_digit(value), shown)
    for name, statistic in (exact | rounded).items():
        slack = _last_digit(value) / 2 + (blur[name] if shown < 1 else 0) if name in rounded else 0
        if abs(value - statistic) <= slack + 1e-9 * abs(value):
            # An extreme or a quantile is often the value of another observation.
            repeated = name != "mean" and value in column
            found[name] = min(1 / size if repeated else max(2 * slack, digit) * density, 1.0)
    return found


def _shown(column: np.ndarray) -> float:
    return min(map(_last_digit, column[:20]), default=1.0)


def _last_digit(value: float) -> float:
    """The place of its last decimal, or 1 for a whole number."""
    decimals = np.format_float_positional(value, 12, fractional=False, trim=".").partition(".")[2]
    return 10.0 ** -len(decimals)
