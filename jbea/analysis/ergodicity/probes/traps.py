"""Places at a finite distance that hold a chain: an edge of the support, or an orbit."""

import numpy as np

from jbea.analysis.ergodicity.probes.mode_search import directions
from jbea.analysis.ergodicity.probes.overflow import REMOTE
from jbea.analysis.ergodicity.tails import Tails
from jbea.analysis.estimation.pilot import Pilot
from jbea.numerics.bisection import bisect

NEARNESS = 8.0 ** -np.arange(9)  # to an edge, as a share of its distance from an inner point
_COPIES = 2048
_HALVINGS = 64
_STARTS, _WALKERS, _STEPS = 4, 64, 64
_ROUNDED = 1e-12  # of a coordinate: the rounding that those steps gather
_FINE = 1e-6  # of the target's width, which no chance return comes within
_RETURNING = 1 / 4  # of the chains: with a sign that flips, half are back


def ends(
    pilot: Pilot, centre: np.ndarray, rays: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """How far each ray runs until the density is as good as 0, and whether the support ends there.

    If it does not, the ray has met a wall: a tail so light that it soon overflows.
    """

    def within(lengths: np.ndarray) -> np.ndarray:
        return pilot.heights(centre + lengths[:, None] * rays) > -REMOTE

    inside, outside = bisect(within, np.zeros(len(rays)), np.full(len(rays), reach), _HALVINGS)
    return inside, pilot.heights(centre + outside[:, None] * rays) == -np.inf


def moves_near_edges(pilot: Pilot, tails: Tails) -> np.ndarray:
    """For each edge that some ray meets, the share of steps that move at each `NEARNESS`."""
    rays, none = directions(pilot, min(12, 2 * pilot.dim**3)), np.zeros((0, len(NEARNESS)))
    if not len(rays := rays[pilot.heights(tails.mode + tails.radii[-1] * rays) == -np.inf]):
        return none
    # The mode may lie on the edge itself.
    centre = next((x for x in (pilot.centre, pilot.cloud[0]) if pilot.inside(x)), tails.mode)
    reach, edge = ends(pilot, centre, rays, tails.radii[-1])
    x = centre + (reach[:, None] * (1 - NEARNESS))[..., None] * rays[:, None]
    if not len(x := x[pilot.inside(x).all(1) & edge]):
        return none
    moves = pilot.walked(x.reshape(-1, pilot.dim), _COPIES, 1, 18).moves
    return np.asarray(moves.reshape(len(x), len(NEARNESS), _COPIES).mean(2))


def orbiting(pilot: Pilot, tails: Tails) -> int | None:
    """A coordinate that changes and yet comes back to its first value, whatever that was."""
    x = tails.mode + tails.width / 2 * pilot.random(19).standard_normal((8 * _STARTS, pilot.dim))
    if len(x := x[pilot.inside(x)][:_STARTS]) < _STARTS:
        return None
    moments = pilot.walked(x, _WALKERS, _STEPS, 19).moments
    last, squares = (
        part.reshape(_STARTS, _WALKERS, -1) for part in (moments.last, moments.squares)
    )
    slack = np.minimum(_ROUNDED * (np.abs(x) + tails.width), _FINE * tails.width)
    back = (np.abs(last - x[:, None]) <= slack[:, None]) & (squares > 0)
    if not (trapped := (back.mean(1) > _RETURNING).all(0)).any():
        return None
    # A coordinate of whole numbers is a label or a count that was given as a float.
    labels = (pilot.cloud % 1 == 0).all(0) & (np.ptp(pilot.cloud, axis=0) > 0)
    return int(np.argmax(trapped & ~labels)) if (trapped & ~labels).any() else None
