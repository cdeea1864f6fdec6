"""Whether a posterior exists, and which of its parameters have a variance.

Draws show a tail only as far as they reach, so the density is also followed along rays. If it has
no finite integral along the parallel lines through two of the draws, then it has none in all.
"""

import enum
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jbea.inference.modes.density import Density
from jbea.inference.modes.search import FLOOR
from jbea.numerics.bijectors import TailBijector
from jbea.numerics.effective_size import kish_ess
from jbea.numerics.tails import heavy_tailed, upper_tail
from jbea.results import Fault, Status

_RADII = 2.0 ** np.array([2, 3, 4, 5, 6, 7, 8, 10, 13, 17, 22, 28, 35])  # in widths of the draws
_AXES, _OUTERMOST = 128, 8  # that are followed, at most; and rays through the outermost draws
_ENOUGH = 1000  # draws, for a centre and a width
_DEEPEST = 200  # the fall of the log density, after which a ray is left
_FAR, _LEAST = 64, 32  # the radii that a ray must reach, to tell of the mass and of a variance
_BESIDE = 10  # two rays begin this many times nearer to an outpost than draws are to their centre
_LEVEL = 0.05  # a fall between two radii that counts as none
_OUTERMOST_DRAWS, _TOGETHER = 32, 0.22  # Hill's shape from so many: it is 0.5 with no variance
_KURTOSIS = 16  # below which no tail is looked at
_SURE = 2  # standard errors, to the upper limit of a shape
_NO_VARIANCE = 0.5  # the shape of a Pareto tail
_LONG = 9  # widths that 1 draw in 1,000 exceeds: 3.3 for a normal, and 6 for an exponential tail
_WIDER = 20  # times the origin's width: draws that spread so far have followed it outward


