"""The tail condition (19): far out, the log density must keep falling at some least slope."""

from dataclasses import field

import numpy as np

from jbea.analysis.ergodicity.probes.mode_search import CLIMBERS, climb, directions, summit
from jbea.analysis.ergodicity.probes.overflow import within_range
from jbea.analysis.target import Target
from jbea.core.adapters.naming import name_of
from jbea.core.draws import Key
from jbea.core.kernel import Kernel
from jbea.core.tracing import public
from jbea.results import UNSAVED, InputError, PyTree, Result, result

RADII = 8.0 ** np.arange(1, 8)  # in widths of the target, or of the proposal if that is wider
STEADY = 0.9  # of the slope at a 64th of the radius; exp(-|x|^0.97) keeps less


@result
class Tails(Result):
    """The slope of the log density along its heaviest tail.

    A chain with bounded steps is geometrically ergodic only if it stays away from 0. For a
    random walk in one dimension that is also enough.

    Attributes:
        holds: Whether it does, or the support ends.
        radii: Distances from the mode.
        slopes: The least fall per unit distance, from each radius to the next; None past the
            support.
        direction: Of the least slope at the last radius.
        overflow_radius: From which floating point decides the density, if it does. The
            radii then end inside it.
    """

    question = "tails"

    holds: bool
    radii: list[float]
    slopes: list[float | None]
    direction: list[float] | None
    mode: np.ndarray
    points: np.ndarray = field(metadata=UNSAVED)  # the heaviest places, by radius
    width: float = field(default=0.0, metadata=UNSAVED)
    overflow_radius: float | None = None


@public
def tails(kernel: Kernel, start: PyTree = None, *, key: Key) -> Tails:
    """Follows the ridges of a kernel's log density outward from its mode.

    >>> from jbea import bea
    >>> tails(bea.random_walk(bea.cauchy_target), 0.0, key=0).holds
    False
    """
    return tails_of(Target(kernel, start, None, key))


def ridges(target: Target, mode: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The heaviest places at each radius, and their log densities."""
    offsets, points, heights = directions(target, CLIMBERS), [], []
    for radius in radii:
        x, values = climb(target, target.density, mode + radius * offsets, radii[0], mode, radius)
        offsets = (x - mode) / radius
        points.append(x)
        heights.append(values)
    return np.array(points), np.array(heights)


def tails_of(target: Target) -> Tails:
    if target.density is None or target.discrete:
        raise InputError(f"`{name_of(target.kernel)}` has no log_density on a continuous space")
    mode, _, width = summit(target)
    scale = target.kernel.stride()
    stride = target.pilot().spread.max() if scale is None else np.max(scale)
    radii = RADII * max(width, stride * target.dim**0.5)
    radii, limit = reach = within_range(target, mode, radii, stepping=False)
    points, heights = ridges(target, mode, radii)
    offsets = (points[-1] - mode) / radii[-1]
    with np.errstate(invalid="ignore"):
        falls = -np.diff(heights, axis=0) / np.diff(radii)[:, None]
    falls = np.where(np.isnan(falls), np.inf, falls)
    slopes = falls.min(1)
    bounded = slopes[-1] == np.inf
    holds = bool(bounded or (slopes[-1] > 0 and slopes[-1] > STEADY * slopes[-3]))
    seen = f"The slope of the log density goes from {slopes[0]:.3g} to {slopes[-1]:.3g}"
    return Tails(
        holds=holds,
        radii=radii.tolist(),
        slopes=[float(slope) if slope < np.inf else None for slope in slopes],
        direction=None if bounded else offsets[falls[-1].argmin()].tolist(),
        mode=mode,
        points=points,
        width=width,
        overflow_radius=limit,
        message=reach.note
        if holds
        else f"{seen} far out: the tail is heavier than any exponential.",
        settings=target.settings(),
    )
