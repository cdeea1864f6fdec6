"""The algorithms of a benchmark study, each as a function of the dimension."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jbea.analysis.benchmark.problems import as_name
from jbea.analysis.runtime.restarts import as_restarts
from jbea.core import limits
from jbea.core.adapters.adoption import adopt, as_strategy
from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import takes
from jbea.core.strategy import Evolution
from jbea.es.resizing import grown
from jbea.results import Document, InputError, PyTree, count, one_of


@dataclass(frozen=True)
class Algorithm:
    """`given` makes a strategy from the dimension, or is one."""

    name: str
    given: PyTree
    restarts: str | None

    def strategy(self, dim: int, **sizes: int) -> Evolution:
        made = self.given
        if adopt(made) is None:
            with attributing_errors(f"the function that makes `{self.name}`"):
                made = made(dim, **sizes) if takes(made, 1) else made(**sizes)
        if (found := as_strategy(made)).dim not in (None, dim):
            raise InputError(f"`{self.name}` has the dimension {found.dim}, where {dim} is wanted")
        return found

    def larger(self, dim: int, factor: int, population: int) -> Evolution | None:
        """Returns it with `factor` times its `population`, or None if it cannot be made so."""
        if adopt(self.given) is None and "population" in inspect.signature(self.given).parameters:
            return self.strategy(dim, population=min(factor * population, limits.OFFSPRING))
        return grown(self.strategy(dim), factor)


def as_algorithms(given: object, restarts: object, dims: list[int]) -> list[Algorithm]:
    named = _named(given)
    count("the number of algorithms", len(named), most=limits.ALGORITHMS)
    kinds = restarts if isinstance(restarts, Mapping) else dict.fromkeys(named, restarts)
    for name in kinds:
        one_of("algorithm in restarts:", name, named)
    for name, each in named.items():
        found = adopt(each)
        if not (isinstance(found, Evolution) or (found is None and callable(each))):
            raise InputError(
                f"`{name}` must be a function that makes a strategy from the dimension"
            )
        if isinstance(found, Evolution) and found.dim is not None and dims != [found.dim]:
            raise InputError(
                f"`{name}` has the dimension {found.dim}: give a function that makes it from the "
                "dimension, as es.cma does"
            )
    return [Algorithm(name, each, as_restarts(kinds.get(name))) for name, each in named.items()]


def _named(given: object) -> Document:
    if isinstance(given, Mapping):
        return {as_name(name): each for name, each in given.items()}
    listed = given if isinstance(given, Sequence) and adopt(given) is None else [given]
    names = [name_of(each) for each in listed]
    if len(set(names)) < len(names) or {"<lambda>", "partial"} & set(names):
        raise InputError("these algorithms have no names that tell them apart: give a dict")
    return dict(zip(names, listed, strict=True))
