"""The second eigenvalue and the exact total variation, in one dimension and on finite spaces."""

import typing
from dataclasses import field
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jbea.analysis.ergodicity.probes.mode_search import summit
from jbea.analysis.target import COPIES, Target
from jbea.core.adapters.naming import name_of
from jbea.core.constants import PROBABILITY, constant
from jbea.core.draws import Key
from jbea.core.kernel import Kernel, Transition
from jbea.core.proposal import (
    FiniteMoves,
    IndependentDraws,
    ProposalFacts,
    SymmetricIncrements,
    rests_on,
)
from jbea.core.streams import Stream
from jbea.core.tracing import public
from jbea.core.vectors import flat
from jbea.engine.batching.once import probe
from jbea.results import Document, InputError, PyTree, Result, Status, result

_CELLS = 1600
_DEPTH = 40  # the grid covers log densities down to this far below the top
_LONGEST = 4000  # steps of total variation
_CLOSING = (
    0.7  # a gap that closes keeps less as the grid doubles: a Cauchy target's keeps a quarter
)
_RESOLVED = 0.2  # of the gap: the most that a coarser grid may move the eigenvalue
_ROWS = 16  # of the matrix, by mass and by place, that a user's kernel is compared with
_KOLMOGOROV = 3  # over the root of the draws: a true law is that far off once in 30 million
_GRID = 0.02  # what cells of a third of the proposal's scale add to that


class Discrete(NamedTuple):
    points: np.ndarray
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


@result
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


@public
def spectrum(
    kernel: Kernel, start: PyTree = None, *, key: Key = 0, threshold: float = 0.01
) -> Spectrum:
    """Discretizes a Metropolis kernel in one dimension, or takes its matrix on a finite space.

    >>> from jbea import bea
    >>> found = spectrum(bea.random_walk(bea.normal_target, 2.4), 10.0)
    >>> round(found.second_eigenvalue, 3), found.mixing_time
    (0.652, 25)
    """
    return spectrum_of(
        Target(kernel, start, None, key), constant("threshold", threshold, PROBABILITY)
    )


def has_spectrum(target: Target, proposing: ProposalFacts | None) -> bool:
    known = (
        rests_on(proposing, SymmetricIncrements, IndependentDraws, FiniteMoves) and proposing.log_q
    )
    return bool(known and target.dim == 1 and target.density)


def follows(target: Target, chain: Discrete) -> bool:
    """Whether the kernel's own steps have the laws of the matrix's rows, by Kolmogorov's test."""
    mass = np.cumsum(np.exp(chain.log_mass - chain.log_mass.max()))
    bulk = np.searchsorted(mass, np.linspace(0.01, 0.99, _ROWS) * mass[-1])
    rows = np.union1d(bulk, np.linspace(0, len(mass) - 1, _ROWS).astype(int))
    rows = rows[chain.log_mass[rows] > -np.inf]
    ends = np.sort(target.stepped(chain.points[rows, None], Stream.MATRIX_ROWS)[..., 0])
    seen = np.array([np.searchsorted(y, (chain.points[1:] + chain.points[:-1]) / 2) for y in ends])
    gaps = np.abs(seen / COPIES - np.cumsum(chain.transitions[rows], 1)[:, :-1])
    return bool(gaps.max(initial=0) < _KOLMOGOROV / COPIES**0.5 + _GRID * (not target.discrete))


