"""The second eigenvalue and the exact total variation, in one dimension and on finite spaces."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jbea.analysis.climbing import summit
from jbea.analysis.subject import Subject
from jbea.engine.constants import PROBABILITY, constant
from jbea.engine.kernel import Kernel
from jbea.engine.machine import probe
from jbea.engine.pytree import PyTree, name_of
from jbea.results.errors import InputError
from jbea.results.result import Result

_CELLS = 1600
_DEPTH = 40  # the grid covers log densities down to this far below the top
_LONGEST = 4000  # steps of total variation


class Discrete(NamedTuple):
    log_mass: np.ndarray
    transitions: np.ndarray

    def second_eigenvalue(self) -> float:
        """In absolute value. The chain is reversible, so this matrix has its spectrum."""
        values = np.linalg.eigvalsh(np.sqrt(self.transitions * self.transitions.T))
        return float(np.sort(np.abs(values))[-2]) if len(values) > 1 else 0.0

    def total_variation(self, first: int, floor: float) -> list[float]:
        target = np.exp(self.log_mass - self.log_mass.max())
        target /= target.sum()
        now, distances = np.eye(1, len(target), first)[0], []
        for _ in range(_LONGEST):
            distances.append(float(np.abs(now - target).sum() / 2))
            if distances[-1] < floor:
                break
            now = now @ self.transitions
        return distances


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Spectrum(Result):
    """Of a Metropolis kernel, as a matrix.

    Attributes:
        second_eigenvalue: In absolute value: the exact geometric rate. None if the gap closes as
            the grid widens (status `no_gap`).
        grid_error: How far it moves on a grid that is half as wide and has half the cells.
        total_variation: From the start, by step from 0.
        mixing_time: The first step at which that is below the threshold.
    """

    question = "spectrum"

    second_eigenvalue: float | None = None
    grid_error: float = 0.0
    total_variation: list[float] = field(default_factory=list)
    mixing_time: int | None = None


def spectrum(
    kernel: Kernel, start: PyTree = None, *, key: Any = 0, threshold: float = 0.01
) -> Spectrum:
    """Discretizes a Metropolis kernel in one dimension, or takes its matrix on a finite space.

    >>> from jbea import bea
    >>> found = spectrum(bea.random_walk(bea.normal_target, 2.4), 10.0)
    >>> round(found.second_eigenvalue, 3), found.mixing_time
    (0.652, 25)
    """
    return spectrum_of(
        Subject(kernel, start, None, key), constant("threshold", threshold, PROBABILITY)
    )


def has_spectrum(subject: Subject) -> bool:
    return subject.dim == 1 and subject.kind != "other"


def spectrum_of(subject: Subject, threshold: float = 0.01) -> Spectrum:
    if not has_spectrum(subject):
        raise InputError(
            "a spectrum needs a built-in Metropolis kernel in dimension 1 or on a finite space; "
            f"got `{name_of(subject.kernel)}` in dimension {subject.dim}"
        )
    known: dict[str, Any] = {"nature": "exact", "settings": subject.settings()}
    if subject.kind == "finite":
        chain, first = finite_chain(subject.kernel), int(subject.first[0])
        value, error = chain.second_eigenvalue(), 0.0
    else:
        mode, (low, high), cut = _extent(subject)
        whole = _on_grid(subject, low, high, _CELLS)
        value = whole.second_eigenvalue()
        shrink = 0.5 if cut else 1.0  # a grid that holds all the mass is only made coarser
        left, right = (mode + shrink * (end - mode) for end in (low, high))
        narrow = _on_grid(subject, left, right, _CELLS // 2).second_eigenvalue()
        error = abs(value - narrow)
        if cut and 1 - value < 0.7 * (1 - narrow):
            message = f"The gap falls from {1 - narrow:.3g} to {1 - value:.3g} as the grid doubles."
            return Spectrum(status="no_gap", message=message, **known)
        if error > 0.2 * (1 - value):
            message = "No grid both covers the target and resolves the proposal."
            return Spectrum(status="unconverged", message=message, **known)
        chain, first = _on_grid(subject, low, high, _CELLS, with_start=True), 0
    distances = chain.total_variation(first, threshold / 100)
    below = np.flatnonzero(np.array(distances) < threshold)
    return Spectrum(
        second_eigenvalue=value,
        grid_error=error,
        total_variation=distances,
        mixing_time=int(below[0]) if below.size else None,
        **known,
    )


@probe
def _tabulate(kernel: Any, points: PyTree) -> tuple[Array, Array]:
    pairs = jax.vmap(jax.vmap(kernel.log_proposal, (None, 0)), (0, None))
    return jax.vmap(kernel.log_density)(points), pairs(points, points)


def _metropolis(kernel: Any, points: PyTree, log_cells: Any) -> Discrete:
    log_density, log_q = _tabulate(kernel, points)
    log_density = np.where(np.isnan(log_density), -np.inf, log_density)
    with np.errstate(invalid="ignore"):
        accepted = np.fmin(log_q, log_density - log_density[:, None] + log_q.T)
    moves = np.exp(accepted + log_cells) * (log_density > -np.inf)
    np.fill_diagonal(moves, 0)
    moves /= max(moves.sum(1).max(), 1)
    return Discrete(log_density + log_cells, moves + np.diag(np.maximum(1 - moves.sum(1), 0)))


def finite_chain(kernel: Any) -> Discrete:
    return _metropolis(kernel, np.arange(len(kernel.proposal.probabilities)), 0.0)


def _on_grid(
    subject: Subject, low: float, high: float, cells: int, *, with_start: bool = False
) -> Discrete:
    """On the cells' midpoints. The start is one more state, first, of no width."""
    width = (high - low) / cells
    x = low + width * (np.arange(cells) + 0.5)
    x = x[subject.evaluate(subject.density, x[:, None]) > -np.inf]
    log_cells = np.full(len(x), np.log(width))
    if with_start:
        x, log_cells = np.append(subject.first, x), np.append(-np.inf, log_cells)
    return _metropolis(subject.kernel, subject.positions(x[:, None]), log_cells)


def _extent(subject: Subject) -> tuple[float, list[float], bool]:
    """The mode, the grid's ends, and whether a tail had to be cut to keep the cells fine."""
    (mode,), top, width = summit(subject)
    scale = float(np.max(subject.kernel.scale)) if subject.kind == "local" else width
    reach = _CELLS / 6 * min(scale, width or scale)
    ends, cut = [], False
    for sign in (-1, 1):
        inside, outside = 0.0, reach
        for _ in range(3):  # closes in on the last point that is high enough
            offsets = np.linspace(inside, outside, 1024)
            high = (
                subject.evaluate(subject.density, (mode + sign * offsets)[:, None]) > top - _DEPTH
            )
            last = int(np.flatnonzero(high).max(initial=0))
            inside, outside = offsets[last], offsets[min(last + 1, 1023)]
        cut |= bool(inside == reach)
        away = sign * (subject.first[0] - mode)
        ends.append(mode + sign * (max(inside, away + 2 * scale) if away > inside else inside))
    return mode, ends, cut
