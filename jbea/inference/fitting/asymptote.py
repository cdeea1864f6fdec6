"""Whether a likelihood rises toward a limit that no finite point attains, as under separation.

Far out on such a slope, floats see level ground, and a search stops anywhere. Three things tell it
from a ridge that the data leave undetermined. It is level outward, it falls inward, and the fall
dies away gradually, where a plateau would begin at some point.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jbea.inference.fitting.polish import polish
from jbea.inference.surface import SAFETY_FACTOR, Rounding, Surface
from jbea.numerics.bisection import bisect

_LEVEL = 1e-6  # of the log likelihood: the curvature over a point's own size, along level ground
_OUTWARD = np.array([2.0, 8, 32])  # multiples of the point, at which the ground must be level
_INWARD = np.concatenate([0.25 ** np.arange(1, 20), [0], -(4.0 ** np.arange(-2, 4))])
_FALLS = np.array([1e-9, 1e-6, 1e-3])  # of the log likelihood, whose places are compared
_GRADUAL = 0.3  # the ratio of the gaps between them: 1 for an exponential, 0.03 for a parabola
_HALVINGS = 12
_MOVING = 1e-3  # of its own size, by which a parameter must move to be named
_PROFILED = 4  # parameters that are followed along a bent path, at most

Path = Callable[[np.ndarray], np.ndarray]  # a point for each factor; at 1, the best point


class Asymptote(NamedTuple):
    """The way out.

    Attributes:
        direction: The change of each parameter, which is 0 unless it goes to infinity.
        path: The points along it.
    """

    direction: np.ndarray
    path: Path


@np.errstate(all="ignore")
def find_asymptote(
    surface: Surface, x: np.ndarray, rounding: Rounding, *, curved: bool
) -> Asymptote | None:
    """Returns None unless the best point lies on one. With `curved`, derivatives may be used."""
    value = surface.log_likelihood_at(x)
    falls = _FALLS / surface.unit_power(value)
    falls *= max(1, SAFETY_FACTOR * rounding.error / falls[0])

    def losses(points: np.ndarray) -> np.ndarray:
        return np.asarray(value - surface.log_likelihoods(points))

    for way in _ways_out(surface, x, value, curved):
        outward = losses(way.path(_OUTWARD))
        level = np.all((outward < falls[0]) & (outward > -rounding.tolerance))
        if level and _dies_away(losses, way.path, falls + min(outward.min(), 0)):
            return way
    return None


def _ways_out(surface: Surface, x: np.ndarray, value: float, curved: bool) -> Iterator[Asymptote]:
    """Yields straight lines away from 0, and then paths on which the others follow a parameter."""

    def straight(direction: np.ndarray) -> Asymptote:
        named = np.where(np.abs(direction) > _MOVING * np.abs(x), direction, 0)
        return Asymptote(named, lambda factors: x + np.outer(factors - 1, direction))

    def profiled(axis: int) -> Asymptote:
        held = np.arange(len(x)) == axis

        def path(factors: np.ndarray) -> np.ndarray:
            starts = np.where(held, np.outer(factors, x), x)
            inside = np.clip(starts, surface.low, surface.high)
            return np.where(
                held, starts, polish(surface, inside, np.tile(held, (len(starts), 1))).x
            )

        return Asymptote(held * x, path)

    shares = _level_shares(surface, x, value) if curved else np.ones(len(x))
    axes = [int(i) for i in np.argsort(-np.abs(shares)) if abs(shares[i]) > _MOVING and x[i]]
    if axes:
        yield straight(shares * x)
    yield from (straight(np.eye(len(x))[axis] * x) for axis in axes)
    if curved:
        yield from map(profiled, axes[:_PROFILED])


def _level_shares(surface: Surface, x: np.ndarray, value: float) -> np.ndarray:
    """Returns the share of each coordinate of `x` that lies in directions without curvature."""
    hessian = surface.derivatives(x[None])[1][0] * np.outer(x, x) * surface.unit_power(value)
    curvatures, axes = np.linalg.eigh(np.nan_to_num(hessian))
    sizes = np.abs(curvatures)
    level = axes[:, sizes < _LEVEL + SAFETY_FACTOR * np.finfo(float).eps * sizes.max()]
    return np.asarray(level @ level.sum(0))


def _dies_away(losses: Callable[[np.ndarray], np.ndarray], path: Path, falls: np.ndarray) -> bool:
    """Whether the way inward falls, and each thousandfold fall takes about as long as the last."""
    factors = np.concatenate([_OUTWARD[::-1], [1], _INWARD])
    reached = losses(path(factors))[:, None] > falls
    if not reached.any(0).all():
        return False
    first = reached.argmax(0)
    ends = factors[first - 1], factors[first]
    # Far from 0 the three places lie close together, and need more halvings to be told apart.
    for _ in range(3):
        ends = bisect(lambda at: losses(path(at)) <= falls, *ends, _HALVINGS)
        outer, inner = -np.diff(ends[0])
        if inner > SAFETY_FACTOR * np.max(ends[0] - ends[1]):
            return bool(outer > _GRADUAL * inner)
    return False
