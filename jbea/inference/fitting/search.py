"""The end of a fit's search: scans look for a better point than those that were found."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jbea.engine.checkpoint import journal
from jbea.inference.fitting.candidates import Candidates
from jbea.inference.fitting.descents import Descents
from jbea.inference.fitting.polish import polish
from jbea.inference.fitting.populations import Populations
from jbea.inference.fitting.scan import Scan, knots_of, scan
from jbea.inference.surface import CLEARLY, Rounding, Surface
from jbea.models.ranges import open_ranges

_SCANS = 4  # each from the better point that the last has found
_RIVAL = 1.92  # a mode this close in log likelihood lies inside the 95% confidence region
_MOSTLY, _MOSTLY_OPEN = 0.5, 0.125  # the share of descents that must agree, with and without bounds


class Scans(NamedTuple):
    """Attributes:
    last: The scan through the best candidate.
    exhausted: Whether that was fine enough everywhere, and found nothing better.
    """

    candidates: Candidates
    rounding: Rounding  # about the best of them
    last: Scan
    exhausted: bool


@dataclass(frozen=True, kw_only=True)
class Search:
    """What a search has found, and how surely.

    Attributes:
        populations: None if descents were enough.
        agreeing: How many of the `tried` populations, or else descents, reached the best value.
        improved: Whether the best is from a scan or a descent, and the populations had missed it.
        descended: How many descents reached the best value, beside populations.
    """

    surface: Surface
    scans: Scans
    agreeing: int
    tried: int
    evaluations: float
    populations: Populations | None = None
    improved: bool = False
    descended: int = 0

    @functools.cached_property
    def candidates(self) -> Candidates:
        """The best first."""
        return self.scans.candidates.ranked()

    @property
    def rounding(self) -> Rounding:
        return self.scans.rounding


def _scanned(
    surface: Surface, candidates: Candidates, knots: list[np.ndarray], *, most: int, polished: bool
) -> Scans:
    """Scans through the best candidate, and again if that finds a better one, up to `most`."""
    rounding = surface.rounding(candidates.best)
    for _ in range(most):
        highest = candidates.highest
        last = scan(surface, candidates.best, knots, rounding.tolerance)
        if len(peaks := last.x):
            unpolished = Candidates(peaks, surface(peaks), np.zeros(len(peaks), bool))
            candidates = candidates.joined(polish(surface, peaks) if polished else unpolished)
        if candidates.highest <= highest + rounding.tolerance:
            return Scans(candidates, rounding, last, exhausted=bool(last.resolved.all()))
        rounding = surface.rounding(candidates.best)
    return Scans(candidates, rounding, last, exhausted=False)


def by_descents(descents: Descents) -> Search | None:
    """None unless most of them reach one value, and a scan through it finds nothing better."""
    surface, draws, ends = descents
    ends, tried = ends.ranked(), len(ends.x)
    if not (np.isfinite(ends.values[0]) and ends.resting[0]):
        return None
    agreeing = int(ends.at_least(ends.highest - surface.rounding(ends.best).tolerance).sum())
    if agreeing < (_MOSTLY_OPEN if open_ranges(surface.model) else _MOSTLY) * tried:
        return None
    scans = _scanned(surface, ends, knots_of(draws, surface), most=1, polished=True)
    if not scans.exhausted:
        return None
    return Search(
        surface=surface,
        scans=scans,
        agreeing=agreeing,
        tried=tried,
        evaluations=surface.evaluations,
    )


def by_populations(evolved: Populations, descents: Descents | None, *, polished: bool) -> Search:
    """Descents that ended higher than the populations join their candidates."""
    surface, candidates = evolved.surface, evolved.candidates
    if descents:
        level = candidates.highest + surface.rounding(candidates.best).tolerance
        candidates = candidates.joined(descents.ends.chosen(descents.ends.values > level))
    scans = _scanned(surface, candidates, evolved.knots, most=_SCANS, polished=polished)
    highest, tolerance = scans.candidates.highest, scans.rounding.tolerance
    if improved := bool(highest > evolved.candidates.highest + tolerance):
        journal.remembered("an optimum from a scan", dict)  # no stored clones are about this one
    return Search(
        surface=surface,
        scans=scans,
        agreeing=evolved.agreeing,
        tried=evolved.tried,
        evaluations=evolved.evaluations,
        populations=evolved,
        improved=improved,
        descended=int(descents.ends.at_least(highest - tolerance).sum()) if descents else 0,
    )


def modes(found: Search) -> list[int]:
    """The candidates that are distinct optima and nearly as good as the best.

    Two are distinct if the surface dips between them. Equally good ones are in the order of the
    first parameter in which they differ, so that the first does not depend on the seed.
    """
    x, values, resting = found.candidates
    surface, best = found.surface, values[0]
    tolerance = found.rounding.tolerance
    close = (best - values) * surface.unit(best) < _RIVAL
    left = np.union1d([0], np.flatnonzero(close & resting))
    chosen = []
    while left.size:
        first, left = left[0], left[1:]
        chosen.append(int(first))
        if left.size:
            between = [surface(x[first] + t * (x[left] - x[first])) for t in (0.31, 0.5)]
            left = left[np.min(between, 0) < values[left] - CLEARLY * tolerance]

    def order(first: int, second: int) -> int:
        a, b = x[[first, second]]
        gaps = np.maximum(best - values[[first, second]], tolerance)
        swapped = surface(a + np.diag(b - a))
        apart = swapped < values[first] - CLEARLY * tolerance
        return int(np.sign(gaps[0] - gaps[1] or (a - b)[apart.argmax()]))

    return sorted(chosen, key=functools.cmp_to_key(order))
