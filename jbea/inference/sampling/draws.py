"""The draws that either kind of moves gives, a check of their rounding, and their means.

A density such as x^(a - 1), with a small a, keeps much of its mass nearer to 0 than any float.
"""

from typing import NamedTuple

import numpy as np

from jbea.inference.modes.cancellation import is_noisy, noise
from jbea.inference.sampling.origin import Origin
from jbea.models.supports import Chart
from jbea.numerics.bounds import Ends
from jbea.results import Estimate, Fault, PyTree, Status, mean_of, with_error

_ROUNDINGS = 1024  # from a bound, within which a draw is at the edge
_BLURRED = 1e-3  # the error of a free coordinate that has been through its transform and back
_CROWDED = 0.005  # of the draws. About as much is then lost, which nears an evidence's error
_TESTED, _NOISY = 256, 0.01  # draws that are tested for noise, and the share that may have it
_FEW = 4  # draws, for the tests that take many evaluations
_MEAN_ERROR, _SD_ERROR = 0.012, 0.01  # the standard errors that are aimed at, in posterior sd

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
        draws: The parameters, behind the axes (population, draw).
        population: The number of individuals in each.
        fault: Why the draws support no number, or None if they do.
        estimable: Without a fault, the `tails.Estimable` moments of each entry of the parameters.
        strands: The number of independent chains in a population. Its draws come from each in turn.
    """

    moves: str
    draws: PyTree
    population: int
    evaluations: float
    generations: int
    fault: Fault | None
    evidence: Estimate | None
    estimable: np.ndarray | None
    remarks: tuple[str, ...]
    strands: int

    @property
    def unsettled(self) -> bool:
        """Whether other moves might do better."""
        return self.fault is not None and self.fault.status == Status.UNCONVERGED


def about_nan(count: int) -> str:
    return f"The likelihood was NaN, and counts as 0, at {count:,} points." if count else ""


def check_edges(x: np.ndarray, bounds: Ends, like: PyTree, chart: Chart) -> Fault | None:
    """Returns a fault if many draws are so near an edge of the support that rounding moves them."""
    x, limits = x.reshape(-1, x.shape[-1]), np.finfo(float)
    at_edge = ~(np.abs(chart.round_trip(x, like) - x) <= _BLURRED)
    for end in bounds:
        spacing = np.maximum(limits.eps * np.abs(end), limits.tiny)
        at_edge |= np.isfinite(end) & (np.abs(x - end) <= _ROUNDINGS * spacing)
    if (share := at_edge.mean(0)).max() <= _CROWDED:
        return None
    return Fault(
        Status.IMPRECISE,
        f"In {share.max():.1%} of the draws, {chart.names(like)[share.argmax()]} is at the "
        "edge of its support, to within the rounding of float64, so the posterior has mass that "
        "no float can hold. Use a prior that crowds less at that edge (a larger shape or "
        "concentration), or write the model in logarithms.",
    )


def check_rounding(u: np.ndarray, origin: Origin, names: list[str]) -> Fault | None:
    """Returns a fault if rounding decides the density at the draws, which are rows."""
    u = u[:: len(u) // _TESTED + 1]
    density, few = origin.density, u[:: len(u) // _FEW + 1]
    if (noisy := is_noisy(density, u)).mean() <= _NOISY and not origin.spoiled(few).any():
        return None
    u = u[noisy][:_FEW] if noisy.any() else few
    outward = (np.abs(u - np.median(origin.u, 0)) / density.scale).max(0)
    axes = np.argsort(-np.abs(u).max(0))[:_FEW]  # only a large coordinate makes huge terms
    axis = max(axes, key=lambda axis: (noise(density, u, axis).mean().round(1), outward[axis]))
    return Fault(
        Status.IMPRECISE,
        f"The draws of {names[axis]} went where rounding in float64 decides the log density. Large "
        "terms of the model cancel there, as two ln Gamma of a huge number do. Give that parameter "
        "a narrower prior, or a bound.",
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


@np.errstate(all="ignore")
def is_precise(x: np.ndarray) -> bool:
    """Whether more draws are not needed. The axes are (population, snapshot, chain, column)."""
    gaps = x - x.mean((0, 1, 2))
    means, squares = gaps.mean(1), np.einsum("psic,psic->pic", gaps, gaps) / x.shape[1]
    variance, rows = squares.mean((0, 1)), (-1, x.shape[-1])
    of_mean = mean_of(means.reshape(rows)).stderr / variance**0.5
    of_sd = mean_of(squares.reshape(rows)).stderr / (2 * variance)
    return not ((of_mean > _MEAN_ERROR).any() or (of_sd > _SD_ERROR).any())
