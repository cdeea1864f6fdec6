"""Hypotheses of necessary conditions, measured on any kernel's steps: far out, and near an edge.

All probes share their draws, so a step that does not change with the radius is seen not to.
"""

from typing import NamedTuple

import numpy as np

from jbea.analysis.ergodicity.probes.mode_search import directions
from jbea.analysis.ergodicity.probes.overflow import REMOTE
from jbea.analysis.ergodicity.tails import STEADY, Tails
from jbea.analysis.target import COPIES, Target
from jbea.core.streams import Stream
from jbea.numerics.bisection import bisect
from jbea.results import mean_of, score

NEARNESS = 8.0 ** -np.arange(9)  # to an edge, as a share of its distance from an inner point
_COPIES = 2048
_HALVINGS = 64
_STARTS, _ORBITERS, _ORBIT = 4, 64, 64  # points, chains from each, and their steps
_ROUNDED = 1e-12  # of a coordinate: the rounding that those steps gather
_FINE = 1e-6  # of the target's width, which no chance return comes within
_RETURNING = 1 / 4  # of the chains: with a sign that flips, half are back

_WALKERS, _STEPS = 256, 16  # so that a long jump once in 1,000 steps shows
_SAME = 1.12  # of the mean distance, 8 times as far out: one that grows as r^0.06 exceeds it
_SAME_LONGEST = 2  # and of the longest, which is noisier
_SURE = 5  # standard errors
_FADED = 20  # the factor by which a pull must have fallen, if it is lost in the noise
_RUNGS = 64.0 ** np.arange(31)  # beyond the last probe of the drift, to 1e54 times as far
_TO_A_WALL = np.geomspace(1e-6, 1, len(_RUNGS))  # in shares of its distance
_TRIED = 32  # chains from each rung
_MIRROR = 2  # radii: a longer step ends further out than it began
_FELT = 1e-4  # of the radius: with a shorter step, rounding may decide the test at the next rung
_RESOLVED = 1e-10  # of the radius: a shorter step is soon lost to rounding
_GROWING = 1.05  # of a step as a share of the radius, over two rungs
_TREND = 4  # radii, which a trend needs
_RARE = 0.005  # a share of moves that some 20 of the counted steps would show
_FALLEN = 20  # the factor by which that share must fall, to be on its way to 0
_HUGE = 1e250  # a log density beyond this is about to overflow


