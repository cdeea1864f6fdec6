"""Priors. Any object with `sample(key)` and `log_prob(x)` is one, and so is a dict of them."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import betaln, gammaln, xlog1py, xlogy
from jax.typing import ArrayLike

from jbea.core.adapters.distributions import ends_of, log_prob_of
from jbea.core.constants import REAL, Numbers, constant
from jbea.core.pytree import pytree
from jbea.mcmc.proposals import Sampled
from jbea.numerics.bounds import Ends, as_interval
from jbea.results import InputError, PyTree

P = ParamSpec("P")
T = TypeVar("T")


class Bounded(ABC):
    """A prior whose support has known ends, which are also the bounds of a fit."""

    @property
    @abstractmethod
    def ends(self) -> tuple[ArrayLike, ArrayLike]: ...

    def within(self, x: Array, terms: ArrayLike) -> Array:
        """Returns the sum of the log density's `terms`, or -inf if `x` is outside the ends."""
        low, high = self.ends
        return jnp.sum(jnp.where((x >= low) & (x <= high), terms, -jnp.inf))


@pytree
class Uniform(Bounded, Sampled):
    name = "uniform"

    low: Array
    high: Array

    @property
    def ends(self) -> tuple[ArrayLike, ArrayLike]:
        return self.low, self.high

    def sample(self, key: Array) -> Array:
        return jax.random.uniform(key, jnp.shape(self.low), float, self.low, self.high)

    def log_prob(self, x: Array) -> Array:
        return self.within(x, -jnp.log(self.high - self.low))


@pytree
class LogUniform(Uniform):
    name = "log_uniform"

    def _logs(self) -> tuple[Array, Array]:
        return jnp.log(jnp.abs(self.low)), jnp.log(jnp.abs(self.high))

    def sample(self, key: Array) -> Array:
        low, high = self._logs()
        size = jnp.exp(low + (high - low) * jax.random.uniform(key, low.shape))
        return jnp.clip(jnp.sign(self.low) * size, self.low, self.high)

    def log_prob(self, x: Array) -> Array:
        low, high = self._logs()
        return self.within(x, -jnp.log(jnp.abs(x * (high - low))))


@pytree
class Normal(Sampled):
    name = "normal"

    mean: Array
    sd: Array

    def sample(self, key: Array) -> Array:
        return self.mean + self.sd * jax.random.normal(key, jnp.shape(self.mean))

    def log_prob(self, x: Array) -> Array:
        z = (x - self.mean) / self.sd
        return -jnp.sum(z**2 / 2 + jnp.log(self.sd) + math.log(2 * math.pi) / 2)


@pytree
class Flat:
    name = "flat"

    def log_prob(self, x: Array) -> Array:
        return jnp.zeros(())


@pytree
class Restricted(Bounded):
    """A prior that is cut off at bounds. It is not normalized, so it counts as improper."""

    name = "restricted"

    prior: PyTree
    low: Array
    high: Array

    @property
    def ends(self) -> tuple[ArrayLike, ArrayLike]:
        low, high = support_ends(self.prior)
        return jnp.maximum(self.low, low), jnp.minimum(self.high, high)

    def log_prob(self, x: Array) -> Array:
        return log_prob_of(self.prior, x) + self.within(x, 0.0)


class _Positive(Bounded, Sampled):
    @property
    def ends(self) -> tuple[ArrayLike, ArrayLike]:
        return 0.0, math.inf


@pytree
class HalfNormal(_Positive):
    name = "half_normal"

    sd: Array

    def sample(self, key: Array) -> Array:
        return self.sd * jnp.abs(jax.random.normal(key, jnp.shape(self.sd)))

    def log_prob(self, x: Array) -> Array:
        return self.within(x, -((x / self.sd) ** 2) / 2 - jnp.log(self.sd * (math.pi / 2) ** 0.5))


@pytree
class HalfCauchy(_Positive):
    name = "half_cauchy"

    scale: Array

    def sample(self, key: Array) -> Array:
        return self.scale * jnp.abs(jax.random.cauchy(key, jnp.shape(self.scale)))

    def log_prob(self, x: Array) -> Array:
        return self.within(x, -jnp.log1p((x / self.scale) ** 2) - jnp.log(self.scale * math.pi / 2))


