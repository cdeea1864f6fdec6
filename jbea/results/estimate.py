"""A measured number with its uncertainty."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from jbea.results.aliases import PyTree

_MANY = 60  # degrees of freedom, from which a series gives Student's quantile to 9 digits


@dataclass(frozen=True)
class Estimate:
    """A value, its standard error and a 95% interval: floats, or arrays for an array quantity."""

    value: PyTree
    stderr: PyTree
    interval: tuple[PyTree, PyTree]

    def __float__(self) -> float:
        return float(self.value)

    def __str__(self) -> str:
        if np.ndim(self.value):
            return f"{self.value} +- {self.stderr}"
        if not (math.isfinite(self.value) and 0 < self.stderr < math.inf):
            return f"{self.value:.6g} +- {self.stderr:.2g}"
        value, low, high = (rounded(x, self.stderr) for x in (self.value, *self.interval))
        return f"{value} +- {self.stderr:.2g} (95%: {low} to {high})"


def rounded(value: float, stderr: float) -> str:
    """`value` to the second significant digit of its standard error."""
    if not (math.isfinite(value) and value and 0 < stderr < math.inf):
        return f"{value:.6g}"
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(stderr)) + 2
    return f"{value:#.{min(max(digits, 2), 15)}g}".rstrip(".")


def _reach(freedom: float) -> float:
    """Student's 97.5% quantile. SciPy takes longer to import than a small analysis to run."""
    if freedom < _MANY:
        from scipy.special import stdtrit

        return float(stdtrit(freedom, 0.975))
    z = NormalDist().inv_cdf(0.975)  # Abramowitz and Stegun, 26.7.5
    terms = (
        ((1, 1), 4),
        ((5, 16, 3), 96),
        ((3, 19, 17, -15), 384),
        ((79, 776, 1482, -1920, -945), 92160),
    )
    return z * (
        1 + sum(float(np.polyval(p, z * z)) / d / freedom**n for n, (p, d) in enumerate(terms, 1))
    )


def with_error(value: PyTree, stderr: PyTree, freedom: float = math.inf) -> Estimate:
    """An estimate whose standardized error is Student's t with `freedom` degrees."""
    if not np.ndim(value):
        value, stderr = float(value), float(stderr)
    half = _reach(freedom) * stderr if freedom > 0 else math.inf
    return Estimate(value, stderr, (value - half, value + half))


def mean_of(samples: PyTree) -> Estimate:
    """The mean of independent samples, such as one number from each chain."""
    samples = np.asarray(samples, np.float64)
    size = len(samples)
    with np.errstate(invalid="ignore", over="ignore"):
        spread = samples.std(0, ddof=1) if size > 1 else np.full(samples.shape[1:], math.inf)
        return with_error(samples.mean(0), spread / math.sqrt(size), size - 1)


def score(samples: PyTree) -> float:
    """By how many standard errors the mean of independent samples exceeds 0."""
    estimate = mean_of(samples)
    if estimate.stderr == 0:
        return math.copysign(math.inf, estimate.value) if estimate.value else 0.0
    return float(estimate.value / estimate.stderr)
