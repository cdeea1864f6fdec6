"""A fit's search: descents from many starts, and scans for a better point than was found."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jbea.core.draws import Key
from jbea.inference.fitting.polish import Candidates, polish
from jbea.inference.fitting.populations import Populations
from jbea.inference.fitting.scan import Scan, knots_of, scan
from jbea.inference.islands import first_draws
from jbea.inference.surface import CLEARLY, Rounding, Surface
from jbea.models.model import Model
from jbea.models.parameters import open_ranges

MOST_ROWS = 10_000  # past which populations, that see most rows only at their end, are quicker
_ENOUGH = 0.75  # of the descents, whose agreement ends the rest
_DRAWS = 2048  # as many as the populations begin with
_STARTS, _OPEN_STARTS = 32, 256  # the second without bounds, where few lie at the right scales

_SCANS = 4  # each from the better point that the last has found
_RIVAL = 1.92  # a mode this close in log likelihood lies inside the 95% confidence region
_MOSTLY, _MOSTLY_OPEN = 0.5, 0.125  # the share of descents that must agree, with and without bounds


class Descents(NamedTuple):
    surface: Surface
    draws: np.ndarray  # from the starting distribution
    ends: Candidates


def descend(model: Model, key: Key) -> Descents:
    """Half start from the best draws, and half from any of the better half."""
    draws, like = first_draws(model, _DRAWS, key)
    spread = np.abs(draws - draws.mean(0)).mean(0)
    surface = Surface(model, like, np.where(spread > 0, spread, 1), with_prior=False)
    order = np.argsort(-(heights := surface(draws)))
    half = (_OPEN_STARTS if open_ranges(model) else _STARTS) // 2
    others = np.linspace(half, max(np.isfinite(heights).sum() // 2, 2 * half), half).astype(int)
    starts = draws[order[[*range(half), *others]]]
    return Descents(surface, draws, polish(surface, starts, enough=_ENOUGH))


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
    improved = bool(highest > evolved.candidates.highest + tolerance)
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
