"""Where chains start: at one point, at one point each, or at points drawn from a key."""

import numbers
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jbea.core.adapters.probing import as_pytree
from jbea.core.kernel import Transition
from jbea.core.pytree import Bound
from jbea.core.vectors import as_position, flat
from jbea.results import Function, InputError, PyTree, count

DEFAULT_CHAINS = 1024


class Starts(NamedTuple):
    """Exactly one of the first three fields is set."""

    point: PyTree
    points: PyTree
    draw: Function | None
    chains: int

    @property
    def dim(self) -> int:
        """1 if they are drawn."""
        if self.draw:
            return 1
        return int(flat(self.point).size if self.points is None else flat(self.points, 1).shape[1])

    def repeated(self, chains: int) -> "Starts":
        """For another number of chains, with listed points taken in turn."""
        points = jax.tree.map(lambda x: x[np.arange(chains) % self.chains], self.points)
        return self._replace(points=points, chains=chains)


def _own_start(kernel: PyTree, key: Array) -> PyTree:
    return kernel.draw_start(key)


def as_starts(
    start: PyTree, starts: PyTree, chains: int | None, kernel: Transition | None = None
) -> Starts:
    if start is None and starts is None and kernel and kernel.draw_start:
        starts = Bound(_own_start, kernel)
    if (start is None) == (starts is None):
        raise InputError("give either start (one point) or starts (one per chain, or a function)")
    if callable(start):
        raise InputError("start is one point; pass a function of a key as starts=")
    # No limit here: a count that is too large is refused for the memory that it would take.
    number = DEFAULT_CHAINS if chains is None else count("chains", chains, most=10**30)
    if start is not None:
        return Starts(as_position(start), None, None, number)
    if callable(starts):
        return Starts(None, None, as_pytree(starts), number)
    if isinstance(starts, list) and starts and not isinstance(starts[0], list | numbers.Number):
        try:
            starts = jax.tree.map(lambda *rows: np.stack(rows), *map(as_position, starts))
        except ValueError as error:
            raise InputError(f"starts must all have one shape: {error}".split("\n")[0]) from None
    points = as_position(starts, "starts")
    sizes = {leaf.shape[0] if leaf.ndim else 0 for leaf in jax.tree.leaves(points)}
    if len(sizes) > 1 or 0 in sizes:
        raise InputError("starts must have a first axis with one entry for each chain")
    (size,) = sizes
    if chains is not None and size != number:
        raise InputError(f"starts has {size} points, but chains is {number}")
    return Starts(None, points, None, size)
