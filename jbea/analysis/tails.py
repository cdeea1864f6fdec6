"""The tail condition (19): far out, the log density must keep falling at some least slope."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jbea.analysis.climbing import CLIMBERS, climb, directions, summit
from jbea.analysis.subject import Subject
from jbea.engine.kernel import Kernel
from jbea.engine.pytree import PyTree, name_of
from jbea.results.errors import InputError
from jbea.results.result import UNSAVED, Result

RADII = 8.0 ** np.arange(1, 8)  # in widths of the target, or of the proposal if that is wider


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Tails(Result):
    """The slope of the log density along its heaviest tail.

    A random walk is geometrically ergodic only if it stays away from 0. In one dimension that is
    also enough.

    Attributes:
        holds: Whether it does, or the support ends.
        radii: Distances from the mode.
        slopes: The least fall per unit distance, from each radius to the next; None past the
            support.
        direction: Of the least slope at the last radius.
    """

    question = "tails"

    holds: bool
    radii: list[float]
    slopes: list[float | None]
    direction: list[float] | None
    mode: np.ndarray
    points: np.ndarray = field(metadata=UNSAVED)  # the heaviest places, by radius


def tails(kernel: Kernel, start: PyTree = None, *, key: Any) -> Tails:
    """Follows the ridges of a kernel's log density outward from its mode.

    >>> from jbea import bea
    >>> tails(bea.random_walk(bea.cauchy_target), 0.0, key=0).holds
    False
    """
    return tails_of(Subject(kernel, start, None, key))


def tails_of(subject: Subject) -> Tails:
    if subject.density is None or subject.discrete:
        raise InputError(f"`{name_of(subject.kernel)}` has no log_density on a continuous space")
    mode, _, width = summit(subject)
    scale = getattr(subject.kernel, "scale", None)
    stride = subject.spread.max() if scale is None else np.max(scale)
    radii = RADII * max(width, stride * subject.dim**0.5)

    offsets, points, heights = directions(subject, CLIMBERS), [], []
    for radius in radii:
        x, values = climb(subject, subject.density, mode + radius * offsets, radii[0], mode, radius)
        offsets = (x - mode) / radius
        points.append(x)
        heights.append(values)
    with np.errstate(invalid="ignore"):
        falls = -np.diff(heights, axis=0) / np.diff(radii)[:, None]
    falls = np.where(np.isnan(falls), np.inf, falls)
    slopes = falls.min(1)
    bounded = slopes[-1] == np.inf
    holds = bool(bounded or (slopes[-1] > 0 and slopes[-1] > 0.9 * slopes[-3]))
    seen = f"The slope of the log density goes from {slopes[0]:.3g} to {slopes[-1]:.3g}"
    return Tails(
        holds=holds,
        radii=radii.tolist(),
        slopes=[float(slope) if slope < np.inf else None for slope in slopes],
        direction=None if bounded else offsets[falls[-1].argmin()].tolist(),
        mode=mode,
        points=np.array(points),
        message="" if holds else f"{seen} far out: the tail is heavier than any exponential.",
        settings=subject.settings(),
    )
