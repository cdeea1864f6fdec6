"""A heuristic for the minorization constant: P^m(x, .) >= constant * nu(.) on a small set."""

import numpy as np

from jbea.analysis.density.check import with_density_check
from jbea.analysis.ergodicity.probes.mode_search import directions
from jbea.analysis.target import COPIES, Target
from jbea.core.constants import constant
from jbea.core.draws import Key
from jbea.core.kernel import Kernel
from jbea.core.streams import Stream
from jbea.core.tracing import public
from jbea.results import PyTree, Result, count, result

_BINS = 16


@result
class Minorization(Result):
    """The overlap of the m-step distributions from some points of a ball.

    It is a heuristic, and no bound: other points, finer bins or other projections can only lower
    it. So it has no interval.
    """

    question = "minorization"

    constant: float
    centre: np.ndarray
    radius: float
    steps: int


@public
def minorization(
    kernel: Kernel, start: PyTree = None, *, key: Key, radius: float | None = None, steps: int = 1
) -> Minorization:
    """Estimates the least overlap of histograms along the directions that the points lie in.

    Args:
        radius: Of the ball about the stationary median; by default one standard deviation.
        steps: m.
    """
    target = Target(kernel, start, None, key)
    return with_density_check(minorization_of(target, radius, steps), target)


def minorization_of(target: Target, radius: float | None, steps: int) -> Minorization:
    steps = count("steps", steps)
    radius = float(target.pilot().spread.mean()) if radius is None else constant("radius", radius)
    units = directions(target, min(4, target.dim**2))
    points = (
        target.pilot().cloud[:8]
        if target.discrete
        else target.pilot().centre + radius * np.vstack([units, -units])
    )
    middle = target.pilot().cloud[
        np.argmin(np.linalg.norm(target.pilot().cloud - target.pilot().centre, axis=1))
    ]
    points = np.vstack([points[target.allowed(points)], middle])
    ensemble = target.at(np.repeat(points, COPIES, 0), Stream.MINORIZATION)
    window = ensemble.advance(steps, label="minorization")
    ends = window.moments.last.reshape(len(points), COPIES, -1)
    # A chain that has not moved sits on an atom that no other start shares.
    moved = (window.moves > 0).reshape(len(points), COPIES) | target.discrete
    overlaps = []
    for along in np.moveaxis(ends @ units.T, -1, 0):
        edges = np.quantile(along, np.linspace(0, 1, _BINS + 1))
        counts = [np.histogram(row[kept], edges)[0] for row, kept in zip(along, moved, strict=True)]
        overlaps.append(np.min(counts, 0).sum() / COPIES)
    return Minorization(
        constant=float(min(overlaps)),
        centre=target.pilot().centre,
        radius=radius,
        steps=steps,
        nature="heuristic",
        message="A heuristic from a few points and projections; the true constant may be smaller.",
        settings=target.settings(),
    )
