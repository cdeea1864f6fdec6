"""Damped Newton steps from many starts. For a curve with one basin, that is the whole search."""

from typing import NamedTuple

import numpy as np

from jbea.core.draws import Key
from jbea.inference.fitting.candidates import Candidates
from jbea.inference.fitting.polish import polish
from jbea.inference.islands import first_draws
from jbea.inference.surface import Surface
from jbea.models.model import Model
from jbea.models.ranges import open_ranges

MOST_ROWS = 10_000  # past which populations, that see most rows only at their end, are quicker
_ENOUGH = 0.75  # of the descents, whose agreement ends the rest
_DRAWS = 2048  # as many as the populations begin with
_STARTS, _OPEN_STARTS = 32, 256  # the second without bounds, where few lie at the right scales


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
