"""A user's distribution, such as one of NumPyro: whether it is proper, and where it lives."""

import math

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jbea.core.border.naming import name_of
from jbea.core.border.probing import member, method
from jbea.results import PyTree


def is_distribution(candidate: object) -> bool:
    return method(candidate, "log_prob") is not None


def is_proper(part: object) -> bool:
    return bool(method(part, "sample")) and name_of(part) != "ImproperUniform"  # it cannot sample


def log_prob_of(part: PyTree, x: PyTree) -> Array:
    value, support = jnp.sum(part.log_prob(x)), method(part, "support")
    # NumPyro leaves this test to its caller.
    return value if support is None else jnp.where(jnp.all(support(x)), value, -jnp.inf)


def ends_of(part: object) -> tuple[ArrayLike, ArrayLike]:
    support = member(part, "support")
    support = member(support, "base_constraint", support)
    return member(support, "lower_bound", -math.inf), member(support, "upper_bound", math.inf)
