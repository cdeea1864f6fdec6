"""Points that may be the optimum of a fit."""

from typing import NamedTuple

import numpy as np


class Candidates(NamedTuple):
    """Attributes:
    values: Of the surface, on which higher is better.
    resting: Whether each is a local optimum, as far as is known.
    """

    x: np.ndarray
    values: np.ndarray
    resting: np.ndarray

    @property
    def best(self) -> np.ndarray:
        return np.asarray(self.x[self.values.argmax()])

    @property
    def highest(self) -> float:
        return float(self.values.max())

    def at_least(self, value: float) -> np.ndarray:
        return np.asarray(self.values >= value)

    def chosen(self, rows: np.ndarray) -> "Candidates":
        return Candidates(*(field[rows] for field in self))

    def joined(self, others: "Candidates") -> "Candidates":
        return Candidates(*map(np.concatenate, zip(self, others, strict=True)))

    def ranked(self) -> "Candidates":
        return self.chosen(np.argsort(-self.values))
