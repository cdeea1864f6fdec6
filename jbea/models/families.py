"""Observation models: how a response scatters about a curve.

A row's weight is 1 / scale^2 of its error, its number of trials, or how often it counts.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, xlog1py, xlogy

from jbea.core.constants import constant
from jbea.core.pytree import pytree
from jbea.results import InputError, PyTree, look_up

_WHOLE = 1e-9  # relatively: what arithmetic leaves of a whole number
_WRITTEN = 0.01  # of a count, which a share loses when it is written with a few digits
_TINY, _EPS = 1e-300, 2.0**-52


class Family(ABC):
    """A law of responses about their mean. `log_density` is traced, and the rest uses NumPy."""

    name: ClassVar[str]

    @abstractmethod
    def log_density(self, y: Array, mean: Array, weight: PyTree) -> Array: ...

    @abstractmethod
    def cdf(self, y: np.ndarray, mean: np.ndarray, weight: np.ndarray) -> PyTree: ...

    @abstractmethod
    def draw(self, random: np.random.Generator, mean: np.ndarray, weight: np.ndarray) -> PyTree: ...

    def variance(self, mean: PyTree) -> PyTree:
        """Returns the variance at the weight 1, or the squared scale of a t. It may be traced."""
        return 1.0

    def moved(self, mean: np.ndarray, step: np.ndarray) -> PyTree:
        """Takes a step from a mean on the scale of the link, so that it stays a possible mean."""
        return mean + step


class Scored(Family):
    """An exponential family: its deviance and its variance give the likelihood and its slopes."""

    @abstractmethod
    def deviance(self, y: Array, mean: Array) -> Array:
        """Returns the deviance of one row at the weight 1, which is 0 for a perfect fit."""

    @abstractmethod
    def saturated(self, y: np.ndarray, weight: np.ndarray) -> PyTree:
        """The log density of a perfect fit."""

    def excess(self, mean: np.ndarray, weight: np.ndarray) -> PyTree:
        """The excess kurtosis of a row."""
        return 0 * mean


class Scaled(Family):
    """Its errors have a size, which is known or else estimated."""


class Counting(Scored):
    """The mean of a count also gives its scatter."""

    @abstractmethod
    def faults(self, y: np.ndarray, weight: np.ndarray) -> dict[str, np.ndarray]:
        """Returns a mask of the impossible rows for each thing that can be wrong with one."""

    def spacing(self, weight: np.ndarray) -> PyTree:
        """What one more count adds to a response."""
        return 1.0


@pytree
class NormalErrors(Scaled, Scored):
    name = "normal"

    def log_density(self, y: Array, mean: Array, weight: PyTree) -> Array:
        return jnp.subtract(jnp.log(weight / (2 * math.pi)), weight * (y - mean) ** 2) / 2

    def deviance(self, y: Array, mean: Array) -> Array:
        return (y - mean) ** 2

    def saturated(self, y: np.ndarray, weight: np.ndarray) -> PyTree:
        return np.log(weight / (2 * math.pi)) / 2

    def cdf(self, y: np.ndarray, mean: np.ndarray, weight: np.ndarray) -> PyTree:
        from scipy.special import ndtr

        return ndtr((y - mean) * weight**0.5)

    def draw(self, random: np.random.Generator, mean: np.ndarray, weight: np.ndarray) -> PyTree:
        return mean + random.standard_normal(mean.shape) / weight**0.5


@pytree
class StudentErrors(Scaled):
    name = "student_t"

    df: float = 4.0  # Lange, Little and Taylor (1989) found it to serve widely

    def log_density(self, y: Array, mean: Array, weight: PyTree) -> Array:
        df = self.df
        peak = gammaln((df + 1) / 2) - gammaln(df / 2) + jnp.log(weight / (df * math.pi)) / 2
        return peak - (df + 1) / 2 * jnp.log1p(weight * (y - mean) ** 2 / df)

    def cdf(self, y: np.ndarray, mean: np.ndarray, weight: np.ndarray) -> PyTree:
        from scipy.special import stdtr

        return stdtr(self.df, (y - mean) * weight**0.5)

    def draw(self, random: np.random.Generator, mean: np.ndarray, weight: np.ndarray) -> PyTree:
        return mean + random.standard_t(self.df, mean.shape) / weight**0.5


def _divergence(y: Array, mean: Array) -> Array:
    """y ln(y / mean) - y + mean, without cancelling."""
    unit = jnp.where(y > 0, y, 1)
    gap = (mean - y) / unit
    logarithm = jnp.where(gap > -0.5, jnp.log1p(gap), jnp.log(mean / unit))
    return jnp.where(mean >= 0, jnp.where(y > 0, y * (gap - logarithm), mean), jnp.inf)


def _fractional(counts: np.ndarray, slack: float = 0.0) -> np.ndarray:
    return np.asarray(np.abs(counts - counts.round()) > _WHOLE * np.abs(counts) + slack)


@pytree
class Poisson(Counting):
    """The curve is the expected count."""

    name = "poisson"

    def log_density(self, y: Array, mean: Array, weight: PyTree) -> Array:
        terms = xlogy(y, jnp.where(y > 0, mean, 1)) - mean - gammaln(y + 1)
        return jnp.where(mean >= 0, weight * terms, -jnp.inf)

    def deviance(self, y: Array, mean: Array) -> Array:
        return 2 * _divergence(y, mean)

    def variance(self, mean: PyTree) -> PyTree:
        return mean.clip(_TINY)

    def excess(self, mean: np.ndarray, weight: np.ndarray) -> PyTree:
        return 1 / self.variance(mean)

    def saturated(self, y: np.ndarray, weight: np.ndarray) -> PyTree:
        from scipy import special

        return weight * (special.xlogy(y, y) - y - special.gammaln(y + 1))

    def cdf(self, y: np.ndarray, mean: np.ndarray, weight: np.ndarray) -> PyTree:
        from scipy.special import pdtr

        return np.where(y < 0, 0, pdtr(np.floor(y), mean))

    def draw(self, random: np.random.Generator, mean: np.ndarray, weight: np.ndarray) -> PyTree:
        possible = (mean >= 0) & (mean < 2.0**62)
        return np.where(possible, random.poisson(np.where(possible, mean, 0)), np.nan)

    def moved(self, mean: np.ndarray, step: np.ndarray) -> PyTree:
        return mean * np.exp(step / self.variance(mean))

    def faults(self, y: np.ndarray, weight: np.ndarray) -> dict[str, np.ndarray]:
        return {"the count is negative": y < 0, "the count is not whole": _fractional(y)}


@pytree
class Binomial(Counting):
    """The curve is the chance of a success, and a response is the share of successes."""

    name = "binomial"

    def log_density(self, y: Array, mean: Array, weight: PyTree) -> Array:
        won, lost = weight * y, weight * (1 - y)
        ways = gammaln(weight + 1) - gammaln(won + 1) - gammaln(lost + 1)
        terms = xlogy(won, jnp.where(y > 0, mean, 1)) + xlog1py(lost, -jnp.where(y < 1, mean, 0))
        return jnp.where((mean >= 0) & (mean <= 1), ways + terms, -jnp.inf)

    def deviance(self, y: Array, mean: Array) -> Array:
        return 2 * (_divergence(y, mean) + _divergence(1 - y, 1 - mean))

    def variance(self, mean: PyTree) -> PyTree:
        # A chance rounds to 1 before its slope is 0.
        return mean.clip(_TINY) * (1 - mean).clip(_EPS)

    def excess(self, mean: np.ndarray, weight: np.ndarray) -> PyTree:
        return (1 / self.variance(mean) - 6) / weight

    def saturated(self, y: np.ndarray, weight: np.ndarray) -> PyTree:
        from scipy import special

        ways = -np.log1p(weight) - special.betaln(weight * y + 1, weight * (1 - y) + 1)
        return ways - weight * (special.entr(y) + special.entr(1 - y))

    def cdf(self, y: np.ndarray, mean: np.ndarray, weight: np.ndarray) -> PyTree:
        from scipy.special import betaincc

        won = np.floor(y * weight)
        return np.where(
            won < 0, 0, np.where(won < weight, betaincc(won + 1, weight - won, mean), 1)
        )

    def draw(self, random: np.random.Generator, mean: np.ndarray, weight: np.ndarray) -> PyTree:
        possible = (mean >= 0) & (mean <= 1)
        won = random.binomial(weight.round().astype(int), np.where(possible, mean, 0))
        return np.where(possible, won / weight, np.nan)

    def moved(self, mean: np.ndarray, step: np.ndarray) -> PyTree:
        from scipy.special import expit, logit

        return expit(logit(mean) + step / self.variance(mean))

    def spacing(self, weight: np.ndarray) -> PyTree:
        return 1 / weight

    def faults(self, y: np.ndarray, weight: np.ndarray) -> dict[str, np.ndarray]:
        how = ". A binomial response is 0 or 1, a count with `trials`, or a share with `weights`"
        return {
            "the number of trials is not whole": _fractional(weight),
            "the count of successes is negative": y < 0,
            "there are more successes than trials" + how: y > 1,
            "the count of successes is not whole" + how: _fractional(y * weight, _WRITTEN),
        }


_FAMILIES: dict[str, type[Family]] = {
    kind.name: kind for kind in (NormalErrors, Poisson, Binomial, StudentErrors)
}
_SPELLINGS = {"gaussian": "normal", "t": "student_t", "student": "student_t"}


def as_family(name: object, df: float | None) -> Family:
    spelled = str(name).lower().replace("-", "_").replace(" ", "_")
    kind = look_up("family", _SPELLINGS.get(spelled, spelled), _FAMILIES)
    if df is not None and kind is not StudentErrors:
        raise InputError("df belongs to the family student_t")
    return kind() if df is None else StudentErrors(constant("df", df))
