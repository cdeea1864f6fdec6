"""Objectives that take a key."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jbea.engine.constants import NON_NEGATIVE, Domain, constant
from jbea.engine.pytree import PyTree, Scalar, as_pytree, name_of, pytree, static
from jbea.results.errors import InputError


@pytree
class Noisy:
    domains: ClassVar[dict[str, Domain]] = {"noise": NON_NEGATIVE}
    noisy = True

    function: Any
    noise: Scalar | None
    reevaluate: bool = static()

    @property
    def name(self) -> str:
        return f"noisy {name_of(self.function)}"

    def __call__(self, x: PyTree, key: Array | None = None) -> Array:
        key = jax.random.key(0) if key is None else key
        if self.noise is None:
            return self.function(x, key)
        return self.function(x) * jnp.exp(self.noise * jax.random.normal(key))


def noisy(f: Callable[..., Any], noise: Scalar | None = None, *, reevaluate: bool = True) -> Noisy:
    """Declares a noisy objective.

    Args:
        f: With `noise`, a function of a point; without, a function `(point, key)`.
        noise: Multiplies f by exp(noise N), with a fresh standard normal N in each evaluation.
        reevaluate: Whether an elitist strategy evaluates its parent again in each generation. If
            not, the parent keeps the noise that it was selected with.
    """
    if not callable(f):
        raise InputError(f"the objective must be a function, got {type(f).__name__}")
    if reevaluate not in (True, False):
        raise InputError(f"reevaluate must be true or false, got {reevaluate!r}")
    noise = None if noise is None else constant("noise", noise, NON_NEGATIVE)
    return Noisy(as_pytree(f), noise, bool(reevaluate))


def is_noisy(f: Any) -> bool:
    return bool(getattr(f, "noisy", False))
