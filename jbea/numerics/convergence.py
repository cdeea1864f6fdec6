"""Have many chains forgotten their start? Most tests compare two successive stretches of steps.

`before` and `after` have a row for each chain, and a column for its mean of each quantity over a
stretch. They may be NumPy arrays or traced ones.
"""

import math

import numpy as np

from jbea.numerics.arrays import array_module
from jbea.results.aliases import PyTree
from jbea.results.errors import InputError

FEWEST = 256  # chains that the tests need
ROUNDING = 1e-6  # a change below this share of a mean may be float32's, and counts as none
_GRAINS = {"float32": ROUNDING, "float64": 1e-14}  # the same, by the type that chains work in
CALM = 3  # standard errors by which the means of two stretches of a burn-in may differ
DRIFTING = 4  # the same for the halves of a measurement, where a false alarm costs more
_REMEMBERED = 0.1  # the correlation left between stretches some five relaxation times long
_ALIKE = 1e-3  # a relative scatter of variances that is no more than that of their ends or rounding
_CONTRACTING = 16  # the factor by which the median variance of settled chains does not fall


def settled(before: PyTree, after: PyTree, dtype: str) -> PyTree:
    """Whether the means have stopped moving, and each chain has forgotten where it was."""
    return ~shifted(before, after, CALM, dtype) & ~correlated(before, after, dtype)


@np.errstate(invalid="ignore", over="ignore")
def shifted(
    before: PyTree, after: PyTree, threshold: float = DRIFTING, dtype: str = "float32"
) -> PyTree:
    """Whether any column's mean differs by `threshold` standard errors, or is not finite.

    The threshold is raised with the number of columns, to keep the chance of a false alarm.
    """
    change = after - before
    limit = alarm_level(threshold, change.shape[1])
    stderr = change.std(0, ddof=1) / math.sqrt(len(change))
    return ~(abs(change.mean(0)) <= limit * stderr + _rounding(after, dtype)).all()


@np.errstate(invalid="ignore", over="ignore")
def correlated(before: PyTree, after: PyTree, dtype: str = "float32") -> PyTree:
    """Whether a chain's mean over one stretch still predicts its mean over the next.

    It stops doing so once a stretch is several relaxation times long. So this sees a slow chain
    whose drift is still within the noise, and chains that are trapped in different places.
    """
    roundings = _rounding(before, dtype), _rounding(after, dtype)
    before, after = before - before[:1], after - after[:1]  # or many equal numbers would scatter
    varied = (before.std(0) > roundings[0]) & (after.std(0) > roundings[1])
    covariance = ((before - before.mean(0)) * (after - after.mean(0))).mean(0)
    noise = math.sqrt((2 + 2 * math.log(max(before.shape[1], 1))) / len(before))
    return (varied & (covariance > (_REMEMBERED + noise) * before.std(0) * after.std(0))).any()


@np.errstate(invalid="ignore", over="ignore")
def amplitudes_correlated(before: PyTree, after: PyTree) -> PyTree:
    """Whether a chain that varies much in one stretch still does so in the next.

    Here the columns hold variances. A slow oscillation cancels in the means, so only this sees it.
    """
    xp = array_module(before, after)
    shares = (x / (x + xp.median(x, axis=0)) for x in (before, after))  # which are bounded
    first, second = (xp.nan_to_num(share, nan=0.5) for share in shares)
    return correlated(first * (first.std(0) > _ALIKE), second)


def contracting(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the typical chain varies far less in one stretch than in the one before.

    Here the columns hold variances. The means cannot show this if a few chains carry them, as
    they do where paths shrink by random factors.
    """
    return bool((np.median(after, 0) < np.median(before, 0) / _CONTRACTING).any())


def _rounding(values: PyTree, dtype: str) -> PyTree:
    return _GRAINS[dtype] * abs(values).mean(0)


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


def drifting(before: np.ndarray, after: np.ndarray, names: list[str]) -> str:
    """Returns the name of a column whose law has changed, if any. Each row is one chain's draw."""
    change = np.diff(standings(before, after), axis=0)[0]
    scores = np.abs(change.sum(0)) / np.sqrt(np.sum(change**2, 0) + 1e-300)
    worst = names[scores.max(0).argmax()]
    return worst if scores.max() > alarm_level(CALM, scores.size) else ""


def alarm_level(stderrs: float, columns: int) -> float:
    """For the largest of so many scores: it keeps the chance of a false alarm that two have."""
    return math.sqrt(stderrs**2 + 2 * math.log(max(columns / 2, 1)))
