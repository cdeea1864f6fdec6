"""What a change of scale, or of origin, does to the leaves of a state."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from jbea.numerics.arrays import array_module
from jbea.results import PyTree

Leaves = list[PyTree]


class Scaling(NamedTuple):
    """A factor a takes each entry x of some leaves to a^power x + shift ln a.

    A length has the power 1, a covariance 2, and the logarithm of a length the shift 1. Both dicts
    have the same leaves, by their numbers, with one number for all entries or one for each.
    """

    powers: dict[int, np.ndarray]
    shifts: dict[int, np.ndarray]

    @classmethod
    def of(cls, leaves: dict[int, tuple[PyTree, PyTree]]) -> Self:
        """Returns the scaling with a power and a shift for each leaf. Zeros are left out."""
        kept = {leaf: pair for leaf, pair in leaves.items() if any(map(np.any, pair))}
        return cls(*({n: _shared(pair[side]) for n, pair in kept.items()} for side in (0, 1)))

    def at(self, leaf: int) -> tuple[PyTree, PyTree]:
        return self.powers.get(leaf, 0.0), self.shifts.get(leaf, 0.0)

    def plus(self, other: Self, times: float = 1) -> Self:
        """Returns this scaling by a, together with the other by a^times."""
        return self.of(
            {
                leaf: (
                    self.at(leaf)[0] + times * other.at(leaf)[0],
                    self.at(leaf)[1] + times * other.at(leaf)[1],
                )
                for leaf in sorted(self.powers | other.powers)
            }
        )

    def without(self, leaves: Iterable[int]) -> Self:
        return self.of({leaf: self.at(leaf) for leaf in self.powers.keys() - set(leaves)})

    @property
    def steepest(self) -> float:
        """The largest power, and at least that of a squared length."""
        return float(max([2, *(np.abs(powers).max() for powers in self.powers.values())]))

    def __call__(self, leaves: Leaves, factor: PyTree) -> Leaves:
        """Returns the scaled leaves. Whole powers of a power of two do not round."""
        xp, leaves = array_module(factor), list(leaves)
        for leaf, powers in self.powers.items():
            x, multiplier = leaves[leaf], xp.ones_like(factor)
            for power in np.unique(powers).tolist():
                raised = factor ** (int(power) if power == int(power) else power)
                multiplier = xp.where(powers == power, raised, multiplier)
            scaled = x * xp.broadcast_to(multiplier, x.shape)
            if self.shifts[leaf].any():
                scaled += xp.broadcast_to(self.shifts[leaf] * xp.log(factor), x.shape)
            leaves[leaf] = scaled.astype(x.dtype)
        return leaves


def _shared(entries: PyTree) -> np.ndarray:
    distinct = np.unique(entries)
    return np.asarray(distinct[0] if distinct.size == 1 else entries, float)


class Points(NamedTuple):
    """For each leaf that holds points, which coordinate each entry is, or -1 if it is none."""

    coordinates: dict[int, np.ndarray]

    def moved(self, leaves: Leaves, step: PyTree) -> Leaves:
        xp, leaves = array_module(step), list(leaves)
        for leaf, index in self.coordinates.items():
            x = leaves[leaf]
            added = xp.broadcast_to(xp.where(index >= 0, step[index], 0), x.shape)
            leaves[leaf] = (x + added).astype(x.dtype)
        return leaves


class Redundancy(NamedTuple):
    """A scaling that changes no candidate, such as a larger sigma with a smaller covariance.

    A run drifts along it for ever. So the size of one leaf, the `anchor`, is held at 1. That leaf
    has the power 1 in the scaling or, if it holds logarithms, the shift 1.
    """

    scaling: Scaling
    anchor: int

    def fixed(self, leaves: Leaves) -> Leaves:
        x = leaves[self.anchor]
        xp, logarithmic = array_module(x), self.scaling.shifts[self.anchor].any()
        size = xp.exp(x.mean()) if logarithmic else xp.sqrt(xp.mean(x**2))
        return self.scaling(leaves, 1 / xp.where((size > 0) & (size < np.inf), size, 1))
