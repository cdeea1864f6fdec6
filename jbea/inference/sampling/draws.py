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

# Populations do not beat independent draws, so no error is given below this share of theirs. The
# spread of 8 is below it by chance once in 6, and would then put the truth 5 errors away once in
# 100.
_LEAST_ERROR = 0.7


class SampleOptions(NamedTuple):
    """The arguments of `jbea.sample` that either kind of moves needs, under their names there."""

    chains: int
    population: int | None
    power: float
    grow: bool
    passes: int


class PosteriorDraws(NamedTuple):
    """What either kind of moves gives.

    Attributes:
        x: The draws in free coordinates, with the axes (population, draw, coordinate).
        like: One set of parameters, for its shape.
        population: The number of individuals in each.
        fault: Why the draws support no number, or None if they do.
        strands: The number of independent chains in a population. Its draws come from each in turn.
    """

    moves: str
    x: np.ndarray
    like: PyTree
    population: int
    evaluations: float
    generations: int
    fault: Fault | None
    evidence: Estimate | None
    remarks: tuple[str, ...]
    strands: int = 1


def about_nan(count: int) -> str:
    return f"The likelihood was NaN, and counts as 0, at {count:,} points." if count else ""


def check_edges(x: np.ndarray, surface: Surface, chart: Chart) -> Fault | None:
    """Returns a fault if many draws are so near an edge of the support that rounding moves them."""
    x, limits = x.reshape(-1, x.shape[-1]), np.finfo(float)
    at_edge = ~(np.abs(chart.round_trip(x, surface.like) - x) <= _BLURRED)
    for end in (surface.low, surface.high):
        spacing = np.maximum(limits.eps * np.abs(end), limits.tiny)
        at_edge |= np.isfinite(end) & (np.abs(x - end) <= _ROUNDINGS * spacing)
    if (share := at_edge.mean(0)).max() <= _CROWDED:
        return None
    return Fault(
        Status.IMPRECISE,
        f"In {share.max():.1%} of the draws, {chart.names(surface.like)[share.argmax()]} is at the "
        "edge of its support, to within the rounding of float64, so the posterior has mass that "
        "no float can hold. Use a prior that crowds less at that edge (a larger shape or "
        "concentration), or write the model in logarithms.",
    )


def mean_of_populations(means: np.ndarray, independent: PyTree) -> Estimate:
    """Returns the mean of the populations' means, with a floor under its standard error.

    Args:
        independent: The error that one population would have if its draws were independent.
    """
    found, size = mean_of(means), len(means)
    stderr = np.maximum(found.stderr, _LEAST_ERROR * independent / size**0.5)
    return with_error(found.value, stderr, size - 1)


def mean_over(draws: np.ndarray, strands: int = 1) -> Estimate:
    """Returns the mean of an array with the axes (population, draw, ...).

    Its error comes from the spread of the populations, or of their `PosteriorDraws.strands`.
    """
    rest = draws.shape[2:]
    draws = draws.reshape(len(draws), -1, strands, *rest).swapaxes(1, 2)
    draws = draws.reshape(len(draws) * strands, -1, *rest)
    with np.errstate(invalid="ignore", over="ignore"):
        return mean_of_populations(draws.mean(1), draws.std((0, 1)) / draws.shape[1] ** 0.5)
