"""Where chains start: at one point, at one point each, or at points drawn from a key."""

import numbers
from typing import Any, NamedTuple

import jax
import numpy as np

from jbea.engine.pytree import PyTree, as_pytree
from jbea.results.errors import InputError, count

DEFAULT_CHAINS = 1024


class Starts(NamedTuple):
    """Exactly one of the first three fields is set."""

    point: PyTree
    points: PyTree
    draw: Any
    chains: int

    def repeated(self, chains: int) -> "Starts":
        """For another number of chains, with listed points taken in turn."""
        points = jax.tree.map(lambda x: x[np.arange(chains) % self.chains], self.points)
        return self._replace(points=points, chains=chains)


def as_position(value: Any, name: str = "start") -> PyTree:
    """A pytree of finite NumPy arrays. A list or a tuple of plain numbers is one array."""

    def is_listing(node: Any) -> bool:
        if type(node) not in (list, tuple):
            return False
        return all(isinstance(entry, numbers.Number) or is_listing(entry) for entry in node)

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, jax.core.Tracer):
            return leaf
        try:
            array = np.asarray(leaf)
        except (TypeError, ValueError):
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            raise InputError(f"{name} must hold real numbers, got {leaf!r:.60}")
        if not np.isfinite(array).all():
            raise InputError(f"{name} must be finite, but it holds NaN or infinity")
        return array

    position = jax.tree.map(convert, value, is_leaf=is_listing)
    if not sum(leaf.size for leaf in jax.tree.leaves(position)):
        raise InputError(f"{name} is empty")
    return position


def _own_start(kernel: Any, key: jax.Array) -> PyTree:
    return kernel.draw_start(key)


def as_starts(start: Any, starts: Any, chains: Any, kernel: Any = None) -> Starts:
    if start is None and starts is None and getattr(kernel, "draw_start", None):
        starts = jax.tree_util.Partial(_own_start, as_pytree(kernel))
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
