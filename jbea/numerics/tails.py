"""How heavy a tail is, and whether a few rare paths carry a mean over chains.

A Pareto tail of shape k has the moments of order below 1 / k. The functions take NumPy arrays or
traced ones, with a row for each draw, and judge each column.
"""

import math
from typing import NamedTuple

import numpy as np

from jbea.numerics.arrays import array_module
from jbea.numerics.convergence import alarm_level
from jbea.numerics.effective_size import kish_ess
from jbea.results.aliases import PyTree

_GRID = 24  # values of the Pareto law's scale that its fit averages over
_TIED = 1e-3  # of the threshold: a smaller excess over it is a tie, as counts give
_FEWEST = 8  # chains, below which no tail can be told from chance
_SURE = 3  # standard errors to the upper limit of a shape: a run that misses rare paths looks light
_SHARING = 16  # chains that share a variance well enough, or one in so many if that is more
_LONG = 4  # times as many must, if each has many draws
_NEARLY = 0.85  # a shape of the squares from which their mean is not trusted, however little shows
# Hill's estimate that light tails give to the squares, if a chain is one draw and if it is many.
_OF_ONE_DRAW, _OF_MANY_DRAWS = 1.1, 0.38


class Tail(NamedTuple):
    """The upper tail of each column, as its largest draws show it.

    Attributes:
        shape: Of the generalized Pareto law that fits their excess over the next draw. It is 0 for
            an exponential tail, and does not depend on the tail's place or scale.
        hill: Hill's estimate of the shape, for positive draws. It is the more precise, but it is
            small wherever the tail is small beside the bulk.
        draws: How many were used.
    """

    shape: PyTree
    hill: PyTree
    draws: int

    def shape_limit(self, stderrs: float) -> PyTree:
        """The shape, moved by so many standard errors."""
        return self.shape + stderrs * (1 + abs(self.shape)) / math.sqrt(self.draws)


@np.errstate(all="ignore")
def upper_tail(samples: PyTree) -> Tail:
    """Fits the shape as Zhang and Stephens (2009) do, by the posterior mean over a grid of scales.

    >>> cauchy = np.random.default_rng(0).standard_cauchy((10_000, 1))
    >>> round(float(upper_tail(cauchy).shape[0]))
    1
    """
    xp, size = array_module(samples), len(samples)
    draws = max(int(min(size / 4, 4 * math.sqrt(size))), 1)
    largest = xp.sort(samples, axis=0)[-draws - 1 :]
    threshold, excess = largest[0], largest[1:] - largest[0]
    above = excess > _TIED * xp.minimum(abs(threshold), excess[-1])
    count = xp.maximum(above.sum(0), 1)
    excess = xp.where(above, excess / xp.where(above[-1], excess[-1], 1), 0)
    quartile = xp.take_along_axis(excess, (draws - 1 - 3 * count // 4)[None], axis=0)[0]
    spacing = np.sqrt(_GRID / (np.arange(_GRID) + 0.5))[:, None] - 1
    slopes = spacing / (3 * xp.maximum(quartile, 1e-30)) - 1  # each is shape / scale
    shapes = xp.log1p(slopes[:, None] * excess).sum(1) / count
    log_likelihoods = count * (xp.log(slopes / shapes) - shapes)
    weights = xp.exp(log_likelihoods - log_likelihoods.max(0))
    shape = xp.log1p((weights * slopes).sum(0) / weights.sum(0) * excess).sum(0) / count
    hill = xp.log(largest[1:] / threshold).mean(0)
    return Tail(xp.where(above[-1], shape, -1), hill, draws)


def mean_squares(means: PyTree, variances: PyTree) -> PyTree:
    """Each chain's, about the median of all."""
    return variances + (means - array_module(means).median(means, axis=0)) ** 2


@np.errstate(all="ignore")
def heavy_tailed(means: PyTree, variances: PyTree = 0.0) -> PyTree:
    """Whether the spread of the chains' means is no honest error, for each column.

    The variance is finite if the squares have a mean, which is if their tail has a shape below 1.
    Each chain's mean square shows that tail more clearly than its mean does. A column is heavy if
    the upper limit of that shape exceeds 1, unless light tails could look so by chance, or many
    chains share the squares.

    Args:
        means, variances: Of each chain, over its steps.
    """
    xp, chains, columns = array_module(means), len(means), means.shape[1:]
    if chains < _FEWEST or not math.prod(columns):
        return xp.zeros(columns, bool)
    variances = (variances + xp.zeros_like(means)).reshape(chains, -1)
    means = means.reshape(chains, -1)
    squares = mean_squares(means, variances)
    top = squares.max(0)
    squares, variances = squares / top, variances / top
    overflowed = (top == np.inf) & (abs(means) < np.inf).all(0)
    within = xp.median(xp.nan_to_num(variances / squares), axis=0)  # 0 if a chain is one draw
    enough = xp.maximum(_SHARING, chains / _SHARING * _LONG**within)
    few = (kish_ess(squares) < enough) & (top > 0)
    if xp is np and not few.any():
        return overflowed.reshape(columns)

    tail = upper_tail(squares)
    noise = 1 / math.sqrt(tail.draws)
    light = _OF_ONE_DRAW + (_OF_MANY_DRAWS - _OF_ONE_DRAW) * within
    chance = (1 + alarm_level(3, means.shape[1]) * noise / 3) ** 3  # Wilson and Hilferty's quantile
    large = (tail.hill * (1 + _SURE * noise) > 1) | (tail.shape > _NEARLY)
    heavy = few & (tail.hill > light * chance) & (tail.shape_limit(_SURE) > 1) & large
    return (heavy | overflowed).reshape(columns)
