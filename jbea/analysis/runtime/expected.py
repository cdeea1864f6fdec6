"""What the hitting times of one target say. A run that failed has the time infinity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from jbea.core import limits
from jbea.core.constants import REAL, constant
from jbea.results import Estimate, InputError, count, mean_of

_Z = 1.959964  # for 95%
_QUANTILES = (0.1, 0.5, 0.9)


@dataclass(frozen=True, kw_only=True)
class Expected:
    """One target, in evaluations.

    Attributes:
        success: The share of runs that reached `value`, with Wilson's interval.
        evaluations: The expected running time with restarts (ERT): all evaluations spent, over
            the number of successes. None if there was no success.
        at_least: A lower bound on that, which holds in 97.5% of measurements.
    """

    value: float
    success: Estimate
    evaluations: Estimate | None
    at_least: float


@dataclass(frozen=True, kw_only=True)
class Target(Expected):
    """One target, with more of the distribution of its running times.

    Attributes:
        successful: The mean over the runs that succeeded.
        quantiles: By their share of all runs, such as `"0.5"`; None where too few succeeded.
    """

    successful: Estimate | None
    quantiles: dict[str, Estimate | None]


def wilson(successes: int, runs: int) -> Estimate:
    centre = (successes + _Z**2 / 2) / (runs + _Z**2)
    stderr = (successes * (runs - successes) / runs + _Z**2 / 4) ** 0.5 / (runs + _Z**2)
    low = centre - _Z * stderr if successes else 0.0
    high = centre + _Z * stderr if successes < runs else 1.0
    return Estimate(successes / runs, stderr, (low, high))


def pseudo_values(times: np.ndarray, budget: int) -> np.ndarray:
    """One for each run, whose mean is the ERT and has its error (the delta method)."""
    spent, hit = np.minimum(times, budget), np.isfinite(times)
    return np.asarray(spent.sum() / hit.sum() * (1 + spent / spent.mean() - hit / hit.mean()))


def _expected(times: np.ndarray, budget: int, success: Estimate) -> Estimate:
    """ERT = the mean of the successes + budget (1 / p - 1), whose two errors add in squares.

    Each side takes its own, from Student's and from Wilson's interval, so the sum is skewed as it
    should be for few successes, and leaves room for failures that were too rare to be seen.
    """
    won, found = times[np.isfinite(times)], mean_of(pseudo_values(times, budget))
    mean, share = mean_of(won), success.value
    # With no failure the top end is the safe one, and the lower takes the whole 5%.
    reach = scipy.special.stdtrit(len(won) - 1, 0.95 if share == 1 else 0.975) * mean.stderr
    reach = reach if reach < budget else budget
    up, down = (budget * abs(1 / end - 1 / share) for end in success.interval)
    low = found.value - np.hypot(min(reach, mean.value), down)
    high = found.value + np.hypot(min(reach, budget - mean.value), up)
    return Estimate(found.value, found.stderr, (float(low), float(high)))


def _quantile(ordered: np.ndarray, share: float) -> Estimate | None:
    """Between two order statistics, which hold it whatever the distribution."""
    below = scipy.special.bdtr(np.arange(len(ordered) + 1), len(ordered), share)
    low, high = np.searchsorted(below, [0.025, 0.975]) - [1, 0]
    if low < 0 or high >= len(ordered) or not np.isfinite(ordered[high]):
        return None
    value, ends = np.quantile(ordered, share, method="inverted_cdf"), ordered[[low, high]]
    return Estimate(float(value), float(np.ptp(ends)) / (2 * _Z), (float(ends[0]), float(ends[1])))


def quantiles_of(times: np.ndarray) -> dict[str, Estimate | None]:
    """By their share of all runs, such as `"0.5"`; None where too few succeeded."""
    ordered = np.sort(times)
    return {str(share): _quantile(ordered, share) for share in _QUANTILES}


def expected_of(value: float, times: np.ndarray, budget: int) -> Expected:
    success = wilson(int(np.isfinite(times).sum()), len(times))
    expected = _expected(times, budget, success) if success.value else None
    at_least = expected.interval[0] if expected else budget * (1 / success.interval[1] - 1)
    return Expected(value=value, success=success, evaluations=expected, at_least=at_least)


def target_of(value: float, times: np.ndarray, budget: int) -> Target:
    won = times[np.isfinite(times)]
    return Target(
        **vars(expected_of(value, times, budget)),
        successful=mean_of(won) if len(won) > 1 else None,
        quantiles=quantiles_of(times),
    )


def as_targets(targets: float | Sequence[float]) -> np.ndarray:
    count("the number of targets", np.size(targets), most=limits.TARGETS)
    values = np.atleast_1d(constant("targets", targets, REAL, array=True))
    if values.ndim > 1:
        raise InputError("targets must be one number, or a list of numbers")
    return values


def with_restarts(times: np.ndarray, budget: int, evaluations: np.ndarray) -> np.ndarray:
    """The chance of a hit within so many evaluations, if a run that fails begins anew."""
    restarts, rest = np.divmod(evaluations, budget)
    within = np.searchsorted(np.sort(times), rest, side="right") / len(times)
    return np.asarray(1 - np.isinf(times).mean() ** restarts * (1 - within))
