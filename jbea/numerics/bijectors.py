"""Smooth, increasing maps from all real numbers onto an interval, or onto all again."""

from dataclasses import dataclass
from typing import NamedTuple

from jbea.numerics.arrays import array_module
from jbea.results import PyTree


@dataclass(frozen=True)
class IntervalBijector:
    """Maps each unconstrained coordinate u to a value x between its `low` and `high`.

    The coordinates lie along the last axis of a NumPy or a JAX array. Each has one of four maps:

        two ends         x = low + (high - low) / (1 + exp(-u))
        only a low end   x = low + exp(u)
        only a high end  x = high - exp(-u)
        no end           x = u, or x = sinh(u)

    Attributes:
        low, high: The ends of each coordinate. One that does not exist is infinite.
        sinh: Whether a coordinate without ends is sinh(u). A step in u then changes a large x by a
            factor, as it does beside one end.

    >>> import numpy as np
    >>> bijector = IntervalBijector(np.array([0, 1, -np.inf]), np.array([4, np.inf, np.inf]))
    >>> bijector.constrain(np.zeros(3)).tolist()
    [2.0, 2.0, 0.0]
    """

    low: PyTree
    high: PyTree
    sinh: bool = False

    def _ends(self, xp: PyTree) -> tuple[PyTree, PyTree, PyTree, PyTree]:
        """Returns which low and high ends exist, and the ends with 0 in place of infinity."""
        has_low, has_high = xp.isfinite(self.low), xp.isfinite(self.high)
        return has_low, has_high, xp.where(has_low, self.low, 0), xp.where(has_high, self.high, 0)

    def constrain(self, u: PyTree) -> PyTree:
        """Returns the values x."""
        xp = array_module(u, self.low, self.high)
        has_low, has_high, low, high = self._ends(xp)
        bounded, both = has_low | has_high, has_low & has_high
        # A map that does not apply is given 0, since its overflow would make the gradient NaN.
        exponent = xp.where(both, -xp.logaddexp(0, -u), xp.where(has_low, u, -u))
        distance = xp.where(both, high - low, 1) * xp.exp(xp.where(bounded, exponent, 0))
        free = xp.sinh(xp.where(bounded, 0, u)) if self.sinh else u
        return xp.where(has_low, low + distance, xp.where(has_high, high - distance, free))

    def unconstrain(self, x: PyTree, margin: PyTree = None) -> PyTree:
        """Returns the coordinates u, which are finite even for a value on an end or beyond it.

        Args:
            margin: How far from that end such a value is taken to be. By default it is the least
                distance that the floats resolve there.
        """
        xp = array_module(x, self.low, self.high)
        has_low, has_high, low, high = self._ends(xp)

        def log_distance(distance: PyTree, end: PyTree, exists: PyTree) -> PyTree:
            floats = xp.finfo(distance.dtype)
            least = xp.maximum(floats.eps * abs(end), floats.tiny) if margin is None else margin
            return xp.log(xp.where(exists, xp.where(distance > 0, distance, least), 1))

        u = log_distance(x - low, low, has_low) - log_distance(high - x, high, has_high)
        return xp.where(has_low | has_high, u, xp.arcsinh(x) if self.sinh else x)

    def log_det_jacobian(self, u: PyTree) -> PyTree:
        """Returns ln |det dx/du|, which turns a log density of x into one of u when it is added."""
        xp = array_module(u, self.low, self.high)
        has_low, has_high, low, high = self._ends(xp)
        both = has_low & has_high
        logistic = xp.log(xp.where(both, high - low, 1)) - xp.logaddexp(0, u) - xp.logaddexp(0, -u)
        free = xp.logaddexp(u, -u) - xp.log(2.0) if self.sinh else 0
        others = xp.where(has_low, u, xp.where(has_high, -u, free))
        return xp.sum(xp.where(both, logistic, others), -1)


class TailBijector(NamedTuple):
    """x = centre + scale * sinh(u) in the `heavy` coordinates, and x = u in the others.

    A tail that falls as a power of x falls exponentially in u.
    """

    heavy: PyTree
    centre: PyTree
    scale: PyTree

    def expand(self, u: PyTree) -> PyTree:
        xp = array_module(u, self.scale)
        return xp.where(self.heavy, self.centre + self.scale * xp.sinh(u * self.heavy), u)

    def compress(self, x: PyTree) -> PyTree:
        xp = array_module(x, self.scale)
        return xp.where(self.heavy, xp.arcsinh((x - self.centre) / self.scale), x)

    def log_det_jacobian(self, u: PyTree) -> PyTree:
        xp = array_module(u, self.scale)
        return xp.sum(xp.where(self.heavy, xp.log(self.scale / 2) + xp.logaddexp(u, -u), 0), -1)
