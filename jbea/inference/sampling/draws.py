"""The draws that either kind of moves gives, a check of their rounding, and their means.

A density such as x^(a - 1), with a small a, keeps much of its mass nearer to 0 than any float.
"""

from typing import NamedTuple

import numpy as np

from jbea.inference.surface import Surface
from jbea.models.supports import Chart
from jbea.results import Estimate, Fault, PyTree, Status, mean_of, with_error

_ROUNDINGS = 1024  # from a bound, within which a draw is at the edge
_BLURRED = 1e-3  # the error of a free coordinate that has been through its transform and back
_CROWDED = 0.005  # of the draws. About as much is then lost, which nears an evidence's error

# Of the error that independent draws would have, which populations do not beat. The spread of 8
# is below this by chance once in 6, and would then put the truth 5 errors away once in 100.
_LEAST = 0.7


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


def crowding(x: np.ndarray, box: Surface, chart: Chart) -> Fault | None:
    x, limits = x.reshape(-1, x.shape[-1]), np.finfo(float)
    at_edge = ~(np.abs(chart.recovered(x, box.like) - x) <= _BLURRED)
    for end in (box.low, box.high):
        grain = np.maximum(limits.eps * np.abs(end), limits.tiny)
        at_edge |= np.isfinite(end) & (np.abs(x - end) <= _ROUNDINGS * grain)
    if (share := at_edge.mean(0)).max() <= _CROWDED:
        return None
    return Fault(
        Status.IMPRECISE,
        f"In {share.max():.1%} of the draws, {chart.names(box.like)[share.argmax()]} is at the "
        "edge of its support, to within the rounding of float64, so the posterior has mass that "
        "no float can hold. Use a prior that crowds less at that edge (a larger shape or "
        "concentration), or write the model in logarithms.",
    )


def floored(means: np.ndarray, independent: PyTree) -> Estimate:
    """The mean over populations, each of which has at least about the error `independent`."""
    found, size = mean_of(means), len(means)
    stderr = np.maximum(found.stderr, _LEAST * independent / size**0.5)
    return with_error(found.value, stderr, size - 1)


def mean_over(draws: np.ndarray, strands: int = 1) -> Estimate:
    """Of an array with the axes (population, draw, ...); see `Drawn.strands`."""
    rest = draws.shape[2:]
    draws = draws.reshape(len(draws), -1, strands, *rest).swapaxes(1, 2)
    draws = draws.reshape(len(draws) * strands, -1, *rest)
    with np.errstate(invalid="ignore", over="ignore"):
        return floored(draws.mean(1), draws.std((0, 1)) / draws.shape[1] ** 0.5)
