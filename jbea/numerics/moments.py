"""Means and variances that stream: memory does not grow with the number of steps."""

from dataclasses import dataclass

import numpy as np

from jbea.results import PyTree


@dataclass(frozen=True)
class Moments:
    """A quantity over a stretch of steps, for each chain (the first axis), in float64."""

    steps: int
    mean: np.ndarray
    squares: np.ndarray  # the sum of squared deviations from `mean`
    last: np.ndarray

    def then(self, later: "Moments") -> "Moments":
        """This stretch followed by another (the pairwise update of Chan, Golub and LeVeque)."""
        steps = self.steps + later.steps
        with np.errstate(invalid="ignore", over="ignore"):
            gap = later.mean - self.mean
            mean = self.mean + gap * (later.steps / steps)
            squares = self.squares + later.squares + gap**2 * (self.steps * later.steps / steps)
        return Moments(steps, mean, squares, later.last)

    @property
    def variance(self) -> PyTree:
        """The variance over all steps of all chains."""
        with np.errstate(invalid="ignore", over="ignore"):
            return self.squares.mean(0) / self.steps + self.mean.var(0)
