"""The log evidence, by bridge sampling (Meng and Wong, 1996) from the final populations.

The product of the selection weights estimates it too, but falls short by many units where a
population lags behind its target, as it does while an unknown error size collapses.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from jbea.inference.sampling.draws import floored
from jbea.results import Estimate, Function, with_error

_CLEARLY_BETTER = 3  # in spread. To take the better of two that are alike would shrink the error
_DISCORD = 6  # combined standard errors between two estimates of one number
_STILL = 1e-12  # a change of the log evidence at which its iteration ends
_AGREED = 1  # the spread of log evidences past which one island would carry their mean


class Bridges(NamedTuple):
    logs: np.ndarray
    error: float  # of each, if its draws were independent


def bridged(
    x: np.ndarray, posterior: np.ndarray, log_density: Function, random: np.random.Generator
) -> Bridges:
    """One estimate from each island, which is bridged to the normal that fits another island.

    Args:
        x: With the axes (island, draw, coordinate).
        posterior: `log_density` there.
    """
    size, dim = x.shape[1:]
    found = []
    for own, other, density in zip(x, np.roll(x, 1, 0), posterior, strict=True):
        mean = other.mean(0)
        root = np.asarray(np.linalg.qr((other - mean) / size**0.5, "r"))
        volume = np.log(np.abs(np.diag(root))).sum() + dim * math.log(2 * math.pi) / 2
        white, fresh = np.linalg.solve(root.T, (own - mean).T).T, random.standard_normal(own.shape)
        elsewhere = log_density(mean + fresh @ root)
        ratios = (
            value + np.sum(z**2, 1) / 2 + volume
            for value, z in ((density, white), (elsewhere, fresh))
        )
        found.append(_fixed_point(*ratios))
    logs, variances = np.transpose(found)
    return Bridges(logs, float(variances.mean() ** 0.5))


def _fixed_point(at_posterior: np.ndarray, at_normal: np.ndarray) -> tuple[float, float]:
    """The log evidence, and its variance.

    Both arguments are ln(unnormalized posterior / normal), at as many draws from each.
    """
    estimate = float(np.median(at_posterior))
    if not np.isfinite(at_normal).any():
        return -math.inf, math.inf
    for _ in range(100):
        above = scipy.special.logsumexp(at_normal - np.logaddexp(at_normal, estimate))
        before, estimate = (
            estimate,
            above - scipy.special.logsumexp(-np.logaddexp(at_posterior, estimate)),
        )
        if abs(estimate - before) < _STILL:
            break
    terms = (
        scipy.special.softmax(scipy.special.log_expit(at_normal - estimate)),
        scipy.special.softmax(scipy.special.log_expit(estimate - at_posterior)),
    )
    return estimate, float(sum(len(each) * each.var() for each in terms))


def pooled(bridges: Bridges, weights: np.ndarray | None) -> tuple[Estimate | None, str]:
    """The log evidence from the islands' estimates of both kinds, or else why there is none."""
    first, second = _mean(*bridges), None if weights is None else _mean(weights, 0)
    if not (first and second):
        found = first or second
        return found, "" if found else "The populations disagree on the evidence, so none is given."
    gap = second.value - first.value
    # The mean of weights that are far apart is mostly too low, but seldom too high.
    sound = gap > 0 or second.stderr * math.sqrt(len(bridges.logs)) < _AGREED / 4
    if sound and abs(gap) > _DISCORD * math.hypot(first.stderr, second.stderr) + 1e-9:
        return None, (
            f"Two estimates of the log evidence disagree ({first.value:.4f} by bridge sampling, "
            f"{second.value:.4f} by selection weights), so none is given. Is the prior's log_prob "
            "the normalized density of its draws?"
        )
    return second if _CLEARLY_BETTER * second.stderr < first.stderr else first, ""


def _mean(logs: np.ndarray, error: float) -> Estimate | None:
    if not (np.isfinite(logs).all() and logs.std(ddof=1) < _AGREED):
        return None
    evidences = np.exp(logs - logs.max())  # which are unbiased, as their logarithms are not
    mean = floored(evidences, error * evidences.mean())
    return with_error(logs.max() + math.log(mean.value), mean.stderr / mean.value, len(logs) - 1)
