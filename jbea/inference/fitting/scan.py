"""Scans along each parameter through a point, as finely as the surface turns there.

Populations agree on the widest basin. A period or a frequency may have a better one that fills a
millionth of its range, which only a grid finds.
"""

import functools
from typing import NamedTuple

import numpy as np

from jbea.inference.surface import SAFETY_FACTOR, Surface
from jbea.results import Arrays

_SEGMENTS = 16  # of equal mass under the starting distribution, that a scan begins with
_RATIO, _SMALLEST = 16, 1e-12  # toward 0, the factor between two knots, and the last of them
_WIDE = 1e3  # a narrower range gets as many of those knots as one this wide
_POINTS = 64  # in a segment
_PEAKS = 8  # in a segment, past which it is cut up: unresolved values have one in three points
_CUTS = 4  # the parts into which it is cut
_WORK = 2**28  # evaluations of one row in a scan of one parameter: a few seconds
_LEAST_ROWS = 64  # that a point counts for, as it costs time on the host too
_RUGGED = 8  # other peaks along one parameter: a curve with a few bumps makes fewer
_BATCH = 4096
_KEPT = 24  # peaks of a scan that are worth a polish


class Scan(NamedTuple):
    x: np.ndarray  # the highest peaks but the point's own
    peaks: np.ndarray  # how many there were, for each parameter
    resolved: np.ndarray  # whether the grid was fine enough everywhere, for each parameter

    @property
    def rugged(self) -> np.ndarray:
        return np.asarray(self.peaks >= _RUGGED)


def knots_of(draws: np.ndarray, surface: Surface) -> list[np.ndarray]:
    """Returns the ends of the segments to scan in each coordinate, from the first draws."""
    knots = np.quantile(draws, np.linspace(0, 1, _SEGMENTS + 1), 0)
    for end, inner, bound in ((0, 1, surface.low), (-1, -2, surface.high)):
        near = np.abs(bound - knots[end]) <= np.abs(knots[inner] - knots[end])
        knots[end] = np.where(near, bound, knots[end])
    return [np.union1d(each, _toward_zero(each)) for each in knots.T]


def _toward_zero(knots: np.ndarray) -> np.ndarray:
    """Returns knots that shrink toward 0: in a range of 1e20, all that matters may lie there."""
    width = knots[-1] - knots[0]
    count = np.log(max(width, _WIDE) / _SMALLEST) / np.log(_RATIO)
    distances = width / float(_RATIO) ** np.arange(1, count)
    both = np.concatenate([-distances, distances])
    inside = (knots[0] < both) & (both < knots[-1]) & (knots[0] <= 0 <= knots[-1])
    return np.asarray(both[inside])


def scan(surface: Surface, point: np.ndarray, knots: list[np.ndarray], tolerance: float) -> Scan:
    """Varies one coordinate of `point` at a time. Peaks must stand well above the `tolerance`."""
    noise, value = SAFETY_FACTOR * tolerance, surface(point[None])
    axes = [
        surface.searched(
            "a scan",
            [point, value, axis, ends, noise],
            functools.partial(_scan_axis, surface, point, axis, ends, noise),
        )
        for axis, ends in enumerate(knots)
    ]
    return Scan(*(np.concatenate([each[name] for each in axes]) for name in Scan._fields))


def _scan_axis(
    surface: Surface, point: np.ndarray, axis: int, knots: np.ndarray, noise: float
) -> Arrays:
    """Returns the fields of a `Scan` for one axis, and the `values` of its peaks.

    A segment with many peaks is scanned finer.
    """

    def placed(entries: np.ndarray) -> np.ndarray:
        return np.where(np.arange(len(point)) == axis, entries[:, None], point)

    starts, widths = knots[:-1], np.diff(knots)
    left, found, resolved = _WORK // max(surface.model.rows, _LEAST_ROWS), [], True
    while len(starts):
        grid = starts[:, None] + widths[:, None] * np.arange(-1, _POINTS + 1) / _POINTS
        batch = _BATCH if grid.size > _BATCH else 32
        values, left = surface(placed(grid.ravel()), batch).reshape(grid.shape), left - grid.size
        middle, before, after = values[:, 1:-1], values[:, :-2], values[:, 2:]
        peak = (middle > before) & (middle >= after) & np.isfinite(middle)
        rounding = noise + 1e-9 * np.abs(np.where(peak, middle, 0))
        peak &= middle - rounding > np.minimum(before, after)
        rough = peak.sum(1) > _PEAKS
        if rough.sum() * _CUTS * _POINTS > left:
            rough, resolved = np.zeros_like(rough), not rough.any()
        peak &= ~rough[:, None] & ~((grid[:, :-2] < point[axis]) & (point[axis] < grid[:, 2:]))
        found.append(np.stack([middle[peak], grid[:, 1:-1][peak]]))
        starts = (starts[rough, None] + widths[rough, None] * np.arange(_CUTS) / _CUTS).ravel()
        widths = np.repeat(widths[rough] / _CUTS, _CUTS)
    heights, entries = np.concatenate(found, 1)
    highest = np.argsort(-heights)[:_KEPT]
    return {
        "x": placed(entries[highest]),
        "values": heights[highest],
        "peaks": np.array([len(heights)]),
        "resolved": np.array([resolved]),
    }
