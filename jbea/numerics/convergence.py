"""Statistics of many short chains."""

import math

import numpy as np

from jbea.numerics.moments import Moments
from jbea.results.aliases import PyTree
from jbea.results.errors import InputError


def nested_rhat(draws: PyTree) -> PyTree:
    """Nested R-hat (Margossian and others), for draws with axes (group, chain, draw, ...).

    The chains of a group share their start. R = sqrt(1 + B / W), where B is the variance of the
    groups' means, and W the mean over groups of the variance between and within their chains.

    >>> round(float(nested_rhat(np.arange(1, 9).reshape(2, 2, 2))), 6)
    2.04939
    """
    draws = np.asarray(draws, float)
    if draws.ndim < 3 or draws.shape[0] < 2 or draws.shape[1] * draws.shape[2] < 2:
        raise InputError(
            f"draws needs the axes (group, chain, draw), with at least 2 groups of at least 2 "
            f"numbers; got shape {draws.shape}"
        )
    means = draws.mean(2)
    between = means.var(1, ddof=1) if draws.shape[1] > 1 else 0
    within = draws.var(2, ddof=1).mean(1) if draws.shape[2] > 1 else 0
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(1 + means.mean(1).var(0, ddof=1) / np.mean(between + within, 0))


def rhat_threshold(groups: int, chains: int, alarm: float) -> float:
    """What perfect chains, of one draw each, exceed with the probability `alarm`."""
    from scipy.special import fdtri

    return math.sqrt(1 + fdtri(groups - 1, groups * (chains - 1), 1 - alarm) / chains)


def effective_size(moments: Moments, moved: np.ndarray) -> np.ndarray:
    """How many independent draws would give as precise a mean. Frozen chains count for none."""
    with np.errstate(divide="ignore", invalid="ignore"):
        each = moments.variance / moments.mean.var(0, ddof=1)
    return np.asarray(
        moved.sum()
        * np.nan_to_num(np.minimum(each, moments.steps * math.log10(moments.steps + 10)))
    )


def standings(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Two samples (rows) of many columns, on a bounded scale that heavy tails do not upset.

    With the axes (sample, row, aspect, column). The aspects are the place and the spread.
    """
    with np.errstate(all="ignore"):
        both = np.nan_to_num(np.stack([before, after]).astype(float)).clip(-1e300, 1e300)
        gaps = both - np.median(both, (0, 1))
        unit = np.median(np.abs(gaps), (0, 1))
        unit = np.where(unit > 0, unit, np.abs(gaps).max((0, 1)))
        places = np.nan_to_num(gaps / (np.abs(gaps) + 2 * unit))
    return np.stack([places, np.abs(places)], 2)


def alarm_level(stderrs: float, columns: int) -> float:
    """For the largest of so many scores: it keeps the chance of a false alarm that two have."""
    return math.sqrt(stderrs**2 + 2 * math.log(max(columns / 2, 1)))
