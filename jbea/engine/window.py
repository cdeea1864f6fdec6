"""The statistics of a stretch of steps, and how they are added up chunk by chunk."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from jbea.engine.batching.chain import Summary
from jbea.engine.batching.plan import Plan
from jbea.engine.blocks import as_rows
from jbea.numerics.moments import Moments
from jbea.results import Arrays, PyTree

_MOMENTS = ("mean", "squares", "last")


class Stretch(NamedTuple):
    """Steps to take, after `start` others. `flags` tell the chains that take them, by block."""

    start: int
    steps: int
    thin: int | None
    label: str
    flags: np.ndarray


@dataclass(frozen=True)
class Window:
    """A stretch of steps. Every array has the chain axis first, and is traced under `jax.jit`.

    Attributes:
        moments: `Moments` in place of each array that is observed.
        moves: The steps in which the position changed.
        health: The kernel's counts, by name.
        dtype: That the chains work in.
        trace: The observed arrays at every `thin`-th step (the second axis), or None.
        before: The observed arrays just before the first step, if they were kept.
    """

    moments: PyTree
    moves: np.ndarray
    health: dict[str, np.ndarray]
    dtype: str
    trace: PyTree = None
    before: PyTree = None

    @property
    def steps(self) -> int:
        return int(jax.tree.leaves(self.moments)[0].steps)

    @property
    def means(self) -> PyTree:
        """Each chain's mean of each observed number, with a column for each number."""
        return _side_by_side([moments.mean for moments in jax.tree.leaves(self.moments)])

    @property
    def squares(self) -> PyTree:
        """Likewise, each chain's sum of squared deviations from its own mean."""
        return _side_by_side([moments.squares for moments in jax.tree.leaves(self.moments)])

    def of(self, chains: slice | np.ndarray) -> "Window":
        """Without a trace."""
        moments = jax.tree.map(
            lambda m: Moments(m.steps, m.mean[chains], m.squares[chains], m.last[chains]),
            self.moments,
        )
        health = {name: counts[chains] for name, counts in self.health.items()}
        before = jax.tree.map(lambda x: x[chains], self.before)
        return Window(moments, self.moves[chains], health, self.dtype, before=before)

    def then(self, later: "Window") -> "Window":
        """This stretch followed by another, without a trace."""
        moments = jax.tree.map(Moments.then, self.moments, later.moments)
        health = {name: total + later.health[name] for name, total in self.health.items()}
        return Window(moments, self.moves + later.moves, health, self.dtype, before=self.before)


def _side_by_side(arrays: list[PyTree]) -> PyTree:
    return arrays[0].__array_namespace__().concatenate([x.reshape(len(x), -1) for x in arrays], 1)


def window_of(plan: Plan, steps: int, rows: Arrays, dtype: str) -> Window:
    moments = (plan.unpack(rows[name]) for name in _MOMENTS)
    return Window(
        jax.tree.map(lambda *parts: Moments(steps, *parts), *moments),
        rows["counts"][:, 0],
        dict(zip(plan.health, rows["counts"].T[1:], strict=True)),
        dtype,
        plan.unpack(rows["trace"]) if "trace" in rows else None,
    )


class Tally:
    """A window in the making, in `arrays` with the axes (block, device, ..., chain)."""

    def __init__(self, plan: Plan, shape: tuple[int, int, int], entries: int, dtype: str) -> None:
        def zeros(*middle: int, dtype: str = "float64") -> np.ndarray:
            return np.zeros((*shape[:2], *middle, shape[2]), dtype)

        self.arrays = {name: zeros(plan.size) for name in _MOMENTS}
        self.arrays["counts"] = zeros(1 + len(plan.health), dtype="int64")
        if entries:
            self.arrays["trace"] = zeros(entries, plan.size, dtype=dtype)

    def add(self, block: int, done: int, steps: int, thin: int, summary: Summary) -> None:
        """Takes in a chunk of `steps` that followed `done` others."""
        shift, total, squares, last = np.asarray(summary.sums).astype(np.float64).swapaxes(0, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            deviations = np.maximum(squares - total * total / steps, 0)
            moments = Moments(steps, shift + total / steps, deviations, last)
        if done:
            moments = Moments(done, *(self.arrays[name][block] for name in _MOMENTS)).then(moments)
        for name in _MOMENTS:
            self.arrays[name][block] = vars(moments)[name]
        self.arrays["counts"][block] += np.asarray(summary.counts)
        if "trace" in self.arrays:
            first, end = done // thin, (done + steps) // thin
            self.arrays["trace"][block, :, first:end] = np.asarray(summary.trace)[:, : end - first]

    def rows(self) -> Arrays:
        return {name: as_rows(array) for name, array in self.arrays.items()}
