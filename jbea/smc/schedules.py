"""Schedules: functions of the step. An optax schedule, or a number, serves wherever they do."""

import jax
import jax.numpy as jnp
from jax import Array

from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import as_pytree
from jbea.core.constants import Numbers, constant, is_structured, scales
from jbea.core.pytree import Scalar, pytree
from jbea.results import Function, PyTree

Schedule = Function | Numbers


@pytree
class Cooling:
    first: Scalar  # the value at step 0


@pytree
class Logarithmic(Cooling):
    name = "logarithmic"

    def __call__(self, step: Array) -> Array:
        return self.first / jnp.log(step + jnp.e)


@pytree
class Geometric(Cooling):
    name = "geometric"

    ratio: Scalar

    def __call__(self, step: Array) -> Array:
        return self.first * jnp.exp(step * jnp.log(self.ratio))


def logarithmic(first: Scalar = 1.0) -> Logarithmic:
    """T_t = first / ln(t + e): equation 24, shifted so that it is `first` at step 0."""
    return Logarithmic(constant("first", first))


def geometric(first: Scalar = 1.0, ratio: Scalar = 0.99) -> Geometric:
    """T_t = first * ratio^t: equation 25. A ratio above 1 suits a data size."""
    return Geometric(constant("first", first), constant("ratio", ratio))


def as_schedule(name: str, value: Schedule, *, array: bool = False) -> PyTree:
    if callable(value):
        return as_pytree(value)
    return scales(name, value) if array else constant(name, value)


def value_at(schedule: Schedule | None, step: Array) -> PyTree:
    """Returns the value, kept in a range where it can divide and be divided without overflow."""
    with attributing_errors(f"the schedule `{name_of(schedule)}`"):
        value = schedule(step) if callable(schedule) else schedule
        return jax.tree.map(_within_range, value) if is_structured(value) else _within_range(value)


def _within_range(value: PyTree) -> Array:
    value = jnp.asarray(value).astype(float)
    root = float(jnp.finfo(value.dtype).max) ** 0.5
    return jnp.clip(value, 1 / root, root)
