"""Strategies whose only chance is a table of standard normals, and mirrored pairs of rows."""

from abc import abstractmethod

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.draws import normal
from jbea.core.pytree import Scalar, pytree
from jbea.core.strategy import Evolution
from jbea.es.selection import ranks
from jbea.results import PyTree


class Sampling(Evolution):
    """A strategy whose only chance is a table of standard normals.

    Each row holds `extra` numbers, and then a direction.
    """

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @property
    def extra(self) -> int:
        return 0

    @abstractmethod
    def offspring(self, state: PyTree, draws: Array) -> tuple[Array, PyTree]:
        """Returns what `ask` returns, given the table of draws."""

    def shape(self, state: PyTree) -> tuple[int, int]:
        return self.rows, self.extra + len(state.mean)

    def ask(self, state: PyTree, key: Array) -> tuple[Array, PyTree]:
        return self.offspring(state, normal(key, self.shape(state), state.mean.dtype))


@pytree
class Float32Draws(Evolution):
    """A strategy whose table is drawn in float32, which takes a third of the time of float64."""

    strategy: Sampling

    @property
    def dim(self) -> int | None:  # type: ignore[override]
        return self.strategy.dim

    def given(self) -> Sampling:
        return self.strategy

    @property
    def elitist(self) -> bool:
        return self.strategy.elitist

    def may_remember(self) -> bool:
        return self.strategy.may_remember()

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> PyTree:
        return self.strategy.init(mean, sigma)

    def table(self, state: PyTree, key: Array) -> Array:
        return jnp.asarray(normal(key, self.strategy.shape(state), np.float32), state.mean.dtype)

    def ask(self, state: PyTree, key: Array) -> tuple[Array, PyTree]:
        return self.strategy.offspring(state, self.table(state, key))

    def tell(self, state: PyTree, values: Array) -> PyTree:
        return self.strategy.tell(state, values)


def with_float32_draws(strategy: Evolution) -> Evolution:
    """Returns the strategy with the cheaper table of draws, if it has a table."""
    return Float32Draws(strategy) if isinstance(strategy, Sampling) else strategy


def in_pairs(rows: Array, size: int, sign: int = -1) -> Array:
    """Returns each row followed by `sign` times itself. If `size` is odd, the last is alone."""
    return jnp.stack([rows, sign * rows], 1).reshape(-1, *rows.shape[1:])[:size]


def pairwise_selection(values: Array) -> Array:
    """Returns values by which the better of each pair ranks before the worse of any."""
    place, size = ranks(values), len(values)
    pairs = jnp.pad(place, (0, size % 2), constant_values=size).reshape(-1, 2)
    worse = place > pairs[:, ::-1].ravel()[:size]
    return (place + size * worse).astype(values.dtype)
