"""A strategy in another dimension, or with another population."""

import inspect
from typing import Any

import numpy as np

from jbea.engine.pytree import name_of
from jbea.results.errors import InputError, one_of


def resized(strategy: Any, sizes: dict[str, int]) -> Any:
    """Constants that are at their defaults are derived anew, and the others are kept."""
    if not hasattr(strategy, "constructor"):
        raise InputError(
            f"`{name_of(strategy)}` cannot be resized: in its place pass a function that makes it "
            f"from {' and '.join(sizes)}"
        )
    make, kept = strategy.constructor, {"dim": strategy.dim}
    names = list(inspect.signature(make).parameters)
    for name in sizes:
        one_of(f"size of {name_of(strategy)}:", name, names)
    for name in names:  # in the order in which the defaults depend on each other
        own, default = (_argument(each, name) for each in (strategy, make(**kept)))
        if np.shape(own) != np.shape(default) or not np.allclose(own, default, 1e-12, 0):
            kept[name] = own
    return make(**kept | sizes)


def _argument(strategy: Any, name: str) -> Any:
    return len(strategy.weights) if name == "parents" else getattr(strategy, name)
