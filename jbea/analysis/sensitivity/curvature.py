"""The second derivatives in a few constants, which tell a top from a valley's floor or a saddle."""

import itertools
from typing import NamedTuple

import numpy as np

from jbea.numerics.convergence import CALM, DRIFTING
from jbea.results import mean_of

MOST = 6  # entries, whose second derivatives take 43 points
_LEAST = 1e-6  # of the value: a second difference below this may be rounding


def offsets(size: int) -> np.ndarray:
    """In steps: the centre, each axis and each pair of axes, and the same the other way."""
    axes = np.eye(size)
    forward = [*axes, *(first + second for first, second in itertools.combinations(axes, 2))]
    return np.array([np.zeros(size), *forward, *(-np.array(forward))])


class Curvature(NamedTuple):
    """Of a value that is to be large, in units of each entry's step, along its principal axes.

    Attributes:
        entries: Those that it is taken in.
        axes: In columns.
    """

    entries: np.ndarray
    axes: np.ndarray
    values: np.ndarray
    stderrs: np.ndarray

    @classmethod
    def of(cls, entries: np.ndarray, samples: np.ndarray) -> "Curvature":
        """From each chain's sample at the `offsets`."""
        size, (forward, backward) = entries.size, np.split(samples[1:], 2)
        second = forward + backward - 2 * samples[0]
        matrices = np.zeros((samples.shape[1], size, size))
        matrices[:, range(size), range(size)] = second[:size].T
        for (i, j), both in zip(itertools.combinations(range(size), 2), second[size:], strict=True):
            matrices[:, i, j] = matrices[:, j, i] = (both - second[i] - second[j]) / 2
        values, axes = np.linalg.eigh(matrices.mean(0))
        stderrs = mean_of(np.einsum("ia,cij,ja->ca", axes, matrices, axes)).stderr
        return cls(entries, axes, values, np.hypot(stderrs, _LEAST))

    @property
    def concave(self) -> bool:
        return bool(np.all(self.values < -CALM * self.stderrs))

    @property
    def upward(self) -> np.ndarray | None:
        """The axis along which the value surely bends up the most, if there is one."""
        return self.axes[:, -1] if self.values[-1] > (1 + DRIFTING) * self.stderrs[-1] else None

    def newton(self, slope: np.ndarray) -> np.ndarray:
        """The way to the parabola's top. A bend that is not sure counts as the least that is."""
        bends = np.maximum(np.abs(self.values), CALM * self.stderrs)
        return np.asarray(self.axes @ (slope @ self.axes / bends))
