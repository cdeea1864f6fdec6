"""A user's distribution, such as one of NumPyro: whether it is proper, and where it lives."""

import math
import sys
from abc import ABC, abstractmethod

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import member, method, unwrapped
from jbea.results import InputError, PyTree


class OwnDistribution(ABC):
    """A distribution of jbea's own, which is taken at its word and so need not be traced."""

    @property
    @abstractmethod
    def proper(self) -> bool:
        """Whether its density integrates to 1."""


def is_distribution(candidate: object) -> bool:
    return method(candidate, "log_prob") is not None


def is_proper(part: PyTree) -> bool:
    """Whether it can draw from its own density. A masked one has draws, but not of that."""
    if isinstance(part, OwnDistribution):
        return part.proper
    layer = part
    while layer is not None:
        if name_of(layer) == "MaskedDistribution" and member(layer, "_mask") is not True:
            return False
        layer = member(layer, "base_dist")
    if not method(part, "sample"):
        return False
    try:
        # A new function: JAX would keep the trace of an old one, with its float32 constants.
        return jax.eval_shape(lambda p: p.sample(jax.random.key(0)), part) is not None
    except NotImplementedError:
        return False


def log_prob_of(part: PyTree, x: PyTree) -> Array:
    """Returns the distribution's total log density at x, which is -inf outside its support."""
    value, support = jnp.sum(part.log_prob(x)), method(part, "support")
    # NumPyro leaves this test to its caller.
    return value if support is None else jnp.where(jnp.all(support(x)), value, -jnp.inf)


def support_of(part: object) -> PyTree:
    """Returns the support of one event, without the layers that repeat it."""
    support = member(part, "support")
    while (inner := member(support, "base_constraint")) is not None:
        support = inner
    return support


def ends_of(part: object) -> tuple[ArrayLike, ArrayLike]:
    """Returns the lower and the upper bound of the support, which may be infinite."""
    support = support_of(part)
    return member(support, "lower_bound", -math.inf), member(support, "upper_bound", math.inf)


def is_thin(part: object) -> bool:
    """Whether it is of NumPyro, with a support of fewer dimensions than entries, as a simplex is.

    Steps in the entries would leave such a support at once. Any other is only a region.
    """
    numpyro, support = sys.modules.get("numpyro.distributions"), support_of(part)
    if not (numpyro and isinstance(unwrapped(part), numpyro.Distribution)):
        return False
    if not member(support, "event_dim") or member(support, "is_discrete"):
        return False
    try:
        shape = member(part, "shape")()
        return math.prod(transform_of(part).inverse_shape(shape)) < math.prod(shape)
    except InputError:
        return True


def transform_of(part: object) -> PyTree:
    """Returns NumPyro's transform from free coordinates onto a distribution's support."""
    try:
        return sys.modules["numpyro.distributions"].biject_to(member(part, "support"))
    except NotImplementedError:
        raise InputError(
            f"NumPyro has no transform onto the support of {name_of(part)}, {support_of(part)}: "
            "write it in free parameters (a direction, as a normal vector over its length)"
        ) from None