def ends(
    target: Target, centre: np.ndarray, rays: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """How far each ray runs until the density is as good as 0, and whether the support ends there.

    If it does not, the ray has met a wall: a tail so light that it soon overflows.
    """

    def within(lengths: np.ndarray) -> np.ndarray:
        return target.log_densities(centre + lengths[:, None] * rays) > -REMOTE

    inside, outside = bisect(within, np.zeros(len(rays)), np.full(len(rays), reach), _HALVINGS)
    return inside, target.log_densities(centre + outside[:, None] * rays) == -np.inf


def moves_near_edges(target: Target, tails: Tails) -> np.ndarray:
    """For each edge that some ray meets, the share of steps that move at each `NEARNESS`."""
    rays, none = directions(target, min(12, 2 * target.dim**3)), np.zeros((0, len(NEARNESS)))
    if not len(rays := rays[target.log_densities(tails.mode + tails.radii[-1] * rays) == -np.inf]):
        return none
    # The mode may lie on the edge itself.
    centre = next(
        (x for x in (target.pilot().centre, target.pilot().cloud[0]) if target.inside(x)),
        tails.mode,
    )
    reach, edge = ends(target, centre, rays, tails.radii[-1])
    x = centre + (reach[:, None] * (1 - NEARNESS))[..., None] * rays[:, None]
    if not len(x := x[target.inside(x).all(1) & edge]):
        return none
    moves = target.walked(x.reshape(-1, target.dim), _COPIES, 1, Stream.EDGES).moves
    return np.asarray(moves.reshape(len(x), len(NEARNESS), _COPIES).mean(2))


def orbiting(target: Target, tails: Tails) -> int | None:
    """A coordinate that changes and yet comes back to its first value, whatever that was."""
    x = tails.mode + tails.width / 2 * target.random(Stream.ORBITS).standard_normal(
        (8 * _STARTS, target.dim)
    )
    if len(x := x[target.inside(x)][:_STARTS]) < _STARTS:
        return None
    moments = target.walked(x, _ORBITERS, _ORBIT, Stream.ORBITS).moments
    last, squares = (
        part.reshape(_STARTS, _ORBITERS, -1) for part in (moments.last, moments.squares)
    )
    slack = np.minimum(_ROUNDED * (np.abs(x) + tails.width), _FINE * tails.width)
    back = (np.abs(last - x[:, None]) <= slack[:, None]) & (squares > 0)
    if not (trapped := (back.mean(1) > _RETURNING).all(0)).any():
        return None
    # A coordinate of whole numbers is a label or a count that was given as a float.
    labels = (target.pilot().cloud % 1 == 0).all(0) & (np.ptp(target.pilot().cloud, axis=0) > 0)
    return int(np.argmax(trapped & ~labels)) if (trapped & ~labels).any() else None


def _steps(target: Target, x: np.ndarray, copies: int, steps: int, part: Stream) -> np.ndarray:
    """With the axes (point, copy, coordinate). Infinite where the step overflowed."""
    window = target.walked(x, copies, steps, part)
    ends = np.where(window.health["undone"][:, None] > 0, np.inf, window.moments.last)
    return np.asarray(ends.reshape(len(x), copies, -1) - x[:, None])


def _lengths(steps: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.asarray(np.hypot.reduce(steps, -1, initial=0))


def bounded_steps(target: Target, pairs: np.ndarray) -> float | None:
    """The mean distance that some steps cover, if it is the same at two radii (the first axis)."""
    if not target.inside(pairs).all():
        return None
    steps = _steps(target, pairs.reshape(-1, target.dim), _WALKERS, _STEPS, Stream.BOUNDED_STEPS)
    near, far = _lengths(steps).reshape(2, -1, _WALKERS)
    same = (far.mean(1) <= _SAME * near.mean(1)) & (far.max(1) <= _SAME_LONGEST * near.max(1))
    return float(far.mean()) if same.all() and 0 < far.mean() < np.inf else None


def heaviest(target: Target, tails: Tails) -> np.ndarray:
    """The heaviest tail at the last two radii."""
    return tails.points[-2:, np.argmax(target.log_densities(tails.points[-1]))]


def fading_pull(target: Target, radii: np.ndarray) -> tuple[float, float] | None:
    """The mean step toward the centre, in the bulk and far out, if it tends to 0 on all rays.

    With bounded steps a chain then takes longer than any exponential to come back (Roberts and
    Tweedie, 1996). This stands in for the tail condition where the density is not known.
    """
    rays = directions(target, min(3, target.dim**2))
    reach = np.array([2 * np.linalg.norm(target.pilot().spread), radii[-3], radii[-2], radii[-1]])
    x = target.pilot().centre + np.multiply.outer(np.multiply.outer(reach, [-1, 1]), rays)
    if not target.inside(x).all() or bounded_steps(target, x[-2:]) is None:
        return None
    steps = _steps(target, x.reshape(-1, target.dim), COPIES, 1, Stream.PULL).reshape(
        *x.shape[:3], COPIES, -1
    )
    if not np.isfinite(steps).all():
        return None
    pulls = np.einsum("rdck,dk->drc", steps[:, 0] - steps[:, 1], rays) / 2
    for bulk, near, _, far in pulls:
        last = mean_of(far)
        lost = abs(last.value) + _SURE * last.stderr < bulk.mean() / _FADED
        falling = last.value > 0 and score(STEADY * near - far) > _SURE
        if not (falling or (lost and score(far) < _SURE < score(bulk))):
            return None
    return float(pulls[:, 0].mean()), float(pulls[:, -1].mean())


class Beyond(NamedTuple):
    """What becomes of steps that keep pace with the radius: `rejected`, `thrown` or `growing`."""

    fate: str
    radius: float


def beyond(target: Target, tails: Tails | None, radius: float) -> Beyond | None:
    """Follows such steps outward. On a tail just lighter than the normal's they overshoot late.

    A ray that meets a wall before `radius` has its rungs on the way there.
    """
    centre, rays = (
        tails.mode if tails else target.pilot().centre,
        directions(target, min(12, 2 * target.dim**2)),
    )
    radii = np.tile(radius * _RUNGS, (len(rays), 1))
    if tails and (short := target.log_densities(centre + radius * rays) < -REMOTE).any():
        reach, edge = ends(target, centre, rays, radius)
        radii = np.where((short & ~edge)[:, None], reach[:, None] * _TO_A_WALL, radii)
    x = centre + radii[..., None] * rays[:, None]
    valid = target.inside(x) & (np.abs(target.log_densities(x)) < _HUGE if tails else True)
    if not (valid := np.logical_and.accumulate(valid, 1)).any():
        return None
    shares = np.full((2, *radii.shape), np.nan)
    for steps in (1, 2):
        shares[steps - 1, valid] = (
            _lengths(_steps(target, x[valid], _TRIED, steps, Stream.OVERSHOOT)).mean(1)
            / radii[valid]
        )
    found = list(filter(None, map(_fate, *shares, radii)))
    return min(found, key=lambda each: (each.fate == "growing", each.radius), default=None)


def _fate(shares: np.ndarray, twice: np.ndarray, radii: np.ndarray) -> Beyond | None:
    """On one ray, from the distance that one step covers, and two, as shares of each radius."""
    size = int(np.logical_and.accumulate(np.isfinite(shares)).sum())
    if len(shares := shares[:size]) < 3:
        return None
    last = int(np.flatnonzero(shares).max(initial=0))
    if shares[max(last - 1, 0) : last + 1].min() > _FELT and last < size - 2:
        return Beyond("rejected", float(radii[last + 1]))
    if not shares[-1] > max(_GROWING * shares[-3], _RESOLVED):
        return None
    if shares[-3] > _MIRROR and twice[size - 3] > _MIRROR * shares[-3]:
        return Beyond("thrown", float(radii[np.argmax(shares > _MIRROR)]))
    return Beyond("growing", float(radii[size - 1]))


def transient(escaping: list[float | None]) -> bool:
    """Whether most chains run off from some probe at each of the two outermost radii."""
    shares = [share for share in escaping if share is not None][-2:]
    return len(shares) == 2 and min(shares) > 1 / 2


def sticking(moving: list[float | None]) -> tuple[float, float] | None:
    """The share of steps that move, at its best radius and at the last, if it is falling to 0.

    No such chain is geometric (Roberts and Tweedie, 1996), though at any finite radius enough
    steps show drift.
    """
    shares = [share for share in moving if share is not None]
    if len(shares) < _TREND or max(shares) < _RARE:
        return None
    falling = shares[-1] < min(max(shares) / _FALLEN, _RARE) and shares[-1] <= shares[-3] / 2
    return (max(shares), shares[-1]) if falling else None
