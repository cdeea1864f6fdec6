"""The parameters that enter a least-squares curve linearly, which one Newton step solves for.

A start is then judged by the best that its other parameters allow, as in the variable projection
of Golub and Pereyra. A period or a rate is right far more often than its amplitude is too.
"""

import numpy as np

from jbea.inference.fitting.polish import local_model
from jbea.inference.surface import Surface

_SAME = 1e-9  # of the diagonal of a Hessian, by which rounding may change its entries
_DAMPING = 1e-12  # where each curvature is 1, so that two equal terms get no opposite amplitudes


def linear_coordinates(surface: Surface, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns flags of coordinates in which together the surface is a parabola.

    Their block of the Hessian must stay the same when they move from one point to the other.
    """
    size = len(first)
    moved = np.where(np.eye(size, dtype=bool), second, first)
    base, *others = surface.derivatives(np.vstack([first, moved]))[1]
    scale = np.sqrt(np.abs(np.outer(np.diag(base), np.diag(base))))
    linear = np.zeros(size, bool)
    changed = [~(np.abs(other - base) < _SAME * scale) for other in others]
    for index in range(size):
        joined = linear | (np.arange(size) == index)
        if not any(changed[each][np.ix_(joined, joined)].any() for each in np.flatnonzero(joined)):
            linear = joined
    return linear


@np.errstate(all="ignore")
def solved(surface: Surface, x: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Returns the points with the best values of those coordinates.

    One that would leave the box stays on its bound, and the others are solved for again.
    """
    x, free = x.copy(), np.tile(linear, (len(x), 1))
    rows = np.arange(len(x))
    while rows.size:
        step = local_model(surface, x[rows], pinned=~free[rows])[0].damped_step(_DAMPING)
        wanted = x[rows] + np.where(free[rows], np.nan_to_num(step), 0)
        x[rows] = np.clip(wanted, surface.low, surface.high)
        held = x[rows] != wanted
        free[rows] &= ~held
        rows = rows[held.any(1) & free[rows].any(1)]
    return x
