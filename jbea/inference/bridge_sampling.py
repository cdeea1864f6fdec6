"""The log evidence, by bridge sampling (Meng and Wong, 1996) from the final populations.

The product of the selection weights estimates it too, but falls short by many units where a
population lags behind its target, as it does while an unknown error size collapses.
"""

import math

import numpy as np
from scipy.special import logsumexp

from jbea.inference.islands import Islands
from jbea.inference.surface import Surface
from jbea.results import Estimate, mean_of, with_error

_CLEARLY_BETTER = 3  # in spread. To take the better of two that are alike would shrink the error
_DISCORD = 6  # combined standard errors between two estimates of one number
_AGREED = 1  # the spread of log evidences past which one island would carry their mean


def bridged(islands: Islands, power: float, random: np.random.Generator) -> np.ndarray:
    """One estimate from each island, which is bridged to the normal that fits another island."""
    x, state = islands.x, islands.state
    surface = Surface(islands.kernel.model, islands.like, state.spread[0], with_prior=True)
    posterior = state.scores.prior + power * islands.log_likelihood
    size, dim = x.shape[1:]
    logs = []
    for own, other, density in zip(x, np.roll(x, 1, 0), posterior, strict=True):
        mean = other.mean(0)
        root = np.asarray(np.linalg.qr((other - mean) / size**0.5, "r"))
        volume = np.log(np.abs(np.diag(root))).sum() + dim * math.log(2 * math.pi) / 2
        white, fresh = np.linalg.solve(root.T, (own - mean).T).T, random.standard_normal(own.shape)
        prior, _, likelihood = surface.parts(mean + fresh @ root)
        ratios = (
            value + np.sum(z**2, 1) / 2 + volume
            for value, z in ((density, white), (prior + power * likelihood, fresh))
        )
        logs.append(_fixed_point(*ratios))
    return np.array(logs)


def _fixed_point(at_posterior: np.ndarray, at_normal: np.ndarray) -> float:
    """Both arguments are ln(unnormalized posterior / normal), at as many draws from each."""
    estimate = float(np.median(at_posterior))
    if not np.isfinite(at_normal).any():
        return -math.inf
    for _ in range(100):
        above = logsumexp(at_normal - np.logaddexp(at_normal, estimate))
        estimate = above - logsumexp(-np.logaddexp(at_posterior, estimate))
    return estimate


def pooled(bridges: np.ndarray, weights: np.ndarray | None) -> tuple[Estimate | None, str]:
    """The log evidence from the islands' estimates of both kinds, or else why there is none."""
    first, second = _mean(bridges), None if weights is None else _mean(weights)
    if not (first and second):
        found = first or second
        return found, "" if found else "The populations disagree on the evidence, so none is given."
    gap = second.value - first.value
    # The mean of weights that are far apart is mostly too low, but seldom too high.
    sound = gap > 0 or second.stderr * math.sqrt(len(bridges)) < _AGREED / 4
    if sound and abs(gap) > _DISCORD * math.hypot(first.stderr, second.stderr) + 1e-9:
        return None, (
            f"Two estimates of the log evidence disagree ({first.value:.4f} by bridge sampling, "
            f"{second.value:.4f} by selection weights), so none is given. Is the prior's log_prob "
            "the normalized density of its draws?"
        )
    return second if _CLEARLY_BETTER * second.stderr < first.stderr else first, ""


def _mean(logs: np.ndarray) -> Estimate | None:
    if not (np.isfinite(logs).all() and logs.std(ddof=1) < _AGREED):
        return None
    mean = mean_of(np.exp(logs - logs.max()))  # the evidences, not their logarithms, are unbiased
    return with_error(logs.max() + math.log(mean.value), mean.stderr / mean.value, len(logs) - 1)
