"""A strategy in another dimension, or with another population."""

import dataclasses
import inspect

import numpy as np

from jbea.core import limits
from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import fields_of, member, unwrapped
from jbea.core.pytree import replace
from jbea.core.strategy import Evolution
from jbea.results import InputError, PyTree, one_of


def resized(strategy: Evolution, sizes: dict[str, int]) -> Evolution:
    """Returns the strategy with other sizes.

    Constants that are at their defaults are derived anew, and the others are kept.
    """
    if (make := strategy.constructor) is None:
        own = unwrapped(strategy.given())
        if dataclasses.is_dataclass(own) and sizes.keys() <= fields_of(own).keys():
            return as_strategy(replace(own, **sizes))
        raise InputError(
            f"`{name_of(strategy.given())}` cannot be resized: in its place pass a function that "
            f"makes it from {' and '.join(sizes)}"
        )
    kept = {"dim": strategy.dim}
    names = list(inspect.signature(make).parameters)
    for name in sizes:
        one_of(f"size of {name_of(strategy.given())}:", name, names)
    for name in names:  # in the order in which the defaults depend on each other
        own, default = (_argument(each, name) for each in (strategy.given(), make(**kept)))
        if not _same(own, default):
            kept[name] = own
    return as_strategy(make(**kept | sizes))


def grown(strategy: Evolution, factor: int) -> Evolution | None:
    """Returns the strategy with a larger population, or None if it cannot be made with one."""
    if factor == 1:
        return strategy
    if not (strategy.constructor and (population := member(strategy.given(), "population"))):
        return None
    return resized(strategy, {"population": min(factor * population, limits.OFFSPRING)})


def _same(own: PyTree, default: PyTree) -> bool:
    if isinstance(own, str):
        return bool(own == default)
    return np.shape(own) == np.shape(default) and np.allclose(own, default, 1e-12, 0)


def _argument(strategy: PyTree, name: str) -> PyTree:
    return len(strategy.weights) if name == "parents" else member(strategy, name)
