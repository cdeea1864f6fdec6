"""Objectives that take a key."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import as_pytree
from jbea.core.constants import NON_NEGATIVE, Domain, constant, switch
from jbea.core.pytree import Scalar, pytree, static
from jbea.results import Function, InputError, PyTree


@pytree
class Noisy:
    domains: ClassVar[dict[str, Domain]] = {"noise": NON_NEGATIVE}
    noisy = True

    function: Function
    noise: Scalar | None
    reevaluate: bool = static()
    additive: bool = static(default=False)

    @property
    def name(self) -> str:
        return f"noisy {name_of(self.function)}"

    def __call__(self, x: PyTree, key: Array | None = None) -> PyTree:
        key = jax.random.key(0) if key is None else key
        if self.noise is None:
            return self.function(x, key)
        value, noise = self.function(x), self.noise * jax.random.normal(key)
        return value + noise if self.additive else value * jnp.exp(noise)


def noisy(
    f: Function, noise: Scalar | None = None, *, reevaluate: bool = True, additive: bool = False
) -> Noisy:
    """Declares a noisy objective.

    Args:
        f: With `noise`, a function of a point; without, a function `(point, key)`.
        noise: Multiplies f by exp(noise N), with a fresh standard normal N in each evaluation.
        reevaluate: Whether an elitist strategy evaluates its parent again in each generation. If
            not, the parent keeps the noise that it was selected with.
        additive: Adds `noise` times N instead. No rate exists then, but `runtime` applies.
    """
    if not callable(f):
        raise InputError(f"the objective must be a function, got {type(f).__name__}")
    if switch("additive", additive) and noise is None:
        raise InputError("additive needs noise, the standard deviation of what is added")
    noise = None if noise is None else constant("noise", noise, NON_NEGATIVE)
    return Noisy(as_pytree(f), noise, switch("reevaluate", reevaluate), bool(additive))
