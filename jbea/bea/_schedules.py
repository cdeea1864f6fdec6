"""Schedules: functions of the step. An optax schedule, or a number, serves wherever they do."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jbea.engine.constants import constant
from jbea.engine.functions import blame
from jbea.engine.pytree import Scalar, as_pytree, name_of, pytree


@pytree
class Logarithmic:
    name = "logarithmic"

    first: Scalar

    def __call__(self, step: Any) -> Array:
        return self.first / jnp.log(step + jnp.e)


@pytree
class Geometric:
    name = "geometric"

    first: Scalar
    ratio: Scalar

    def __call__(self, step: Any) -> Array:
        return self.first * jnp.exp(step * jnp.log(self.ratio))


def logarithmic(first: Scalar = 1.0) -> Logarithmic:
    """T_t = first / ln(t + e): equation 24, shifted so that it is `first` at step 0."""
    return Logarithmic(constant("first", first))


def geometric(first: Scalar = 1.0, ratio: Scalar = 0.99) -> Geometric:
    """T_t = first * ratio^t: equation 25. A ratio above 1 suits a data size."""
    return Geometric(constant("first", first), constant("ratio", ratio))


def as_schedule(name: str, value: Any, *, array: bool = False) -> Any:
    return as_pytree(value) if callable(value) else constant(name, value, array=array)


def value_at(schedule: Any, step: Array) -> Array:
    """Kept within the positive, finite numbers, so that it may divide and be divided."""
    with blame(f"the schedule `{name_of(schedule)}`"):
        value = jnp.asarray(schedule(step) if callable(schedule) else schedule).astype(float)
    root = float(jnp.finfo(value.dtype).max) ** 0.5
    return jnp.clip(value, 1 / root, root)
