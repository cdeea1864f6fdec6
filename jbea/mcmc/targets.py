"""Log densities to try samplers on: independent coordinates, in any dimension."""

import jax.numpy as jnp
from jax import Array

from jbea.core.constants import constant
from jbea.core.pytree import Scalar, pytree


def normal_target(x: Array) -> Array:
    return -jnp.sum(x**2) / 2


def laplace_target(x: Array) -> Array:
    return -jnp.sum(jnp.abs(x))


def cauchy_target(x: Array) -> Array:
    return -jnp.sum(jnp.log1p(x**2))


@pytree
class StudentT:
    name = "student_t_target"

    df: Scalar

    def __call__(self, x: Array) -> Array:
        return -(self.df + 1) / 2 * jnp.sum(jnp.log1p(x**2 / self.df))


def student_t_target(df: Scalar = 5.0) -> StudentT:
    return StudentT(constant("df", df))
