"""An ensemble inside a traced computation, for functions that must work under `jax.jit`."""

import dataclasses
from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jbea.core.draws import Key, key_words
from jbea.core.generators import U32, threefry
from jbea.core.kernel import Transition
from jbea.core.pytree import is_key, pytree, static
from jbea.engine.batching import chain
from jbea.engine.batching.callbacks import with_wide_callbacks
from jbea.engine.batching.chain import Leaves
from jbea.engine.batching.chains_last import chains_last
from jbea.engine.batching.lapack import in_small_batches
from jbea.engine.batching.plan import Plan
from jbea.engine.batching.program import with_vmap
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.results import Function, InputError, PyTree

Rows = dict[str, PyTree]


def traced_words(key: Key) -> Array:
    """`key_words`, for a key that may be traced."""
    if not isinstance(key, jax.core.Tracer):
        return jnp.asarray(key_words(key))
    if is_key(key) and key.shape == ():
        words: Array = jax.random.key_data(key)
        return words if words.shape == (2,) else jax.random.bits(key, (2,), U32)
    if jnp.issubdtype(key.dtype, jnp.integer) and key.shape in ((), (2,)):
        return jnp.concatenate([jnp.zeros(2 - key.size, U32), key.ravel().astype(U32)])
    raise InputError(f"key must be an integer or one JAX key, got shape {key.shape}")


@pytree
class Traced:
    """The blocks of chains lie along a first axis, and each device runs its own in turn.

    It holds no code but its plan's traces, so `jax.jit` may be keyed on it.
    """

    kernel: Leaves
    observe: Leaves
    draw: Leaves
    positions: Leaves  # with the axes (block, ..., chain)
    slots: tuple[int | None, ...] = static()  # which constant each leaf of the kernel is, if any
    plan: Plan = static()
    blocks: int = static()
    width: int = static()
    batching: str = static()
    devices: tuple[jax.Device, ...] = static()

    def _each_block(self, function: Function, shared: PyTree, blocks: PyTree) -> PyTree:
        function = with_wide_callbacks(function, self.plan.traces)
        block = in_small_batches(function, self.plan.traces, self.devices[0])

        def in_turn(shared: PyTree, blocks: PyTree) -> PyTree:
            return lax.map(partial(block, shared), blocks)

        if (count := len(self.devices)) == 1:
            return in_turn(shared, blocks)
        mesh, split = jax.sharding.Mesh(np.array(self.devices), ("chains",)), jax.P("chains")
        specs: dict[str, PyTree] = {"in_specs": (jax.P(), split), "out_specs": split}
        rows = np.arange(-(-self.blocks // count) * count) % self.blocks
        sharded = jax.shard_map(in_turn, mesh=mesh, check_vma=False, **specs)
        found = sharded(shared, jax.tree.map(lambda x: x[rows], blocks))
        return jax.tree.map(lambda x: x[: self.blocks], found)

    def at(self, values: Sequence[Array]) -> "Traced":
        """With other values of the constants."""
        pairs = zip(self.kernel, self.slots, strict=True)
        return dataclasses.replace(self, kernel=[x if i is None else values[i] for x, i in pairs])

    def with_own(self, values: Sequence[Array]) -> "Traced":
        """Of a `Varied` kernel: with these constants, which have a row for each chain."""
        laid = [
            jnp.moveaxis(x.reshape(self.blocks, self.width, *x.shape[1:]), 1, -1) for x in values
        ]
        return dataclasses.replace(self, positions=[*self.positions[: -len(laid)], *laid])

    @property
    def chains(self) -> int:
        return self.blocks * self.width

    def begin(self, words: Array) -> tuple[Leaves, Array]:
        """The states and the keys of all chains."""
        index = jnp.arange(self.blocks * self.width, dtype=U32).reshape(self.blocks, self.width)
        keys = jnp.stack(threefry(words[0], words[1], U32(0), index), 1)
        start = with_vmap(lambda *given: jax.tree.leaves(self.plan.start(*given)[0]))
        return self._each_block(start, (self.kernel, self.draw), (self.positions, keys)), keys

    def hidden(self, chains: PyTree) -> Array:
        """The sizes of the entries in `Plan.hidden`, with a row for each chain."""
        rows = self.blocks * self.width
        leaves = (jnp.moveaxis(chains[0][n], -1, 1).reshape(rows, -1) for n in self.plan.hidden)
        return jnp.abs(jnp.concatenate([jnp.zeros((rows, 0)), *leaves], 1))

    def advance(self, chains: PyTree, first: ArrayLike, steps: ArrayLike) -> tuple[PyTree, Rows]:
        """The chains after so many more steps, and the rows that `window_of` takes."""
        batch = chains_last if self.batching == "chains_last" else with_vmap
        shared = self.kernel, self.observe, chain.Schedule(*map(jnp.int32, (first, steps, 1, 1)))
        states, summary = self._each_block(
            batch(partial(chain.chunk, self.plan, 0)), shared, chains
        )
        sums, counts = (jnp.moveaxis(x, -1, 1).reshape(-1, *x.shape[1:-1]) for x in summary[:2])
        shift, total, squares, last = jnp.moveaxis(sums, 1, 0)
        rows = {"mean": shift + total / steps, "last": last, "counts": counts}
        return (states, chains[1]), rows | {"squares": jnp.maximum(squares - total**2 / steps, 0)}


def traced(
    kernel: Transition, starts: Starts, observe: Function | None, dtype: str, constants: PyTree
) -> Traced:
    """Takes one step on the host first, which checks the start and the chains-last path.

    `constants` are the very objects among the kernel's leaves that `Traced.at` will replace.
    """
    ensemble = Ensemble(kernel, starts, key=0, dtype=dtype, observe=observe)
    ensemble.advance(1)
    width, blocks = ensemble.width, -(-starts.chains // ensemble.width)
    if starts.points is None:
        rows = jax.tree.map(lambda x: x[None].repeat(blocks * width, 0), starts.point)
    else:
        rows = starts.repeated(blocks * width).points
    laid = [
        np.moveaxis(x.reshape(blocks, width, *x.shape[1:]), 1, -1) for x in jax.tree.leaves(rows)
    ]
    own, watch, draw = map(jax.tree.leaves, (kernel, observe, starts.draw))
    places = {id(value): place for place, value in enumerate(constants)}
    slots = tuple(places.get(id(leaf)) for leaf in own)
    how = ensemble.batching, ensemble.backend.devices
    return Traced(own, watch, draw, laid, slots, ensemble.plan, blocks, width, *how)
