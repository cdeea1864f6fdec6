"""The hypotheses of two necessary conditions, measured on the steps of any kernel from far out.

All probes share their draws, so a step that does not change with the radius is seen not to.
"""

from typing import NamedTuple

import numpy as np

from jbea.analysis.ergodicity.probes.mode_search import directions
from jbea.analysis.ergodicity.probes.overflow import REMOTE
from jbea.analysis.ergodicity.probes.traps import ends
from jbea.analysis.ergodicity.tails import STEADY, Tails
from jbea.analysis.estimation.pilot import COPIES, Pilot
from jbea.results import mean_of, score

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
_HUGE = 1e250  # a log density beyond this is about to overflow


def _steps(pilot: Pilot, x: np.ndarray, copies: int, steps: int, part: int) -> np.ndarray:
    """With the axes (point, copy, coordinate). Infinite where the step overflowed."""
    window = pilot.walked(x, copies, steps, part)
    ends = np.where(window.health["undone"][:, None] > 0, np.inf, window.moments.last)
    return np.asarray(ends.reshape(len(x), copies, -1) - x[:, None])


def _lengths(steps: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.asarray(np.hypot.reduce(steps, -1, initial=0))


def bounded_steps(pilot: Pilot, pairs: np.ndarray) -> float | None:
    """The mean distance that some steps cover, if it is the same at two radii (the first axis)."""
    if not pilot.inside(pairs).all():
        return None
    steps = _steps(pilot, pairs.reshape(-1, pilot.dim), _WALKERS, _STEPS, 15)
    near, far = _lengths(steps).reshape(2, -1, _WALKERS)
    same = (far.mean(1) <= _SAME * near.mean(1)) & (far.max(1) <= _SAME_LONGEST * near.max(1))
    return float(far.mean()) if same.all() and 0 < far.mean() < np.inf else None


def heaviest(pilot: Pilot, tails: Tails) -> np.ndarray:
    """The heaviest tail at the last two radii."""
    return tails.points[-2:, np.argmax(pilot.heights(tails.points[-1]))]


def fading_pull(pilot: Pilot, radii: np.ndarray) -> tuple[float, float] | None:
    """The mean step toward the centre, in the bulk and far out, if it tends to 0 on all rays.

    With bounded steps a chain then takes longer than any exponential to come back (Roberts and
    Tweedie, 1996). This stands in for the tail condition where the density is not known.
    """
    rays = directions(pilot, min(3, pilot.dim**2))
    reach = np.array([2 * np.linalg.norm(pilot.spread), radii[-3], radii[-2], radii[-1]])
    x = pilot.centre + np.multiply.outer(np.multiply.outer(reach, [-1, 1]), rays)
    if not pilot.inside(x).all() or bounded_steps(pilot, x[-2:]) is None:
        return None
    steps = _steps(pilot, x.reshape(-1, pilot.dim), COPIES, 1, 16).reshape(*x.shape[:3], COPIES, -1)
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


def beyond(pilot: Pilot, tails: Tails | None, radius: float) -> Beyond | None:
    """Follows such steps outward. On a tail just lighter than the normal's they overshoot late.

    A ray that meets a wall before `radius` has its rungs on the way there.
    """
    centre, rays = (
        tails.mode if tails else pilot.centre,
        directions(pilot, min(12, 2 * pilot.dim**2)),
    )
    radii = np.tile(radius * _RUNGS, (len(rays), 1))
    if tails and (short := pilot.heights(centre + radius * rays) < -REMOTE).any():
        reach, edge = ends(pilot, centre, rays, radius)
        radii = np.where((short & ~edge)[:, None], reach[:, None] * _TO_A_WALL, radii)
    x = centre + radii[..., None] * rays[:, None]
    valid = pilot.inside(x) & (np.abs(pilot.heights(x)) < _HUGE if tails else True)
    if not (valid := np.logical_and.accumulate(valid, 1)).any():
        return None
    shares = np.full((2, *radii.shape), np.nan)
    for steps in (1, 2):
        shares[steps - 1, valid] = (
            _lengths(_steps(pilot, x[valid], _TRIED, steps, 17)).mean(1) / radii[valid]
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
