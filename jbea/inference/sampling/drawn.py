"""What either kind of moves gives."""

from typing import NamedTuple

import numpy as np

from jbea.results import Estimate, Fault, PyTree


class Asked(NamedTuple):
    chains: int
    population: int | None
    power: float
    grow: bool
    passes: int


class Drawn(NamedTuple):
    """Attributes:
    x: In free coordinates, with the axes (population, draw, coordinate).
    strands: Into how many independent chains the draws of a population fall, in turn.
    """

    moves: str
    x: np.ndarray
    like: PyTree
    population: int
    evaluations: float
    generations: int
    fault: Fault | None
    strands: int = 1
    evidence: Estimate | None = None
    remarks: tuple[str, ...] = ()


def about_nan(count: int) -> tuple[str, ...]:
    return (f"The likelihood was NaN, and counts as 0, at {count:,} points.",) * (count > 0)
