"""The constants that a study varies, as one vector."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jbea.core import limits
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import Route
from jbea.core.constants import Constant, Domain, Whole
from jbea.core.kernel import Transition
from jbea.engine.varying import Grid
from jbea.results import Document, InputError, PyTree, look_up

_PROBLEM = frozenset({"objective", "target", "log_density", "model"})  # fields of no algorithm


class Chosen(NamedTuple):
    """Some constants of a kernel. Their entries, side by side, make a vector."""

    names: tuple[str, ...]
    paths: tuple[Route, ...]
    shapes: tuple[tuple[int, ...], ...]
    domains: tuple[Domain, ...]

    @property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.shapes]

    def each(self, values: Sequence[PyTree]) -> np.ndarray:
        """One value for each constant, repeated for its entries."""
        return np.repeat(values, self.sizes)

    def split(self, vector: PyTree) -> list[PyTree]:
        """The constants, from the last axis."""
        ends = np.cumsum([0, *self.sizes])
        return [
            vector[..., start:end].reshape(vector.shape[:-1] + shape)
            for start, end, shape in zip(ends, ends[1:], self.shapes, strict=False)
        ]

    def named(self, vector: np.ndarray) -> Document:
        parts = (part if part.ndim else float(part) for part in self.split(vector))
        return dict(zip(self.names, parts, strict=True))

    def grid(self, vectors: np.ndarray) -> Grid:
        return Grid(self.paths, tuple(self.split(vectors)))

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.each([d.low for d in self.domains]), self.each([d.high for d in self.domains])

    def closed(self, end: str) -> np.ndarray:
        """Which entries may take the value of their domain's `"low"` or `"high"` end."""
        return self.each([end in domain.closed for domain in self.domains])


def as_chosen(constants: dict[str, Constant]) -> Chosen:
    found = constants.values()
    shapes = tuple(np.shape(constant.value) for constant in found)
    if (size := sum(map(math.prod, shapes))) > limits.VARIED:
        raise InputError(f"at most {limits.VARIED:,} numbers can vary at once, got {size:,}")
    paths, domains = tuple(c.path for c in found), tuple(c.domain for c in found)
    return Chosen(tuple(constants), paths, shapes, domains)


def owner_of(kernel: Transition) -> str:
    parts = kernel.strategy_parts()
    return name_of(parts.strategy.given() if parts else kernel)


def choose(
    kernel: Transition, wrt: str | Sequence[str] | None, skip: str = ""
) -> tuple[Chosen, np.ndarray]:
    """The constants that `wrt` names, and their values.

    By default they are the algorithm's own single numbers or, if it has none, its arrays, or
    else the numbers in its parts.
    """
    known, owner = kernel.constants(), owner_of(kernel)
    if wrt is None:
        floats = {n: c for n, c in known.items() if n != skip and not isinstance(c.value, int)}
        own = [name for name, each in floats.items() if each.own]
        single = [name for name in own if not (np.ndim(known[name].value) or known[name].nested)]
        of_parts = [name for name, each in floats.items() if not _PROBLEM.intersection(each.path)]
        wrt = single or own or of_parts
    names = [name.strip() for name in wrt.split(",")] if isinstance(wrt, str) else list(wrt)
    if not names:
        raise InputError(f"wrt names no constant of {owner}; known: {', '.join(known) or 'none'}")
    found: dict[str, Constant] = {}
    for name in names:
        below = {} if name in known else _below(name, known)
        found |= below or {name: look_up(f"continuous constant of {owner}:", name, known)}
    for name, each in found.items():
        if isinstance(each.domain, Whole):
            raise InputError(f"{name} is a whole number, so it has no derivative: sweep it")
    values = [np.ravel(each.value) for each in found.values()]
    return as_chosen(found), np.concatenate(values, dtype=float)


def _below(name: str, known: dict[str, Constant]) -> dict[str, Constant]:
    """Returns the floats in the part of the algorithm that has this name."""
    inside = (n for n, each in known.items() if f".{name}." in f".{'.'.join(each.path)}.")
    return {n: known[n] for n in inside if not isinstance(known[n].value, int)}
