"""A kernel whose constants differ from chain to chain."""

from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array

from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import Route
from jbea.core.constants import Parametrized
from jbea.core.kernel import Info, Transition
from jbea.core.pytree import pytree, static
from jbea.core.tracing import inputs_of
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.results import Function, PyTree

K = TypeVar("K", bound=Parametrized)


class VariedState(NamedTuple):
    inner: PyTree
    values: tuple[PyTree, ...]


@pytree
class Varied(Transition[VariedState]):
    """Each chain carries its own constants, so that all values share one compilation."""

    kernel: Transition
    watch: Function | None  # `kernel, state -> pytree`, in place of the kernel's own `observe`
    draw: Function | None
    paths: tuple[Route, ...] = static()

    @property
    def name(self) -> str:
        return name_of(self.kernel)

    @property
    def batched(self) -> bool:
        return self.kernel.batched

    def init(self, position: tuple[PyTree, tuple[Array, ...]], key: Array) -> VariedState:
        (start, values), (drawing, key) = position, jax.random.split(key)
        start = start if self.draw is None else self.draw(drawing)
        return VariedState(self.kernel.with_constants(self.paths, values).init(start, key), values)

    def step(self, state: VariedState, key: Array) -> VariedState:
        return state._replace(inner=self._at(state).step(state.inner, key))

    def position(self, state: VariedState) -> PyTree:
        return self.kernel.position(state.inner)

    def info(self, state: VariedState) -> Info:
        return self.kernel.info(state.inner)

    def observe(self, state: VariedState) -> PyTree:
        kernel = self._at(state)
        return self.watch(kernel, state.inner) if self.watch else kernel.observe(state.inner)

    def refusals(self, state: VariedState) -> dict[str, Array]:
        return self._at(state).refusals(state.inner)

    def _at(self, state: VariedState) -> Transition:
        return self.kernel.with_constants(self.paths, state.values)


class Scatter(NamedTuple):
    """At point k, constant i of the j-th chain is further moved by `factors[k] * offsets[i][j]`."""

    offsets: tuple[np.ndarray, ...]
    factors: np.ndarray


class Grid(NamedTuple):
    """Points in the space of some constants: `columns[i][k]` is constant i at point k."""

    paths: tuple[Route, ...] = ()
    columns: tuple[np.ndarray, ...] = ()
    scatter: Scatter | None = None

    @property
    def size(self) -> int:
        return len(self.columns[0]) if self.columns else 1

    @property
    def scattered(self) -> np.ndarray:
        """At which points each chain has constants of its own."""
        return self.scatter.factors != 0 if self.scatter else np.zeros(self.size, bool)

    def take(self, points: list[int]) -> "Grid":
        scatter = self.scatter and self.scatter._replace(factors=self.scatter.factors[points])
        return Grid(self.paths, tuple(column[points] for column in self.columns), scatter)

    def of_chains(self, chains: int, first: int = 0) -> tuple[np.ndarray, ...]:
        """The constants of the chains at each point, in turn, from the `first` of so many."""
        values = tuple(column.repeat(chains - first, 0) for column in self.columns)
        for point in np.flatnonzero(self.scattered).tolist():
            assert self.scatter is not None
            rows = slice(point * (chains - first), (point + 1) * (chains - first))
            for own, offsets in zip(values, self.scatter.offsets, strict=True):
                own[rows] += (
                    self.scatter.factors[point] * offsets[np.arange(first, chains) % len(offsets)]
                )
        return values

    def kernel_at(self, kernel: K, point: int) -> K:
        values = [c[point] if c.ndim > 1 else float(c[point]) for c in self.columns]
        return kernel.with_constants(self.paths, values)

    def ensemble(
        self,
        kernel: Transition,
        starts: Starts,
        watch: Function | None,
        first: int = 0,
        **options: PyTree,
    ) -> Ensemble:
        """`starts.chains` chains at each point, in turn. The k-th of all share their draws.

        The chains before the `first` are left out, since an earlier ensemble has run them.
        """
        varied, spread = self.varied(kernel, starts, watch, first)
        streams = np.tile(np.arange(first, starts.chains), self.size)
        return Ensemble(varied, spread, streams=streams, **options)

    def varied(
        self, kernel: Transition, starts: Starts, watch: Function | None, first: int = 0
    ) -> tuple[Varied, Starts]:
        """The kernel and the starts of that ensemble."""
        total = self.size * (starts.chains - first)
        if starts.points is None:
            at = jax.tree.map(lambda x: np.broadcast_to(x, (total, *np.shape(x))), starts.point)
        else:
            at = jax.tree.map(lambda x: np.concatenate([x[first:]] * self.size), starts.points)
        spread = Starts(None, (at, self.of_chains(starts.chains, first)), None, total)
        return Varied(kernel, watch, starts.draw, self.paths), spread


def begins_with_constants(ensemble: Ensemble) -> bool:
    """Whether the first states of a `Varied` kernel depend on the constants that vary."""
    inner, values = map(jax.tree.leaves, ensemble.plan.state)
    read = inputs_of(ensemble.plan.start.program, [True] * len(inner))
    return bool(read[-1 - len(values) : -1].any())  # the last input is the key
