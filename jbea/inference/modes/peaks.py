"""The distinct peaks among the ends of ascents, each with a normal that fits it, and its mass."""

import math
from typing import NamedTuple

import numpy as np

from jbea.inference.modes.density import Density
from jbea.numerics.mixtures import normal_mixture

_BETWEEN = np.array([0.13, 0.38, 0.59, 0.83])  # uneven, so as to miss the peaks of a lattice
_VALLEY = 0.5  # the fall of the log density between two points that makes them two peaks
_RESCALINGS, _FACTOR = 10, 30.0  # of an axis, and the most that each may change it by
_FLATTEST = 1e-8  # a curvature beside that of the axes, below which it is rounding
_DRAWS = 256
_EDGE = 3.7  # the normal quantile that leaves out one part in 10,000
_ALIKE = 0.8  # of the draws
_SHORT = 4  # the factor by which the draws near a peak may fall short of its estimated mass


class Peak(NamedTuple):
    """A mode, and the normal distribution about it whose covariance is root @ root.T.

    Attributes:
        log_mass: About how much of the unnormalized density lies there.
        draws: Rows that follow the density there, roughly; none if its mass is negligible.
    """

    x: np.ndarray
    root: np.ndarray
    log_mass: float
    draws: np.ndarray

    def squared_distances(self, x: np.ndarray) -> np.ndarray:
        """Returns those of the rows from the peak, in standard deviations."""
        with np.errstate(over="ignore", invalid="ignore"):
            standard = normal_mixture([self.x], [self.root], [0]).standardized(x)[0]
            return np.asarray(np.sum(standard**2, 1))

    def remoteness(self, x: np.ndarray) -> np.ndarray:
        """Returns the squared distances as shares of one that its normal seldom exceeds."""
        dim = len(self.x)
        edge = dim * (1 - 2 / 9 / dim + _EDGE * (2 / 9 / dim) ** 0.5) ** 3  # Wilson and Hilferty's
        return np.asarray(self.squared_distances(x) / edge)

    def is_like(self, other: "Peak") -> bool:
        """Whether the draws of each lie in the other's normal."""
        pairs = (self, other), (other, self)
        return all(np.mean(a.remoteness(b.draws) < 1) > _ALIKE for a, b in pairs)

    def lacking(self, draws: np.ndarray, log_mass: float) -> float:
        """Returns its share of `log_mass` if far fewer of the draws are near it, or else 0."""
        due = math.exp(min(self.log_mass - log_mass, 0))
        return due if _SHORT * np.mean(self.remoteness(draws) < 1) < due else 0.0


def on_the_slopes(density: Density, peak: Peak, x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Returns whether no valley lies between each row and a peak that is at least as high."""
    between = x + _BETWEEN[:, None, None] * (peak.x - x)
    return np.asarray(density(between).min(0) > values - _VALLEY)


@np.errstate(all="ignore")
def _rescaled(density: Density, x: np.ndarray, top: float, axes: np.ndarray) -> np.ndarray:
    """Returns the rows of `axes` at the lengths over which the log density falls by about 1/2.

    That also measures a peak that is a kink, or lies on an edge.
    """
    for _ in range(_RESCALINGS):
        falls = np.abs(top - density(x + np.array([axes, -axes])))
        fall = np.where(np.isfinite(falls).all(0), falls.mean(0), falls.min(0))
        factors = np.clip((2 * fall) ** -0.5, 1 / _FACTOR, _FACTOR)
        axes = axes * factors[:, None]
        if np.abs(np.log(factors)).max() < math.log(1.5):
            break
    return axes


@np.errstate(all="ignore")
def shape_at(density: Density, x: np.ndarray, top: float, guess: np.ndarray) -> np.ndarray:
    """Returns a root of the inverse curvature, from gradients on either side of the peak."""
    axes = _rescaled(density, x, top, guess.T)
    for _ in range(2):
        values, gradients = density.with_gradient(np.vstack([x - axes, x + axes]))
        curvature = np.subtract(*np.split(gradients, 2)) @ axes.T / 2
        known = np.isfinite(values.reshape(2, -1)).all(0) & np.isfinite(curvature).all(1)
        curvature = np.where(np.outer(known, known), curvature + curvature.T, 2 * np.eye(len(x)))
        sizes, turn = np.linalg.eigh(curvature / 2)
        axes = (turn / np.maximum(np.abs(sizes), _FLATTEST) ** 0.5).T @ axes
        axes = _rescaled(density, x, top, axes)
        if 1 / 2 < sizes.min() <= sizes.max() < 2:
            break
    return axes.T


def weighed(
    density: Density,
    x: np.ndarray,
    top: float,
    root: np.ndarray,
    least: float,
    random: np.random.Generator,
) -> Peak:
    """Weighs a peak by Laplace's method and, if that exceeds `least`, by importance sampling.

    The smaller figure holds. Laplace's is too large in a curved valley or the neck of a funnel,
    and the other if a draw falls into another mode.
    """
    normal = normal_mixture([x], [root], [0])
    laplace = top - float(normal.log_density(x[None])[0])
    if not laplace > least:
        return Peak(x, root, laplace, np.empty((0, len(x))))
    draws = normal.draw(_DRAWS, random)
    logs = density(draws) - normal.log_density(draws)
    if (mean := np.logaddexp.reduce(logs) - math.log(_DRAWS)) == -np.inf:
        return Peak(x, root, -np.inf, draws[:0])
    weights = np.exp(np.minimum(logs - mean, math.log(_DRAWS) / 2))  # Ionides's truncation
    draws = random.choice(draws, _DRAWS, p=weights / weights.sum())
    return Peak(x, root, min(laplace, float(mean)), draws)
