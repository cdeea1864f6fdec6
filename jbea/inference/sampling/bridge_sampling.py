"""The log evidence, by bridge sampling (Meng and Wong, 1996) from the final populations.

The product of the selection weights estimates it too, but falls short by many units where a
population lags behind its target, as it does while an unknown error size collapses.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from jbea.inference.sampling.draws import mean_of_populations
from jbea.results import Estimate, Function, with_error

_CLEARLY_BETTER = 3  # in spread. To take the better of two that are alike would shrink the error
_DISAGREEMENT = 6  # combined standard errors between two estimates of one number
_AGREED = 1  # the spread of log evidences past which one population would carry their mean


class LogEvidences(NamedTuple):
    logs: np.ndarray  # one from each population
    error: float  # of each, if its draws were independent


def bridge_sampling(
    x: np.ndarray, posterior: np.ndarray, log_density: Function, random: np.random.Generator
) -> LogEvidences:
    """Bridges each population to the normal distribution that fits another population.

    Args:
        x: The draws, with the axes (population, draw, coordinate).
        posterior: The values of `log_density` at the draws.
    """
    size, dim = x.shape[1:]
    found = []
    for own, other, density in zip(x, np.roll(x, 1, 0), posterior, strict=True):
        mean = other.mean(0)
        root = np.asarray(np.linalg.qr((other - mean) / size**0.5, "r"))
        log_normalizer = np.log(np.abs(np.diag(root))).sum() + dim * math.log(2 * math.pi) / 2
        white, fresh = np.linalg.solve(root.T, (own - mean).T).T, random.standard_normal(own.shape)
        at_posterior = density + np.sum(white**2, 1) / 2 + log_normalizer
        at_normal = log_density(mean + fresh @ root) + np.sum(fresh**2, 1) / 2 + log_normalizer
        found.append(bridge_estimate(at_posterior, at_normal))
    logs, variances = np.transpose(found)
    return LogEvidences(logs, float(variances.mean() ** 0.5))


def bridge_estimate(at_posterior: np.ndarray, at_normal: np.ndarray) -> tuple[float, float]:
    """Returns the log evidence by the optimal bridge, and its variance.

    Both arguments are ln(unnormalized posterior / normal), at as many draws from each. The log
    evidence z solves  sum expit(at_normal - z) = sum expit(z - at_posterior).
    """
    if not (np.isfinite(at_posterior).all() and np.isfinite(at_normal.max())):
        return -math.inf, math.inf

    def log_terms(z: float) -> tuple[np.ndarray, np.ndarray]:
        return scipy.special.log_expit(at_normal - z), scipy.special.log_expit(z - at_posterior)

    # So far beyond these, a single term of one side outweighs all terms of the other.
    ends, margin = np.append(at_posterior, at_normal.max()), math.log(len(at_posterior)) + 2
    bracket = ends.min() - margin, ends.max() + margin
    estimate = scipy.optimize.brentq(
        lambda z: np.subtract(*map(scipy.special.logsumexp, log_terms(z))), *bracket, disp=False
    )
    return estimate, float(
        sum(len(logs) * scipy.special.softmax(logs).var() for logs in log_terms(estimate))
    )


def pooled(bridges: LogEvidences, weights: np.ndarray | None) -> tuple[Estimate | None, str]:
    """Returns the log evidence from the populations' estimates, or else a remark on why not.

    Args:
        weights: Each population's log evidence by its selection weights, if they can be trusted.
    """
    bridged, weighted = _mean(*bridges), None if weights is None else _mean(weights, 0)
    if not (bridged and weighted):
        found = bridged or weighted
        return found, "" if found else "The populations disagree on the evidence, so none is given."
    gap = weighted.value - bridged.value
    # The mean of weights that are far apart is mostly too low, but seldom too high.
    sound = gap > 0 or weighted.stderr * math.sqrt(len(bridges.logs)) < _AGREED / 4
    if sound and abs(gap) > _DISAGREEMENT * math.hypot(bridged.stderr, weighted.stderr) + 1e-9:
        return None, (
            f"Two estimates of the log evidence disagree ({bridged.value:.4f} by bridge sampling, "
            f"{weighted.value:.4f} by selection weights), so none is given. Is the prior's "
            "log_prob the normalized density of its draws?"
        )
    return weighted if _CLEARLY_BETTER * weighted.stderr < bridged.stderr else bridged, ""


def _mean(logs: np.ndarray, error: float) -> Estimate | None:
    if not (np.isfinite(logs).all() and logs.std(ddof=1) < _AGREED):
        return None
    evidences = np.exp(logs - logs.max())  # which are unbiased, as their logarithms are not
    mean = mean_of_populations(evidences, error * evidences.mean())
    return with_error(logs.max() + math.log(mean.value), mean.stderr / mean.value, len(logs) - 1)