def spectrum_of(target: Target, threshold: float = 0.01) -> Spectrum:
    if not has_spectrum(target, proposing := target.kernel.proposal_facts()):
        raise InputError(
            "a spectrum needs a Metropolis kernel with a proposal density, in dimension 1 or on a "
            f"finite space; got `{name_of(target.kernel)}` in dimension {target.dim}"
        )
    known: Document = {"nature": "exact", "settings": target.settings()}
    if finite := rests_on(proposing, FiniteMoves):
        chain = finite_chain(target.kernel)
    else:
        mode, (low, high), cut = _extent(target)
        chain = _on_grid(target, low, high, _CELLS)
    if proposing and proposing.claimed and not follows(target, chain):
        message = "The kernel does not step as its log_density and log_proposal say."
        return Spectrum(status=Status.NOT_METROPOLIS, message=message, **known)
    value, error, first = chain.second_eigenvalue(), 0.0, int(target.first[0])
    if not finite:
        shrink = 0.5 if cut else 1.0  # a grid that holds all the mass is only made coarser
        left, right = (mode + shrink * (end - mode) for end in (low, high))
        narrow = _on_grid(target, left, right, _CELLS // 2).second_eigenvalue()
        error = abs(value - narrow)
        if cut and 1 - value < _CLOSING * (1 - narrow):
            message = f"The gap falls from {1 - narrow:.3g} to {1 - value:.3g} as the grid doubles."
            return Spectrum(status=Status.NO_GAP, message=message, **known)
        if error > _RESOLVED * (1 - value):
            message = "No grid both covers the target and resolves the proposal."
            return Spectrum(status=Status.UNCONVERGED, message=message, **known)
        chain, first = _on_grid(target, low, high, _CELLS, with_start=True), 0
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
def _tabulate(kernel: PyTree, points: PyTree) -> tuple[Array, Array]:
    pairs = jax.vmap(jax.vmap(kernel.proposal_facts().log_q, (None, 0)), (0, None))
    return jax.vmap(kernel.log_density)(points), pairs(points, points)


def _metropolis(kernel: Transition, points: PyTree, log_cells: ArrayLike) -> Discrete:
    log_density, log_q = _tabulate(kernel, points)
    log_density = np.where(np.isnan(log_density), -np.inf, log_density)
    with np.errstate(invalid="ignore"):
        accepted = np.fmin(log_q, log_density - log_density[:, None] + log_q.T)
    moves = np.exp(accepted + log_cells) * (log_density > -np.inf)
    np.fill_diagonal(moves, 0)
    moves /= max(moves.sum(1).max(), 1)
    moves += np.diag(np.maximum(1 - moves.sum(1), 0))
    return Discrete(flat(points), log_density + log_cells, moves)


def finite_chain(kernel: Transition) -> Discrete:
    proposal = typing.cast(
        FiniteMoves, typing.cast(ProposalFacts, kernel.proposal_facts()).proposal
    )
    return _metropolis(kernel, np.arange(len(proposal.probabilities)), 0.0)


def _on_grid(
    target: Target, low: float, high: float, cells: int, *, with_start: bool = False
) -> Discrete:
    """On the cells' midpoints. The start is one more state, first, of no width."""
    width = (high - low) / cells
    x = low + width * (np.arange(cells) + 0.5)
    x = x[target.log_densities(x[:, None]) > -np.inf]
    log_cells = np.full(len(x), np.log(width))
    if with_start:
        x, log_cells = np.append(target.first, x), np.append(-np.inf, log_cells)
    return _metropolis(target.kernel, target.positions(x[:, None]), log_cells)


def _extent(target: Target) -> tuple[float, list[float], bool]:
    """The mode, the grid's ends, and whether a tail had to be cut to keep the cells fine."""
    (mode,), top, width = summit(target)
    stride, local = (
        target.kernel.stride(),
        rests_on(target.kernel.proposal_facts(), SymmetricIncrements),
    )
    scale = float(np.max(stride)) if local and stride is not None else width
    reach = _CELLS / 6 * min(scale, width or scale)
    ends, cut = [], False
    for sign in (-1, 1):
        inside, outside = 0.0, reach
        for _ in range(3):  # closes in on the last point that is high enough
            offsets = np.linspace(inside, outside, 1024)
            high = target.log_densities((mode + sign * offsets)[:, None]) > top - _DEPTH
            last = int(np.flatnonzero(high).max(initial=0))
            inside, outside = offsets[last], offsets[min(last + 1, 1023)]
        cut |= bool(inside == reach)
        away = sign * (target.first[0] - mode)
        ends.append(mode + sign * (max(inside, away + 2 * scale) if away > inside else inside))
    return mode, ends, cut
