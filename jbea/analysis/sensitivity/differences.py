"""Constants as one vector, and the differences that give a derivative in each of its entries."""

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

STEP = 0.1  # relative. Ranks and accept steps jump, so a tiny step would measure only noise.

# Central, forward and backward, in steps.
OFFSETS = np.array([[-1.0, 1, -2, 2], [0, 1, 2, 3], [0, -1, -2, -3]])


def _slope_weights(offsets: np.ndarray) -> np.ndarray:
    """For the slope at 0 of the polynomial through the points."""
    return np.pad(np.linalg.inv(np.vander(offsets, increasing=True))[1], (0, 4 - len(offsets)))


FINE = np.array([_slope_weights(row) for row in OFFSETS])  # through all four points
COARSE = np.array([_slope_weights(row[:n]) for row, n in zip(OFFSETS, (2, 3, 3), strict=True)])


class Chosen(NamedTuple):
    """Some constants of a kernel. Their entries, side by side, make a vector."""

    names: tuple[str, ...]
    paths: tuple[Route, ...]
    shapes: tuple[tuple[int, ...], ...]
    domains: tuple[Domain, ...]

    def each(self, values: Sequence[PyTree]) -> np.ndarray:
        """One value for each constant, repeated for its entries."""
        return np.repeat(values, [int(np.prod(shape)) for shape in self.shapes])

    def split(self, vector: PyTree) -> list[PyTree]:
        """The constants, from the last axis."""
        ends = np.cumsum([0, *(int(np.prod(shape)) for shape in self.shapes)])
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

    def stencils(self, x: PyTree, share: float) -> tuple[PyTree, PyTree]:
        """For each entry, the row of `OFFSETS` and the step. `x` may be traced."""
        xp, (low, high) = x.__array_namespace__(), self.bounds
        typical = xp.stack([abs(part).mean() for part in self.split(x)])
        typical = xp.where(typical > 0, typical, 1)[self.each(range(len(self.names)))]
        # An entry far below its fellows, such as a last weight, takes a step that can be felt.
        unit = xp.maximum(abs(x), typical / 4)
        for end, room in (("low", x - low), ("high", high - x)):
            is_open = self.each([end not in domain.closed for domain in self.domains])
            unit = xp.where(is_open, xp.minimum(unit, room), unit)
        step = share * xp.minimum(unit, high - low)
        return xp.where(x - 2 * step < low, 1, xp.where(x + 2 * step > high, 2, 0)), step


def as_chosen(constants: dict[str, Constant]) -> Chosen:
    found = constants.values()
    shapes = tuple(np.shape(constant.value) for constant in found)
    if (size := sum(int(np.prod(shape)) for shape in shapes)) > limits.VARIED:
        raise InputError(f"at most {limits.VARIED} numbers can vary at once, got {size:,}")
    paths, domains = tuple(c.path for c in found), tuple(c.domain for c in found)
    return Chosen(tuple(constants), paths, shapes, domains)


def owner_of(kernel: Transition) -> str:
    parts = kernel.strategy_parts()
    return name_of(parts.strategy.given() if parts else kernel)


def choose(
    kernel: Transition, wrt: str | Sequence[str] | None, skip: str = ""
) -> tuple[Chosen, np.ndarray]:
    """The constants that `wrt` names, and their values. By default, the algorithm's own scalars."""
    known, owner = kernel.constants(), owner_of(kernel)
    if wrt is None:
        single = (n for n, c in known.items() if not (isinstance(c.value, int) or np.ndim(c.value)))
        wrt = [name for name in single if known[name].own and name != skip]
    names = [name.strip() for name in wrt.split(",")] if isinstance(wrt, str) else list(wrt)
    if not names:
        raise InputError(f"wrt names no constant of {owner}; known: {', '.join(known) or 'none'}")
    found = {name: look_up(f"continuous constant of {owner}:", name, known) for name in names}
    for name, each in found.items():
        if isinstance(each.domain, Whole):
            raise InputError(f"{name} is a whole number, so it has no derivative: sweep it")
    return as_chosen(found), np.concatenate(
        [np.ravel(c.value) for c in found.values()], dtype=float
    )
