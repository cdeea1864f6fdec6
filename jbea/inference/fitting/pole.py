"""A point at which a density is infinite, as a likelihood is where a scale shrinks onto one datum.

Near a pole the density is a negative power of the distance. So its logarithm gains the same amount
each time that the distance is divided by 4, down to what floats resolve. Toward any peak of finite
height, those gains die away.
"""

from collections.abc import Iterator

import numpy as np

from jbea.inference.surface import Surface

_DISTANCES = 4.0 ** np.arange(-4, 5)  # as multiples of the middle one
_SPACINGS = 2**12  # of the floats, which the middle distance covers at least
_TINY = 1e-145  # and it is at least this, so that the square of each distance is a float
_VANISHING = 1e-8  # of its spread at the start, below which a coordinate may be on its way to 0
_LEAST_GAIN = 1e-3  # of the log likelihood, from one distance to the next
_ALIKE = 1.2  # the factor within which all gains must lie


@np.errstate(all="ignore")
def pole_near(surface: Surface, x: np.ndarray) -> dict[int, float]:
    """Returns the place of a pole in each coordinate that leads to it. Without one it is empty."""
    pole: dict[int, float] = {}
    for place, offset in _approaches(surface, x):
        values = surface(place + np.outer(_DISTANCES, offset))
        gains = -np.diff(values) * surface.unit_power(values[0])
        if gains.min() > _LEAST_GAIN and gains.max() < _ALIKE * gains.min():
            pole = {int(axis): float(place[axis]) for axis in np.flatnonzero(offset)} | pole
    return dict(sorted(pole.items()))


def _approaches(surface: Surface, x: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields places where a pole may be, each with the offset of a point near it.

    Along each coordinate these are its bounds, and `x` itself from both sides. Coordinates that
    are all near 0 may also shrink together, as effects do with their scale in a hierarchy.
    """
    for axis, moving in enumerate(np.eye(len(x), dtype=bool)):
        ends = (surface.low[axis], 1), (surface.high[axis], -1), (x[axis], 1), (x[axis], -1)
        for end, side in ends:
            distance = max(abs(x[axis] - end), _SPACINGS * np.spacing(abs(end)), _TINY)
            if np.isfinite(end):
                yield np.where(moving, end, x), moving * side * distance
    vanishing = np.where(np.abs(x) < _VANISHING * surface.spread, x, 0)
    if vanishing.any():
        yield x - vanishing, vanishing * max(_TINY / np.abs(vanishing).max(), 1)
