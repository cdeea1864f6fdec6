"""How chains lie in blocks. A block spans the local devices, with axes (device, ..., chain)."""

import math
import threading
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jbea.core.precision import working_in
from jbea.core.pytree import is_key
from jbea.engine.backend import threads
from jbea.results import Arrays, PyTree

T = TypeVar("T")


def gathered(arrays: Arrays) -> Arrays:
    """Each array followed, along its first axis, by those of the other processes, in their order.

    They travel as bytes, so that float64 stays exact on a device that lacks it.
    """
    if jax.process_count() == 1 or not arrays:
        return arrays
    from jax.experimental.multihost_utils import process_allgather

    own = [np.frombuffer(x.tobytes(), np.uint8) for x in arrays.values()]
    everyone = process_allgather(np.concatenate([*own, np.zeros(1, np.uint8)]))
    parts = np.split(everyone, np.cumsum([len(x) for x in own]), axis=1)
    return {
        name: part.copy().ravel().view(x.dtype).reshape(len(everyone) * len(x), *x.shape[1:])
        for (name, x), part in zip(arrays.items(), parts, strict=False)
    }


def numbered(tree: PyTree) -> Arrays:
    """The leaves in NumPy arrays, a key as its words."""
    leaves = (jax.random.key_data(x) if is_key(x) else x for x in jax.tree.leaves(tree))
    return {str(number): np.asarray(leaf) for number, leaf in enumerate(leaves)}


def unnumbered(arrays: Arrays, like: PyTree) -> PyTree:
    """The inverse of `numbered`."""
    leaves, structure = jax.tree.flatten(like)
    found = [
        jax.random.wrap_key_data(jnp.asarray(x), impl=jax.random.key_impl(model))
        if is_key(model)
        else x
        for x, model in zip(arrays.values(), leaves, strict=True)
    ]
    return jax.tree.unflatten(structure, found)


def _chain_axes(tree: PyTree) -> list[int]:
    return [-2 if is_key(leaf) else -1 for leaf in jax.tree.leaves(tree)]


class Blocks:
    """The last chain fills whatever room is left, so that all processes hold as many blocks.

    Attributes:
        count: Of this process.
        rows: The chain in each of its places, by block.
    """

    def __init__(
        self, chains: int, width: int, sharding: jax.sharding.Sharding, dtype: str, *, local: bool
    ) -> None:
        self.chains, self.width, self._sharding, self._dtype = chains, width, sharding, dtype
        self._local, self._devices = local, sharding.num_devices
        process, processes = (0, 1) if local else (jax.process_index(), jax.process_count())
        span = width * self._devices
        self.count = math.ceil(chains / (span * processes))
        places = np.arange(self.count * span) + process * self.count * span
        self.rows = np.minimum(places, chains - 1).reshape(self.count, span)

    def put(self, arrays: Arrays, like: PyTree) -> PyTree:
        """One block on the devices, from its rows."""
        laid = {
            name: np.moveaxis(x.reshape(self._devices, self.width, *x.shape[1:]), 1, axis).copy()
            for (name, x), axis in zip(arrays.items(), _chain_axes(like), strict=True)
        }
        return jax.device_put(unnumbered(laid, like), self._sharding)

    def split(self, tree: PyTree) -> list[PyTree]:
        """The blocks of arrays that have the chain axis first."""
        arrays = numbered(tree)
        return [self.put({n: x[rows] for n, x in arrays.items()}, tree) for rows in self.rows]

    def own(self, blocks: list[PyTree]) -> Arrays:
        """The rows of these blocks, in turn."""
        parts = [numbered(block) for block in blocks]
        return {
            name: as_rows(np.stack([part[name] for part in parts]), axis)
            for name, axis in zip(parts[0], _chain_axes(blocks[0]), strict=True)
        }

    def whole(self, own: Arrays) -> Arrays:
        """The rows of all chains, from those of this process."""
        return {n: x[: self.chains] for n, x in (own if self._local else gathered(own)).items()}

    def places(self, chains: np.ndarray) -> np.ndarray:
        """Where these chains lie among the rows of this process; for another's, any row."""
        return np.asarray(chains % self.rows.size)

    def picked(self, own: Arrays, chains: np.ndarray) -> Arrays:
        """The rows of these chains, from what each process has at their `places`."""
        rows = chains // self.rows.size * len(chains) + np.arange(len(chains))
        return {n: x[rows] for n, x in (own if self._local else gathered(own)).items()}

    def each(self, work: Callable[[int, threading.Event], T], workers: int) -> list[T]:
        """`work(block, stop)` on so many threads. Ctrl-C or an error sets `stop`."""
        stop, pending, done = threading.Event(), iter(range(self.count)), {}

        def serve() -> None:
            with working_in(self._dtype):
                for index in pending:
                    if not stop.is_set():
                        done[index] = work(index, stop)

        helpers = [threads().submit(serve) for _ in range(min(self.count, workers) - 1)]
        try:
            serve()
            for helper in helpers:
                helper.result()
        finally:
            stop.set()
        return [done[index] for index in range(self.count)]


def as_rows(stacked: np.ndarray, axis: int = -1) -> np.ndarray:
    """From the axes (block, device, ...), with the chains of a device along `axis`."""
    moved = np.moveaxis(stacked, axis, 2)
    return moved.reshape(math.prod(moved.shape[:3]), *moved.shape[3:])
