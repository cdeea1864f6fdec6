"""The starts of a regression's fit: damped Newton steps from many random points."""

from typing import NamedTuple

import numpy as np

from jbea.core.draws import Key
from jbea.inference.fitting.linear import linear_coordinates, solved
from jbea.inference.fitting.polish import Candidates, polish
from jbea.inference.islands import first_draws
from jbea.inference.surface import Surface
from jbea.models.model import Model
from jbea.models.parameters import open_ranges

_ENOUGH = 0.75  # of the descents, whose agreement ends the rest
_DRAWS = 2048  # as many as the populations begin with
_STARTS, _OPEN_STARTS = 32, 256  # the second without bounds, where few lie at the right scales
_SOLVED_ROWS = 2**19  # rows times draws, for which the linear parameters are solved
_SOLVED_STARTS = 4


class Descents(NamedTuple):
    surface: Surface
    draws: np.ndarray  # from the starting distribution
    ends: Candidates
    linear: np.ndarray = np.array(False)  # which coordinates enter linearly

    def distinct_ends(self, most: int) -> np.ndarray:
        """Returns the best ends, with only one for each whole number of the log likelihood."""
        ends = self.ends.ranked()
        heights = np.round(ends.values * self.surface.unit_power(ends.highest))
        return np.asarray(ends.x[np.sort(np.unique(heights, return_index=True)[1])[:most]])


def descend(model: Model, key: Key) -> Descents:
    """Polishes some random draws: the best ones, and as many from all over the better half.

    The draws that are best once their linear parameters are solved for are polished too. They lie
    close together, so their agreement shows nothing, and they count only where they end higher.
    """
    draws, like = first_draws(model, _DRAWS, key)
    spread = np.abs(draws - draws.mean(0)).mean(0)
    surface = Surface(model, like, np.where(spread > 0, spread, 1), with_prior=False)
    order = np.argsort(-(heights := surface(draws)))
    linear = linear_coordinates(surface, *draws[order[:2]])
    half = (_OPEN_STARTS if open_ranges(model) and not linear.all() else _STARTS) // 2
    others = np.linspace(half, max(np.isfinite(heights).sum() // 2, 2 * half), half).astype(int)
    starts = draws[order[[*range(half), *others]]]
    ends = polish(
        surface, solved(surface, starts, linear) if linear.all() else starts, enough=_ENOUGH
    )
    if linear.any() and not linear.all():
        more = solved(surface, draws[: _SOLVED_ROWS // model.rows], linear)
        rivals = polish(surface, more[np.argsort(-surface(more))[:_SOLVED_STARTS]])
        level = ends.highest + surface.rounding(rivals.best).tolerance
        ends = ends.joined(rivals.above(level))
    return Descents(surface, draws, ends, linear)
