"""A posterior with several modes: a normal for each, and individuals of its own."""

import math

import numpy as np

from jbea.inference.modes.peaks import Peak
from jbea.inference.modes.search import MATTERS
from jbea.numerics.mixtures import NormalMixture, moment_root, normal_mixture
from jbea.numerics.preconditioning import covariance_root

_LEAST_SHARE = 0.02  # of the draws, that are given a normal of their own
_EVEN = 0.1  # the share of jumps that go to any mode alike, so that a light one is not neglected
_SEEN = 0.01  # a share of the mass that the draws cannot lack by chance


def with_the_rest(
    peaks: list[Peak], u: np.ndarray, gradient: np.ndarray, log_mass: float
) -> list[Peak]:
    """Returns the modes to jump between, or none if the draws `u` already hold the only one.

    Draws that are far from all peaks lie in a mode with no peak of its own, such as a slab under
    a spike, or a funnel. That is added, with its share of `log_mass`.
    """
    if not peaks or (len(peaks) == 1 and peaks[0].lacking(u, log_mass) < _SEEN / 10):
        return []
    regions = np.array([peak.remoteness(u) for peak in peaks])
    nearest, rest = regions.argmin(0), []
    for number in np.unique(nearest):
        own = (nearest == number) & (regions[number] > 1)
        if own.mean() > _LEAST_SHARE:
            mean, root = _fit(u[own], gradient[own])
            rest.append(Peak(mean, root, log_mass + math.log(own.mean()), u[own]))
    return peaks + [each for each in rest if each.log_mass > peaks[0].log_mass + MATTERS]


def _fit(u: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns a mean and a root, which with gradients are exact for a normal."""
    if not gradient.size:
        return u.mean(0), moment_root(u) if len(u) > 2 * u.shape[1] else np.diag(u.std(0))
    root = covariance_root(u, gradient, dense=True, noise=1)
    shift = gradient.mean(0) @ root  # which is large only at an edge, where it does not apply
    near = shift @ shift < u.shape[1] / len(u) ** 0.5
    return u.mean(0) + (root @ shift if near else 0), root


def _jump_weights(log_masses: np.ndarray) -> np.ndarray:
    shares = np.exp(log_masses - np.logaddexp.reduce(log_masses))
    return np.asarray(np.log((1 - _EVEN) * shares + _EVEN / len(shares)))


def mixture_of(peaks: list[Peak]) -> NormalMixture:
    weights = _jump_weights(np.array([peak.log_mass for peak in peaks]))
    return normal_mixture([peak.x for peak in peaks], [peak.root for peak in peaks], weights)


def individuals_for(peaks: list[Peak], size: int, random: np.random.Generator) -> np.ndarray:
    """Returns rows from all modes, by their estimated masses. Jumps then find the true ones."""
    chosen = random.choice(len(peaks), size, p=np.exp(mixture_of(peaks).log_weights))
    return np.array([random.choice(peaks[number].draws) for number in chosen])


def refitted(modes: NormalMixture, u: np.ndarray, gradient: np.ndarray) -> NormalMixture:
    """Returns the mixture with each normal fitted to its own draws, if it has enough."""
    nearest, means, roots = modes.log_terms(u).argmax(0), list(modes.means), list(modes.roots)
    counts = np.bincount(nearest, minlength=len(means))
    for number in np.flatnonzero(counts > 4 * u.shape[1] + 32):
        means[number], roots[number] = _fit(u[nearest == number], gradient[nearest == number])
    return normal_mixture(means, roots, _jump_weights(np.log(counts + 0.5)))


def lacking(peaks: list[Peak], u: np.ndarray, log_mass: float) -> str:
    """Returns a message if the draws lack mass that the search has found."""
    total = max(log_mass, np.logaddexp.reduce([peak.log_mass for peak in peaks]))
    if (lost := sum(peak.lacking(u, total) for peak in peaks)) < _SEEN:
        return ""
    return (
        f"The search found modes with about {lost:.0%} of the mass, which the populations do not "
        "hold. If labels can be exchanged, order them. Else narrow the prior, or raise population."
    )


def weights_of(modes: NormalMixture, u: np.ndarray) -> str:
    """Returns a remark on the modes that hold a visible share of the draws."""
    shares = np.sort(np.exp(modes.log_responsibilities(u)).mean(1))[::-1]
    if len(shares := shares[shares > _SEEN / 2]) < 2:
        return ""
    listed = ", ".join(f"{share:.2f}" for share in shares[:6]) + (
        ", ..." if len(shares) > 6 else ""
    )
    return f"The posterior has {len(shares)} modes, with the weights {listed}."
