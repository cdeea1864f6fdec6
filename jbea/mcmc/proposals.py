"""The proposals of the built-in kernels, and their couplings."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.special import betaln
from jax.typing import ArrayLike, DTypeLike

from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import as_pytree
from jbea.core.constants import NON_NEGATIVE, Domain, constant
from jbea.core.draws import normal_and_exponential
from jbea.core.proposal import (
    FiniteMoves,
    IndependentDraws,
    Proposal,
    Proposed,
    SymmetricIncrements,
)
from jbea.core.pytree import Scalar, as_floats, pytree, static
from jbea.core.vectors import per_coordinate
from jbea.mcmc.metropolis import accepts
from jbea.results import Function, InputError, PyTree, one_of

LogDensities = Callable[[Array], Array]  # of each coordinate, up to one shared constant

SHAPES = ("normal", "student_t", "ball")


@pytree
class Increments(SymmetricIncrements):
    """Spherically symmetric steps, with standard deviation `scale` in each coordinate."""

    name: str = static()
    df: Scalar | None

    def draw(self, key: Array, size: int, dtype: DTypeLike) -> tuple[Array, Array]:
        """Returns a step of unit variance, and a standard exponential for the test."""
        if self.name == "normal":
            return normal_and_exponential(key, size, dtype)
        if self.name == "ball":  # the first coordinates of a point on a sphere of two more
            z, threshold = normal_and_exponential(key, size + 2, dtype)
            return z[:size] * jnp.sqrt((size + 2) / jnp.sum(z**2)), threshold
        first, second = jax.random.split(key)
        z, threshold = normal_and_exponential(first, size, dtype)
        assert self.df is not None
        variance = (self.df - 2) / jax.random.chisquare(second, self.df, (), dtype)
        return z * jnp.sqrt(variance), threshold

    def log_shape(self, step: Array) -> Array:
        """Returns the log density of a step of unit variance, up to a constant."""
        square = jnp.sum(step**2)
        if self.name == "normal":
            return -square / 2
        if self.name == "ball":
            return jnp.where(square <= step.size + 2, 0, -jnp.inf)
        assert self.df is not None
        return -(self.df + step.size) / 2 * jnp.log1p(square / (self.df - 2))

    def log_q(self, x: PyTree, y: PyTree, scale: ArrayLike) -> Array:
        """Returns ln q(y | x), in one dimension."""
        scale = jnp.reshape(ravel_pytree(scale)[0], ())
        total: ArrayLike
        if self.df is None:
            total = math.log(2 * math.pi if self.name == "normal" else 12) / 2
        else:
            total = jnp.log(self.df - 2) / 2 + betaln(self.df / 2, 0.5)
        step = (ravel_pytree(y)[0] - ravel_pytree(x)[0]) / scale
        return self.log_shape(step) - total - jnp.log(scale)

    def propose(self, position: PyTree, key: Array, scale: ArrayLike) -> Proposed:
        x, unravel = ravel_pytree(as_floats(position))
        step, threshold = self.draw(key, x.size, x.dtype)
        return unravel(x + per_coordinate("scale", scale, position) * step), 0.0, threshold


NORMAL = Increments("normal", None)


class Sampled(ABC):
    """A proper distribution."""

    @abstractmethod
    def sample(self, key: Array) -> PyTree: ...

    @abstractmethod
    def log_prob(self, x: PyTree) -> Array: ...


@pytree
class Independent(IndependentDraws):
    """A fresh draw from a distribution, whatever the present point."""

    name = "prior"

    distribution: Sampled

    def log_q(self, x: PyTree, y: PyTree, scale: ArrayLike) -> Array:
        return self.distribution.log_prob(y)

    def propose(self, position: PyTree, key: Array, scale: ArrayLike) -> Proposed:
        first, second = jax.random.split(key)
        new, log_prob = self.distribution.sample(first), self.distribution.log_prob
        return new, log_prob(position) - log_prob(new), exponential(second)


@pytree
class Matrix(FiniteMoves):
    name = "matrix"

    probabilities: Array

    def log_q(self, x: Array, y: Array, scale: ArrayLike) -> Array:
        return jnp.log(self.probabilities[x, y])

    def propose(self, position: Array, key: Array, scale: ArrayLike) -> Proposed:
        first, second = jax.random.split(key)
        logs = jnp.log(self.probabilities)
        new = jax.random.categorical(first, logs[position]).astype(position.dtype)
        return new, logs[new, position] - logs[position, new], exponential(second)


@pytree
class Symmetric(Proposal):
    """A user's function `(position, key) -> position`, as likely to go back as forth."""

    claimed = True

    function: Function

    @property
    def name(self) -> str:
        return name_of(self.function)

    def propose(self, position: PyTree, key: Array, scale: ArrayLike) -> Proposed:
        first, second = jax.random.split(key)
        with attributing_errors(f"the proposal `{self.name}`"):
            return self.function(position, first), 0.0, exponential(second)


def increments(shape: str, df: Scalar) -> Increments:
    shape = one_of("proposal", str(shape).replace("-", "_"), SHAPES)
    return Increments(shape, constant("df", df, Domain(2)) if shape == "student_t" else None)


def matrix(probabilities: PyTree, size: int) -> Matrix:
    probabilities = constant("proposal", probabilities, NON_NEGATIVE, array=True)
    if np.shape(probabilities) != (size, size) or not np.allclose(probabilities.sum(1), 1):
        raise InputError(f"proposal must be a {size} by {size} matrix whose rows have sum 1")
    return Matrix(probabilities)


def as_proposal(proposal: object, df: Scalar, prior: Sampled | None) -> Proposal:
    if callable(proposal):
        return Symmetric(as_pytree(proposal))
    if not isinstance(proposal, str):
        raise InputError("proposal must be a name or a function; a matrix needs a finite space")
    if prior is not None and one_of("proposal", proposal, ("prior", *SHAPES)) == "prior":
        return Independent(prior)
    return increments(proposal, df)


def reflected(increments: Increments, gap: Array, key: Array) -> tuple[Array, Array, Array, Array]:
    """Returns the reflection-maximal coupling of steps from two points, the first `gap` ahead.

    The steps end in one place as often as can be, and else mirror each other. The four values are
    both steps, whether they meet, and one -ln u for both tests.
    """
    stepping, meeting = jax.random.split(key)
    step, threshold = increments.draw(stepping, gap.size, gap.dtype)
    shape = increments.log_shape
    meet = accepts(shape(step + gap) - shape(step), exponential(meeting))
    square = jnp.sum(gap**2)
    mirrored = step - 2 * gap * jnp.sum(gap * step) / jnp.where(square > 0, square, 1)
    return step, jnp.where(meet, step + gap, mirrored), meet, threshold


def overlap_coupling(
    x: Array, y: Array, spare: Array, p: LogDensities, q: LogDensities, key: Array
) -> tuple[Array, Array, Array]:
    """Returns coupled draws x ~ p and y ~ q, made to meet, and the coordinates where they do.

    A draw that falls under both densities has the law of their overlap. So it may be replaced by
    `spare`, a further draw from p, where that falls there too (Dau and Chopin, 2023).
    """
    own, spared = jax.random.exponential(key, (2, x.size), x.dtype)
    usable = accepts(q(spare) - p(spare), spared)
    first, second = usable & accepts(q(x) - p(x), own), usable & accepts(p(y) - q(y), own)
    return jnp.where(first, spare, x), jnp.where(second, spare, y), first & second


def exponential(key: Array) -> Array:
    return normal_and_exponential(key, 0, jnp.result_type(float))[1]
