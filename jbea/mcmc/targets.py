"""Log densities to try samplers on: independent coordinates, in any dimension."""

import jax.numpy as jnp
from jax import Array

from jbea.core.constants import constant
from jbea.core.pytree import Scalar, pytree


def normal_target(x: Array) -> Array:
    """The log density of a standard normal in each coordinate, up to a constant."""
    return -jnp.sum(x**2) / 2


def laplace_target(x: Array) -> Array:
    """The log density -sum_i |x_i|, whose tails are just light enough for a random walk."""
    return -jnp.sum(jnp.abs(x))


def cauchy_target(x: Array) -> Array:
    """The log density -sum_i ln(1 + x_i^2), on which no random walk is geometric."""
    return -jnp.sum(jnp.log1p(x**2))


@pytree
class StudentT:
    name = "student_t_target"

    df: Scalar

    def __call__(self, x: Array) -> Array:
        return -(self.df + 1) / 2 * jnp.sum(jnp.log1p(x**2 / self.df))


def student_t_target(df: Scalar = 5.0) -> StudentT:
    """Makes the log density of Student's t with `df` degrees of freedom in each coordinate."""
    return StudentT(constant("df", df))
