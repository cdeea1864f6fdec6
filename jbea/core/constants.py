"""An algorithm's constants: their domains, their checks, and their names for sweeps and tuning."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from jbea.core.adapters.probing import Leaf, Route, changed, fields_of, is_ours, member, unwrapped
from jbea.core.pytree import is_float
from jbea.results import InputError, Named, PyTree

Numbers = float | np.ndarray | Array | Sequence[PyTree]  # a number, an array, or nested lists

SIZES = ("dim", "population", "parents")  # whole numbers that change a program's shapes
_DEEPEST = 6  # levels of fields, so that a user's object that refers to itself ends


class Domain(NamedTuple):
    """The interval from `low` to `high`. An end is excluded unless `closed` names it."""

    low: float = -math.inf
    high: float = math.inf
    closed: tuple[str, ...] = ()

    def contains(self, value: float | np.ndarray) -> bool:
        above = value >= self.low if "low" in self.closed else value > self.low
        below = value <= self.high if "high" in self.closed else value < self.high
        return bool(np.all(above & below))

    def __str__(self) -> str:
        left = "[" if "low" in self.closed else "("
        right = "]" if "high" in self.closed else ")"
        return f"{left}{self.low:g}, {self.high:g}{right}"


class Whole(Domain):
    """The domain of a count, such as of leapfrog steps. Each value has its own program."""

    def contains(self, value: float | np.ndarray) -> bool:
        return super().contains(value) and not np.any(value % 1)

    def __str__(self) -> str:
        return f"the whole numbers of {super().__str__()}"


COUNT = Whole(1, closed=("low",))
REAL = Domain()
POSITIVE = Domain(0)
NON_NEGATIVE = Domain(0, closed=("low",))
PROBABILITY = Domain(0, 1)
FRACTION = Domain(0, 1, closed=("high",))


def constant(name: str, value: object, domain: Domain = POSITIVE, *, array: bool = False) -> PyTree:
    """Returns `value` as a float, or as a float64 array, and refuses it outside its domain.

    A traced value passes unchecked.
    """
    if isinstance(value, jax.core.Tracer):
        return value
    try:
        number = np.asarray(value, np.float64)
    except OverflowError:
        raise InputError(f"{name} is too large for a float") from None
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, got {value!r:.60}") from None
    if number.ndim and not array:
        raise InputError(f"{name} must be one number, got shape {number.shape}")
    if not domain.contains(number):
        shown = np.array2string(number, threshold=8, max_line_width=200).replace("\n", "")
        raise InputError(f"{name} must lie in {domain}, got {shown}")
    return number if number.ndim else float(number)


def switch(name: str, value: PyTree) -> bool:
    """Returns `value` as a bool, and refuses anything but true and false."""
    if np.ndim(value) or value not in (True, False):
        raise InputError(f"{name} must be true or false, got {value!r:.60}")
    return bool(value)


def is_structured(value: object) -> bool:
    """Whether it is a pytree with parts of its own, such as a dict, and not one array."""
    if isinstance(value, list | tuple) and not isinstance(value, Named):
        return any(map(is_structured, value)) or len({np.shape(entry) for entry in value}) > 1
    return value is not None and not jax.tree_util.all_leaves([value])


def scales(name: str, value: PyTree) -> PyTree:
    """Returns positive numbers, checked: one number, an array, or any pytree of those."""
    if not is_structured(value):
        return constant(name, value, array=True)
    return jax.tree.map(
        lambda part: constant(name, part, array=True),
        value,
        is_leaf=lambda node: not is_structured(node),
    )


class Constant(NamedTuple):
    """A number of an algorithm that can be swept or tuned, and the fields that lead to it."""

    path: Route
    value: PyTree
    domain: Domain
    own: bool  # whether it is a field of the algorithm itself, and not of a part
    nested: bool = False  # whether it is one leaf of a field, such as a layer of a network

    def under(self, *fields: str) -> "Constant":
        """Returns the constant as an object sees it that holds its owner under these fields."""
        return self._replace(path=(*fields, *self.path))


class Parametrized:
    """Has named constants with domains, and gives a copy with other values.

    A constant that `domains` does not name ranges over the whole line. In our own classes, one that
    is positive stays so.
    """

    domains: ClassVar[dict[str, Domain]] = {}

    def constants(self) -> dict[str, Constant]:
        """Returns the constants by name: by default, the numbers and vectors in all fields."""
        return by_short_name(constants_in(self))

    def with_constants(self, paths: Sequence[Route], values: Sequence[PyTree]) -> Self:
        """Returns a copy with these values at these paths. No default is derived again."""
        for path, value in zip(paths, values, strict=True):
            self = changed(self, path, value)
        return self


def constants_in(owner: PyTree, path: Route = (), *, own: bool = True) -> Iterator[Constant]:
    """Yields the constants in the fields of `owner`, and then those of its parts."""
    owner = unwrapped(owner)
    domains = declared if isinstance(declared := member(owner, "domains"), Mapping) else {}
    parts = {n: v for n, v in _variable_fields(owner).items() if n not in SIZES and n[0] != "_"}
    parts |= {n: member(owner, n) for n, domain in domains.items() if isinstance(domain, Whole)}
    ours = is_ours(owner)  # whose matrices and pytrees hold data
    for name, value in parts.items():
        if _is_number(value, matrix=not ours):
            known = not isinstance(value, jax.core.Tracer)
            positive = ours and known and np.all(np.asarray(value) > 0)
            yield Constant((*path, name), value, _domain(domains, name, positive), own)
    for name, value in parts.items():
        if isinstance(value, dict) and name in domains and ours:  # a scale for each part
            for part, entry in value.items():
                if _is_number(entry):
                    yield Constant((*path, name, part), entry, Domain(*domains[name]), own)
        elif _is_number(value, matrix=True) or len(path) >= _DEEPEST:
            continue
        elif ours or is_ours(value):
            yield from constants_in(value, (*path, name), own=False)
        elif _variable_fields(unwrapped(value)):  # such as a network that is a dataclass
            for each in constants_in(value, (*path, name), own=False):
                inherited = _domain(domains, name) if each.domain == REAL else each.domain
                yield each._replace(domain=inherited)
        else:
            for keys, leaf in jax.tree.leaves_with_path(value):
                if _is_number(leaf, matrix=True) and not isinstance(leaf, int):
                    route = *path, name, Leaf.at(keys)
                    yield Constant(route, leaf, _domain(domains, name), own, nested=True)


def _domain(declared: Mapping[str, PyTree], name: str, positive: object = False) -> Domain:
    domain = declared.get(name, POSITIVE if positive else REAL)
    return domain if isinstance(domain, Domain) else Domain(*domain)


def by_short_name(*groups: Iterable[Constant], hidden: int = 0) -> dict[str, Constant]:
    """Returns the constants under the names of their own fields.

    One whose name is taken is called by its whole path, without the first `hidden` fields.
    """
    found: dict[str, Constant] = {}
    for each in itertools.chain(*groups):
        short, long = ".".join(each.path[-1 - each.nested :]), ".".join(each.path[hidden:])
        found[long if short in found else short] = each
    return found


def _variable_fields(owner: PyTree) -> dict[str, PyTree]:
    """Returns the fields of `owner` that are not static."""
    if dataclasses.is_dataclass(owner):
        fixed = {field.name for field in dataclasses.fields(owner) if field.metadata.get("static")}
        return {name: value for name, value in fields_of(owner).items() if name not in fixed}
    if isinstance(owner, Named):
        return owner._asdict()
    # The attributes of a plain object. A pytree of another kind, such as a model, holds data.
    plain = jax.tree_util.all_leaves([owner]) and member(owner, "__name__") is None
    return member(owner, "__dict__", {}) if plain else {}


def _is_number(value: object, *, matrix: bool = False) -> bool:
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return (matrix or value.ndim <= 1) and is_float(value)
    return isinstance(value, int | float) and not isinstance(value, bool)
