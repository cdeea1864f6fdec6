"""How far a kernel's stationary distribution lies from its declared density."""

from dataclasses import dataclass

import numpy as np

from jbea.numerics.convergence import alarm_level
from jbea.numerics.moments import Moments
from jbea.numerics.tails import heavy_tailed
from jbea.results import Arrays, Estimate, mean_of, rounded

_SURE = 2.5  # standard errors, beyond which a bias is excluded


@dataclass(frozen=True)
class Bias:
    """The chain's stationary distribution less the declared one. Each array has a coordinate's.

    Attributes:
        mean: In standard deviations of the declared distribution.
        variance: As a share of its variance, so 1 means twice as large.
        coordinates: Their names.
        clipped: Those whose tails are too heavy for these moments. Their figures are of the
            coordinate with its tails drawn in to 4 times its spread.
    """

    mean: Estimate
    variance: Estimate
    coordinates: list[str]
    clipped: list[str]

    def excluded(self) -> tuple[float, float]:
        """The sizes that no coordinate's bias exceeds: of the mean, and of the variance."""
        reach = alarm_level(_SURE, 2 * len(self.coordinates))
        mean, variance = (
            float(np.max(np.abs(each.value) + reach * each.stderr))
            for each in (self.mean, self.variance)
        )
        return mean, variance

    def __str__(self) -> str:
        """The largest of each kind, as a clause."""

        def largest(bias: Estimate, factor: float) -> tuple[str, str]:
            at = np.argmax(np.abs(bias.value) - _SURE * bias.stderr)
            value, stderr = factor * bias.value[at], factor * bias.stderr[at]
            return self.coordinates[at], f"{rounded(value, stderr)} +- {stderr:.2g}"

        (first, mean), (second, variance) = largest(self.mean, 1), largest(self.variance, 100)
        return (
            f"the mean of {first} is off by {mean} standard deviations, and the variance of "
            f"{second} by {variance} percent"
        )


@np.errstate(all="ignore")
def shifts(own: dict[str, Moments], reference: dict[str, Moments]) -> Arrays:
    """A sample of each bias from each pair of chains, and which coordinates had to be clipped.

    Both hold the moments of the coordinates as they are (`plain`), and `clipped`.
    """
    heavy = np.zeros(own["plain"].mean.shape[1], bool)
    for moments in (own["plain"], reference["plain"]):
        heavy |= heavy_tailed(moments.mean, moments.squares / moments.steps)
        heavy |= heavy_tailed(_variances(moments))
    plain, clipped = (_shifts(own[kind], reference[kind]) for kind in ("plain", "clipped"))
    return {name: np.where(heavy, clipped[name], plain[name]) for name in plain} | {"heavy": heavy}


def _variances(moments: Moments) -> np.ndarray:
    """Each chain's mean square about the mean of all."""
    return np.asarray(moments.squares / moments.steps + (moments.mean - moments.mean.mean(0)) ** 2)


def _shifts(own: Moments, reference: Moments) -> Arrays:
    above, below = _variances(own), _variances(reference)
    variance = np.where(below.any(0), below.mean(0), np.inf)  # a constant has no bias
    ratio = np.where(below.any(0), above.mean(0) / variance, 1)
    return {
        "mean": (own.mean - reference.mean) / variance**0.5,
        "variance": ratio - 1 + (above - ratio * below) / variance,
    }


def bias_of(found: Arrays, names: list[str]) -> Bias:
    """From what `shifts` has found."""
    clipped = [name for name, heavy in zip(names, found["heavy"], strict=True) if heavy]
    return Bias(mean_of(found["mean"]), mean_of(found["variance"]), names, clipped)
