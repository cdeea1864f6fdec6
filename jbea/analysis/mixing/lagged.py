"""The L-lag coupling bounds of Biswas, Jacob and Vanetti (2019).

X runs L steps ahead of Y, and then both move by a coupled step. If they meet, at time tau,
TV(t) <= E max(0, ceil((tau - L - t) / L)). If they only contract,
W1(t) <= the sum over j >= 1 of E |X(t + jL) - Y(t + (j - 1) L)|.
"""

import math
from typing import NamedTuple

import numpy as np

from jbea.analysis.checks.spread import LEAST_SHARING
from jbea.analysis.mixing.meetings import FROM_THE_START, Pairing
from jbea.analysis.mixing.pairs import GROUPS, PairDistances, of_distances, of_waits, with_rounding
from jbea.analysis.pilot import Pilot
from jbea.core.precision import float_type
from jbea.results import (
    Estimate,
    Fault,
    InputError,
    Status,
    with_error,
)

_APART = 12  # standard deviations, by which two settled chains with light tails hardly ever differ
_RARE_PAIRS = Fault(
    Status.HEAVY_TAILED,
    "A few pairs that stay far apart carry the mean distance, so its estimate is no bound. The "
    "stationary distribution may have a heavy tail, or the start is so far out that rare paths "
    "decide: start nearer, or supply a coupled_step for a bound on the total variation.",
)


class Bounds(NamedTuple):
    """What lagged pairs show: a bound at each step, or else a fault."""

    bounds: list[Estimate]
    distances: PairDistances | None = None
    fault: Fault | None = None
    unmet: int = 0


def by_meetings(pairing: Pairing, x: np.ndarray, y: np.ndarray, lag: int, most: int) -> Bounds:
    pairs = pairing.meet(x, y, lag, most, FROM_THE_START)
    if pairs.fault:
        return Bounds([], fault=pairs.fault, unmet=pairs.unmet)
    distances = of_waits(pairs.waits) if len(x) >= GROUPS else None
    return Bounds(total_variation_bounds(pairs.waits, lag), distances)


def by_distances(pairing: Pairing, x: np.ndarray, y: np.ndarray, lag: int, most: int) -> Bounds:
    if len(x) < GROUPS:
        raise InputError(f"chains must be at least {GROUPS} for a Wasserstein bound")
    spread, within = pairing.target.pilot().spread, pairing.within
    ensemble = pairing.distant(x, y, lag, FROM_THE_START, within, np.ones_like(spread))
    course, unmet = of_distances(ensemble, lag, most, 1, lambda course: False)
    if unmet:
        return Bounds([], fault=pairing.unmet(unmet, len(x), most, FROM_THE_START), unmet=unmet)
    if _carried_by_few(course, len(x), pairing.target.pilot()):
        return Bounds([], fault=_RARE_PAIRS)
    sums = course.bounds(lag)[:, : np.flatnonzero(course.mean).max(initial=-1) + 2]
    let_go = with_rounding(within, pairing.target.pilot().centre, float_type(pairing.dtype))
    values = sums.mean(0) + np.linalg.norm(let_go)
    # Two pairs more than were seen may have been thrown apart.
    unseen = 2**0.5 * np.linalg.norm(spread) / len(x)
    stderrs = np.hypot(sums.std(0, ddof=1) / GROUPS**0.5, unseen)
    low, high = with_error(values, stderrs, GROUPS - 1).interval
    rows = np.array([values, stderrs, np.maximum(low, 0), high]).T.tolist()
    bounds = [Estimate(value, stderr, (low, high)) for value, stderr, low, high in rows]
    return Bounds(bounds, course)


def total_variation_bounds(waits: np.ndarray, lag: int) -> list[Estimate]:
    """The bound at each step from 0, given tau - L for each pair."""
    values, counts = np.unique(waits, return_counts=True)
    size, bounds = len(waits), []
    for step in range(int(values[-1]) + 1):
        terms = np.maximum(np.ceil((values - step) / lag), 0)
        mean = counts @ terms / size
        # Two pairs more than were seen, so that a mean of 0 keeps an interval.
        stderr = math.sqrt(counts @ (terms - mean) ** 2 + 2) / size
        low, high = with_error(mean, stderr).interval
        bounds.append(Estimate(min(mean, 1.0), stderr, (min(max(low, 0.0), 1.0), min(high, 1.0))))
    return bounds


def _carried_by_few(distances: PairDistances, pairs: int, pilot: Pilot) -> bool:
    """Whether at some step a few pairs carry the mean, further apart than settled chains are.

    Pairs too rare to have been drawn may then carry far more.
    """
    few = (distances.kish_ess > 0) & (distances.kish_ess < LEAST_SHARING)
    apart = pairs * distances.mean[few] / distances.kish_ess[few]
    return bool((apart > _APART * np.linalg.norm(np.maximum(pilot.spread, pilot.deviations))).any())