@pytree
class Gamma(_Positive):
    name = "gamma"

    shape: Array
    rate: Array

    def sample(self, key: Array) -> Array:
        x = jax.random.gamma(key, self.shape) / self.rate
        return jnp.maximum(x, jnp.finfo(x.dtype).tiny)  # at 0 the density may be infinite

    def log_prob(self, x: Array) -> Array:
        scale = self.shape * jnp.log(self.rate) - gammaln(self.shape)
        return self.within(x, xlogy(self.shape - 1, x) - self.rate * x + scale)


@pytree
class Beta(Bounded, Sampled):
    name = "beta"

    a: Array
    b: Array

    @property
    def ends(self) -> tuple[ArrayLike, ArrayLike]:
        return 0.0, 1.0

    def sample(self, key: Array) -> Array:
        x = jax.random.beta(key, self.a, self.b)
        return jnp.clip(x, jnp.finfo(x.dtype).tiny, 1 - jnp.finfo(x.dtype).epsneg)

    def log_prob(self, x: Array) -> Array:
        terms = xlogy(self.a - 1, x) + xlog1py(self.b - 1, -x) - betaln(self.a, self.b)
        return self.within(x, terms)


def _by_name(make: Callable[P, T]) -> Callable[P, T]:
    """Lets dicts of arguments give a dict of distributions. A number serves all names."""

    @wraps(make)
    def call(*args: PyTree, **options: PyTree) -> PyTree:
        given = inspect.signature(make).bind(*args, **options).arguments
        names = {tuple(sorted(value)) for value in given.values() if isinstance(value, dict)}
        if len(names) > 1:
            raise InputError(f"{' and '.join(given)} must have the same names")
        if not names:
            return make(*args, **options)
        return {
            name: call(**{n: v[name] if isinstance(v, dict) else v for n, v in given.items()})
            for name in names.pop()
        }

    return call


def _broadcast(**arrays: ArrayLike) -> list[PyTree]:
    try:
        return [np.array(array) for array in np.broadcast_arrays(*arrays.values())]
    except ValueError:
        raise InputError(f"{' and '.join(arrays)} must have the same shape") from None


def _finite_interval(low: Numbers, high: Numbers) -> Ends:
    low, high = constant("low", low, REAL, array=True), constant("high", high, REAL, array=True)
    return as_interval(low, high)


@_by_name
def uniform(low: Numbers, high: Numbers) -> Uniform:
    """Uniform on a box. Arrays give an array of independent coordinates, and dicts a dict."""
    return Uniform(*_finite_interval(low, high))


@_by_name
def log_uniform(low: Numbers, high: Numbers) -> LogUniform:
    """Uniform in ln|x|, on a box that does not hold 0."""
    low, high = _finite_interval(low, high)
    if not np.all((low > 0) | (high < 0)):
        raise InputError("low and high of log_uniform must have the same sign, and not be 0")
    return LogUniform(low, high)


@_by_name
def normal(mean: Numbers = 0.0, sd: Numbers = 1.0) -> Normal:
    """Independent normal coordinates."""
    mean, sd = constant("mean", mean, REAL, array=True), constant("sd", sd, array=True)
    return Normal(*_broadcast(mean=mean, sd=sd))


@_by_name
def half_normal(sd: Numbers = 1.0) -> HalfNormal:
    """The size of a normal with mean 0, as for a standard deviation."""
    return HalfNormal(*_broadcast(sd=constant("sd", sd, array=True)))


@_by_name
def half_cauchy(scale: Numbers = 1.0) -> HalfCauchy:
    """Positive, with the median `scale` and a heavy tail."""
    return HalfCauchy(*_broadcast(scale=constant("scale", scale, array=True)))


@_by_name
def gamma(shape: Numbers, rate: Numbers = 1.0) -> Gamma:
    """Positive, with the mean shape / rate."""
    shape, rate = constant("shape", shape, array=True), constant("rate", rate, array=True)
    return Gamma(*_broadcast(shape=shape, rate=rate))


@_by_name
def beta(a: Numbers, b: Numbers) -> Beta:
    """Between 0 and 1, with the mean a / (a + b)."""
    return Beta(*_broadcast(a=constant("a", a, array=True), b=constant("b", b, array=True)))


def flat(low: Numbers | None = None, high: Numbers | None = None) -> Flat | Restricted | Uniform:
    """The constant prior. Unless it has both bounds it is improper, and needs an `initial`."""
    if low is None and high is None:
        return Flat()
    ends = as_interval(low, high)
    return Uniform(*ends) if np.isfinite(ends).all() else Restricted(Flat(), *ends)


def support_ends(part: PyTree) -> Ends:
    return part.ends if isinstance(part, Bounded) else ends_of(part)
