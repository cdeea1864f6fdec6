"""A heuristic for the minorization constant: P^m(x, .) >= constant * nu(.) on a small set."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jbea.analysis.climbing import directions
from jbea.analysis.subject import Subject
from jbea.engine.constants import constant
from jbea.engine.kernel import Kernel
from jbea.engine.pytree import PyTree
from jbea.results.errors import count
from jbea.results.result import Result

_COPIES, _BINS = 4096, 16


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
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


def minorization(
    kernel: Kernel, start: PyTree = None, *, key: Any, radius: float | None = None, steps: int = 1
) -> Minorization:
    """Estimates the least overlap of histograms along the directions that the points lie in.

    Args:
        radius: Of the ball about the stationary median; by default one standard deviation.
        steps: m.
    """
    return minorization_of(Subject(kernel, start, None, key), radius, steps)


def minorization_of(subject: Subject, radius: float | None, steps: int) -> Minorization:
    steps = count("steps", steps)
    radius = float(subject.spread.mean()) if radius is None else constant("radius", radius)
    units = directions(subject, min(4, subject.dim**2))
    points = np.vstack(
        [subject.cloud[:8]]
        if subject.discrete
        else [subject.centre + radius * np.vstack([units, -units])]
    )
    points = np.vstack(
        [
            points[subject.allowed(points)],
            subject.cloud[np.argmin(np.linalg.norm(subject.cloud - subject.centre, axis=1))],
        ]
    )
    ensemble = subject.at(np.repeat(points, _COPIES, 0), 6)
    window = ensemble.advance(steps, label="minorization")
    ends = window.moments.last.reshape(len(points), _COPIES, -1)
    # A chain that has not moved sits on an atom that no other start shares.
    moved = (window.moves > 0).reshape(len(points), _COPIES) | subject.discrete
    overlaps = []
    for along in np.moveaxis(ends @ units.T, -1, 0):
        edges = np.quantile(along, np.linspace(0, 1, _BINS + 1))
        counts = [np.histogram(row[kept], edges)[0] for row, kept in zip(along, moved, strict=True)]
        overlaps.append(np.min(counts, 0).sum() / _COPIES)
    return Minorization(
        constant=float(min(overlaps)),
        centre=subject.centre,
        radius=radius,
        steps=steps,
        nature="heuristic",
        message="A heuristic from a few points and projections; the true constant may be smaller.",
        settings=subject.settings(),
    )