def _centre_and_width(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, centre, high = np.quantile(x[:: len(x) // _ENOUGH + 1], (0.16, 0.5, 0.84), axis=0)
    return centre, np.where(high > low, (high - low) / 2, 1)


class Rays(NamedTuple):
    """The fields have the axes (start, direction, radius, ...)."""

    u: np.ndarray
    log_masses: np.ndarray  # of the density times the radius, beside the density at a draw
    followed: np.ndarray
    axes: np.ndarray  # for each direction, the coordinate that changes most


@np.errstate(all="ignore")
def rays_from(density: Density, u: np.ndarray, outposts: np.ndarray) -> Rays:
    """Casts rays from two of the draws `u`, and on outward from places that the search found."""
    centre, width = _centre_and_width(u)
    standard = (u - centre) / width
    axes = np.argsort(-np.abs(standard).max(0))[:_AXES, None] == np.arange(len(centre))
    outermost = standard[np.argsort(-np.linalg.norm(standard, axis=1))[:_OUTERMOST]]
    directions = np.vstack([axes, -1.0 * axes, outermost / np.abs(outermost).max(1)[:, None]])
    starts = u[[0, -1], None].repeat(len(directions), 1)
    outward = (outposts - centre) / width
    outward = np.sign(outward) * (np.abs(outward) == np.abs(outward).max(1, keepdims=True))
    starts = np.hstack([starts, outposts + (u[[0, -1], None] - centre) / _BESIDE])
    directions = np.vstack([directions, outward])
    points = starts[:, :, None] + _RADII[:, None] * (directions * width)[:, None]
    falls, followed = np.full(points.shape[:3], np.inf), np.ones(points.shape[:3], bool)
    tops = density(u[[0, -1]])[:, None] + np.zeros(points.shape[:2])
    for index in range(len(_RADII)):
        if (going := followed[..., index]).any():
            falls[going, index] = tops[going] - density(points[going, index])
        followed[..., index:] &= (falls[..., index] < _DEEPEST)[..., None]
    return Rays(points, np.log(_RADII) - falls, followed, np.abs(directions).argmax(1))


def _unbounded(logs: np.ndarray, followed: np.ndarray, radius: float) -> np.ndarray:
    """Returns whether an integral still grows where the rays end, for each direction and column.

    Args:
        logs: The logarithm of its integrand times the radius, with a last axis of columns.
    """
    last = np.maximum(followed.sum(-1) - 1, 2)
    ends = np.take_along_axis(logs, last[..., None, None] - np.arange(3)[:, None], 2)
    rising = (ends[:, :, :-1] >= ends[:, :, 1:] - _LEVEL).all(2)  # twice, or it is another mode
    lowest = np.where(followed[..., None], logs, np.inf).min(2)
    growing = rising & (lowest > -FLOOR) & (_RADII[last] >= radius)[..., None]
    return np.asarray(growing.all(0))


def improper(
    rays: Rays, u: np.ndarray, wide: np.ndarray, names: list[str], *, settled: bool
) -> Fault | None:
    """Returns the fault if the mass is infinite. `wide` has draws from the origin."""
    with np.errstate(all="ignore"):
        endless = _unbounded(rays.log_masses[..., None], rays.followed, _FAR)[:, 0]
        widening = _centre_and_width(u)[1] / _centre_and_width(wide)[1]
    if endless.any():
        axes = rays.axes[endless]
        seen = f"Its density does not fall off along {names[axes[widening[axes].argmax()]]}"
    elif not settled and widening.max() > _WIDER:
        seen = f"The draws of {names[widening.argmax()]} spread ever further beyond `initial`"
    else:
        return None
    return Fault(
        Status.IMPROPER,
        f"The posterior has no finite mass, and so no mean or quantile. {seen}: the data do not "
        "confine it there, and nor does the prior. Give it a proper one, or bounds.",
    )


def compression_for(u: np.ndarray) -> TailBijector | None:
    """Returns a map that shortens the long tails of these draws, if they have any."""
    centre, width = _centre_and_width(u)
    heavy = np.mean(np.abs(u - centre) > _LONG * width, 0) > 0.001
    return TailBijector(heavy, centre, width) if heavy.any() else None


class Estimable(enum.IntEnum):
    """Which of a quantity's moments its draws can estimate."""

    NONE, MEAN, BOTH = range(3)


@np.errstate(all="ignore")
def estimable_in(x: np.ndarray) -> np.ndarray:
    """Returns the `Estimable` of each column of the draws, by the shape of its tail.

    The sd is given up as soon as the variance may be infinite, and the mean once that is likely.
    """
    found = np.full(x.shape[1], Estimable.BOTH)
    squares = (x - x.mean(0)) ** 2
    sharing = kish_ess(squares / squares.max(0))
    for column in np.flatnonzero(sharing < len(x) / _KURTOSIS):
        distances = np.abs(x[:, column] - np.median(x[:, column]))
        # A small mode far out looks like a heavy tail, but its own outermost draws lie together.
        outermost = np.log(np.unique(distances)[-_OUTERMOST_DRAWS:])
        if len(outermost) < _OUTERMOST_DRAWS or np.mean(outermost[1:] - outermost[0]) < _TOGETHER:
            continue
        tail = upper_tail(distances[:, None])
        if tail.shape[0] > _NO_VARIANCE and heavy_tailed(x[:, column]):
            found[column] = Estimable.NONE
        elif tail.shape_limit(_SURE)[0] > _NO_VARIANCE:
            found[column] = Estimable.MEAN
    return found


@np.errstate(all="ignore")
def estimable_of(
    rays: Rays, x: np.ndarray, values_at: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Returns the `Estimable` of each column of the draws `x`, by those and by the rays.

    Args:
        values_at: Gives those columns at rows of the sampler's coordinates.
    """
    (centre, width), found = _centre_and_width(x), estimable_in(x)
    if not (long := rays.followed[..., np.searchsorted(_RADII, _LEAST)].all(0)).any():
        return found
    points = rays.u[:, long]
    values = values_at(points.reshape(-1, points.shape[-1])).reshape(*points.shape[:3], -1)
    sizes = np.log1p(np.abs(values - centre) / width)
    logs = rays.log_masses[:, long, :, None] + 2 * sizes
    growing = _unbounded(logs, rays.followed[:, long], _LEAST)
    # Where a ray's own mass does not fall, only the columns that grow along it are heavy.
    grown = np.where(rays.followed[:, long, :, None], sizes, 0).max(2).min(0) > np.log(_LEAST / 4)
    return np.where((growing & grown).any(0), Estimable.NONE, found)
