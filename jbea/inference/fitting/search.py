"""The refinement of a fit's candidates, by scans and by a search on the outliers."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jbea.inference.fitting.descents import Descents
from jbea.inference.fitting.outliers import with_rivals_from_outliers
from jbea.inference.fitting.polish import Candidates, polish
from jbea.inference.fitting.populations import Populations
from jbea.inference.fitting.scan import Scan, knots_of, scan
from jbea.inference.surface import SAFETY_FACTOR, Rounding, Surface
from jbea.models.parameters import given_bounds, open_ranges

_SCANS = 4  # each from the better point that the last has found
_NEARLY_AS_GOOD = 1.92  # a mode this close in log likelihood lies inside the 95% confidence region
_AGREEMENT, _OPEN_AGREEMENT = 0.5, 0.125  # of the descents, with and without bounds


class Scans(NamedTuple):
    """What repeated scans have found.

    Attributes:
        rounding: What is resolved about the best candidate.
        last: The scan through that candidate.
        exhausted: Whether that scan was fine enough everywhere, and found nothing better.
    """

    candidates: Candidates
    rounding: Rounding
    last: Scan
    exhausted: bool


@dataclass(frozen=True, kw_only=True)
class Search:
    """What a search has found, and how surely.

    Attributes:
        populations: What they have found, or None if descents were enough.
        agreeing: How many of the `tried` populations, or else descents, reached the best value.
        improved: Whether the best is from another search, and the populations had missed it.
        by_outliers: Whether they had missed it, and the search on the outliers found it.
        descended: How many descents reached the best value, beside populations.
        linear: Whether descents alone have searched, and all parameters enter linearly.
        lacks_bounds: Whether populations have searched a parameter that has no bound, and that
            is not known to enter linearly.
    """

    surface: Surface
    scans: Scans
    agreeing: int
    tried: int
    evaluations: float
    populations: Populations | None = None
    improved: bool = False
    by_outliers: bool = False
    descended: int = 0
    linear: bool = False
    lacks_bounds: bool = False

    @functools.cached_property
    def candidates(self) -> Candidates:
        """All candidates, with the best first."""
        return self.scans.candidates.ranked()

    @property
    def rounding(self) -> Rounding:
        return self.scans.rounding


def _scan_repeatedly(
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


def refine_descents(descents: Descents, seed: int) -> Search | None:
    """Returns None unless enough reach one value, and no other search finds a better one."""
    surface, draws, ends, linear = descents
    ends, tried = ends.ranked(), len(ends.x)
    if not (np.isfinite(ends.values[0]) and ends.converged[0]):
        return None
    tolerance = surface.rounding(ends.best).tolerance
    agreeing = int(ends.at_least(ends.highest - tolerance).sum())
    if agreeing < (_OPEN_AGREEMENT if open_ranges(surface.model) else _AGREEMENT) * tried:
        return None
    level = ends.highest + tolerance
    if not linear.all():
        ends = with_rivals_from_outliers(surface, ends, seed)
    scans = _scan_repeatedly(surface, ends, knots_of(draws, surface), most=1, polished=True)
    if not scans.exhausted or ends.highest > level:
        return None
    return Search(
        surface=surface,
        scans=scans,
        agreeing=agreeing,
        tried=tried,
        evaluations=surface.evaluations,
        linear=bool(linear.all()),
    )


def refine_populations(
    populations: Populations, descents: Descents | None, seed: int, *, polished: bool
) -> Search:
    """Scans through the best candidate of the populations, or of descents that ended higher."""
    surface, candidates = populations.surface, populations.candidates
    if descents:
        level = candidates.highest + surface.rounding(candidates.best).tolerance
        candidates = candidates.joined(descents.ends.above(level))
    before = candidates.highest
    if polished:
        candidates = with_rivals_from_outliers(surface, candidates, seed)
    scans = _scan_repeatedly(surface, candidates, populations.knots, most=_SCANS, polished=polished)
    highest, tolerance = scans.candidates.highest, scans.rounding.tolerance
    improved = bool(highest > populations.candidates.highest + tolerance)
    return Search(
        surface=surface,
        scans=scans,
        agreeing=populations.agreeing,
        tried=populations.tried,
        evaluations=populations.evaluations,
        populations=populations,
        improved=improved,
        by_outliers=before < highest - tolerance <= candidates.highest,
        descended=int(descents.ends.at_least(highest - tolerance).sum()) if descents else 0,
        lacks_bounds=_lacks_bounds(surface, descents),
    )


def _lacks_bounds(surface: Surface, descents: Descents | None) -> bool:
    """A parameter that enters linearly needs none, since one step finds it at any scale."""
    if not open_ranges(surface.model):
        return False
    if not descents:
        return True
    ends = given_bounds(surface.model, surface.like, surface.low, surface.high)
    return bool((np.isinf(ends).any(0) & ~descents.linear).any())


def distinct_modes(search: Search, gap: float = _NEARLY_AS_GOOD) -> list[int]:
    """Returns the indices of the distinct optima whose log likelihood is within `gap` of the best.

    Two are distinct if the surface dips between them. Equally good ones are in the order of the
    first parameter in which they differ, so that the first does not depend on the seed.
    """
    x, values, converged = search.candidates
    surface, best = search.surface, values[0]
    tolerance = search.rounding.tolerance
    close = (best - values) * surface.unit_power(best) < gap
    left = np.union1d([0], np.flatnonzero(close & converged))
    chosen = []
    while left.size:
        first, left = left[0], left[1:]
        chosen.append(int(first))
        if left.size:
            between = [surface(x[first] + t * (x[left] - x[first])) for t in (0.31, 0.5)]
            left = left[np.min(between, 0) < values[left] - SAFETY_FACTOR * tolerance]

    def order(first: int, second: int) -> int:
        a, b = x[[first, second]]
        gaps = np.maximum(best - values[[first, second]], tolerance)
        swapped = surface(a + np.diag(b - a))
        apart = swapped < values[first] - SAFETY_FACTOR * tolerance
        return int(np.sign(gaps[0] - gaps[1] or (a - b)[apart.argmax()]))

    return sorted(chosen, key=functools.cmp_to_key(order))
