"""The log evidence, by bridge sampling (Meng and Wong, 1996) from the final populations.

The product of the selection weights estimates it too, but falls short by many units where a
population lags behind its target, as it does while an unknown error size collapses.
"""

import dataclasses
import itertools
import math
import operator
from typing import NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from jbea.core.adapters.probing import unwrapped
from jbea.inference.islands import first_draws
from jbea.inference.modes.density import Density
from jbea.inference.sampling.draws import mean_of_populations
from jbea.inference.sampling.origin import Origin
from jbea.inference.sampling.populations import SNAPSHOTS, Stretch
from jbea.models.model import Model
from jbea.numerics.bisection import bisect
from jbea.numerics.mixtures import NormalMixture, moment_root, normal_mixture
from jbea.results import Estimate, Function, PyTree, with_error

_PRIOR_DRAWS = 8192
_ENOUGH = 16  # draws for each entry of a covariance, from which they beat the jumps' own normal
_LOST = 8  # unbiased selection weights exceed the true log evidence by this once in 3,000 runs
_MASS_LOST = "The populations have lost mass that they had found earlier. Raise population."
_CLEARLY_BETTER = 3  # in spread. To take the better of two that are alike would shrink the error
_DISAGREEMENT = 6  # combined standard errors between two estimates of one number
_AGREED = 1  # the spread of log evidences past which one population would carry their mean


class LogEvidences(NamedTuple):
    logs: np.ndarray  # one from each population
    error: float  # of each, if its draws were independent


class Evidence(NamedTuple):
    estimate: Estimate | None
    log_mass: float  # a rough value, which an improper prior has too; -inf if there is none
    remark: str = ""
    failure: str = ""  # why the draws are no sample of the posterior


def evidence_of(
    origin: Origin,
    stretch: Stretch,
    modes: NormalMixture | None,
    weights: np.ndarray | None,
    random: np.random.Generator,
) -> Evidence:
    """`weights` has each population's log evidence by selection, if the populations are large."""
    every = max(stretch.u.shape[1] // SNAPSHOTS, 1)
    u, densities = (x[:, ::every] for x in (stretch.u, stretch.log_density))
    u, densities = u.reshape(len(u), -1, u.shape[-1]), densities.reshape(len(u), -1)
    if len(u) // 2 * u.shape[1] <= 4 * u.shape[2]:
        return Evidence(None, -math.inf)
    bridges = bridge_sampling(u, densities, origin.density, random, modes)
    log_mass, model = float(np.median(bridges.logs)), origin.posterior.model
    if weights is not None and weights.max() > bridges.logs.max() + _LOST > -np.inf:
        return Evidence(None, log_mass, failure=_MASS_LOST)
    if not model.prior.proper:
        return Evidence(None, log_mass)
    if remark := _unnormalized(origin, random):
        return Evidence(None, log_mass, remark)
    # Selection weights know nothing of the modes that were added later.
    estimate, remark = pooled(bridges, None if modes else weights)
    return Evidence(estimate, log_mass, remark)


def _unnormalized(origin: Origin, random: np.random.Generator) -> str:
    """Returns a remark if a prior that the user wrote is found not to integrate to 1."""
    posterior, model = origin.posterior, origin.posterior.model
    parts = jax.tree.leaves(model.prior.parts, is_leaf=lambda node: not isinstance(node, dict))
    makers = {type(unwrapped(part)).__module__.partition(".")[0] for part in parts}
    if makers <= {"jbea", "numpyro"}:
        return ""
    prior = dataclasses.replace(posterior, model=Model(model.prior, [0.0], Partial(_no_data)))
    x = first_draws(prior.model, _PRIOR_DRAWS, int(random.integers(2**63)))[0]
    with np.errstate(all="ignore"):
        u = prior.unconstrain(x).reshape(8, -1, x.shape[1])
        density = Density(prior, u[0, 0], scale=origin.density.scale)
        mass = _mean(*bridge_sampling(u, density(u), density, random))
    if mass is None or abs(mass.value) < _DISAGREEMENT * mass.stderr + 1e-9:
        return ""
    return (
        f"The prior's density integrates to {math.exp(mass.value):.3g}, so no evidence is given. "
        "Its log_prob must be the normalized density of its draws."
    )


def _no_data(parameters: PyTree, row: PyTree) -> float:
    return 0.0


def _fitted(x: np.ndarray, modes: NormalMixture | None) -> NormalMixture:
    """Returns a normal for each mode, with the moments of its rows if it has enough."""
    if modes is None:
        return normal_mixture([x.mean(0)], [moment_root(x)], [0])
    nearest, means, roots = modes.log_terms(x).argmax(0), list(modes.means), list(modes.roots)
    counts = np.bincount(nearest, minlength=len(means))
    for number in np.flatnonzero(counts > _ENOUGH * x.shape[1] ** 2):
        own = x[nearest == number]
        means[number], roots[number] = own.mean(0), moment_root(own)
    return normal_mixture(means, roots, np.log(counts + 0.5))


def bridge_sampling(
    x: np.ndarray,
    posterior: np.ndarray,
    log_density: Function,
    random: np.random.Generator,
    modes: NormalMixture | None = None,
) -> LogEvidences:
    """Bridges each population to normals that fit the other half of the populations.

    Args:
        x: The draws, with the axes (population, draw, coordinate).
        posterior: The values of `log_density` at the draws.
    """
    halves = [_fitted(x[first::2].reshape(-1, x.shape[2]), modes) for first in (1, 0)]
    found = []
    for own, density, normals in zip(x, posterior, itertools.cycle(halves)):
        fresh = normals.draw(len(own), random)
        at_normal = log_density(fresh) - normals.log_density(fresh)
        found.append(bridge_estimate(density - normals.log_density(own), at_normal))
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
        return -np.logaddexp(0, z - at_normal), -np.logaddexp(0, at_posterior - z)

    # So far beyond these, a single term of one side outweighs all terms of the other.
    ends, margin = np.append(at_posterior, at_normal.max()), math.log(len(at_posterior)) + 2
    low, high = ends.min() - margin, ends.max() + margin
    estimate, _ = bisect(lambda z: operator.gt(*map(_log_sum, log_terms(z))), low, high, 50)
    shares = (np.exp(logs - _log_sum(logs)) for logs in log_terms(estimate))
    return float(estimate), float(sum(len(each) * each.var() for each in shares))


def _log_sum(logs: np.ndarray) -> float:
    return float(logs.max() + np.log(np.exp(logs - logs.max()).sum()))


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
