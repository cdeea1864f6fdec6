"""Whether a row's numbers are statistics of other rows, and how likely that is by chance."""

from typing import NamedTuple

import numpy as np


class Match(NamedTuple):
    """Attributes:
    chance: That an observation would match one statistic as well, in the columns where it does.
    whole: Whether each of its numbers is some statistic.
    computed: Whether it bears the signs of a calculation, which a designed point such as the
        middle of a calibration does not: it is an exact sum, or has more decimals than the rows.
    """

    chance: float
    whole: bool
    computed: bool


class Statistics:
    def __init__(self, rows: np.ndarray) -> None:
        self._columns = [column[np.isfinite(column)] for column in rows.T]

    def match(self, row: np.ndarray, kinds: tuple[str, ...] | None = ("sum", "mean")) -> Match:
        """Only these `kinds` of statistic give the chance, or with None any."""
        chances: dict[str, float] = {}
        whole, summed, finer = True, True, False
        for value, column in zip(row, self._columns, strict=True):
            if not np.isfinite(value) or len(column) < 2:
                continue
            found = _matching(value, column)
            whole = whole and bool(found)
            summed = summed and len(column) > 3 and bool(np.isclose(value, column.sum(), 1e-9, 0))
            finer = finer or _last_digit(value) < _shown(column)
            for name in found.keys() & (kinds or found):
                chances[name] = chances.get(name, 1.0) * found[name]
        return Match(min(chances.values(), default=1.0), whole, whole and (summed or finer))


def _matching(value: float, column: np.ndarray) -> dict[str, float]:
    """The statistics that round to `value`, each with the chance that an observation does so."""
    size, mean, sd, shown = len(column), column.mean(), column.std(ddof=1), _shown(column)
    exact = {"count": size, "min": column.min(), "max": column.max()}
    rounded = {"mean": mean, "sd": sd, "sem": sd / size**0.5}
    rounded |= {"population sd": column.std(), "variance": sd**2}
    quartiles = np.quantile(column, [0.25, 0.5, 0.75])
    rounded |= dict(zip(("lower quartile", "median", "upper quartile"), quartiles, strict=True))
    if np.count_nonzero(column) > 2:  # 0, 1, 2 are followed by their sum in any table
        rounded["sum"] = column.sum()
    # The rows may be shown with fewer digits than were added up.
    blur = dict.fromkeys(rounded, shown / size**0.5) | {"sum": shown * size**0.5}
    # Cauchy's density, since an observation may lie far out.
    density = sd / np.pi / (sd**2 + (value - mean) ** 2) if sd else float(value == mean) * 1e9
    found = {}
    for name, statistic in (exact | rounded).items():
        slack = _last_digit(value) / 2 + (blur[name] if shown < 1 else 0) if name in rounded else 0
        if abs(value - statistic) <= slack + 1e-9 * abs(value):
            # An extreme or a quantile is often the value of another observation.
            repeated = name not in ("sum", "mean") and value in column
            found[name] = min(1 / size if repeated else max(2 * slack, shown) * density, 1.0)
    return found


def _shown(column: np.ndarray) -> float:
    return min(map(_last_digit, column[:20]))


def _last_digit(value: float) -> float:
    """The place of its last decimal, or 1 for a whole number."""
    decimals = np.format_float_positional(value, 12, fractional=False, trim=".").partition(".")[2]
    return 10.0 ** -len(decimals)
