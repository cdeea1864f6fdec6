"""An ensemble inside a traced computation, for functions that must work under `jax.jit`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.engine import chain
from jbea.engine.chains_last import chains_last
from jbea.engine.draws import U32, key_words, threefry
from jbea.engine.ensemble import Ensemble
from jbea.engine.plan import Plan
from jbea.engine.program import with_vmap
from jbea.engine.pytree import PyTree, is_key, pytree, static
from jbea.engine.starts import Starts
from jbea.results.errors import InputError


def traced_words(key: Any) -> Array:
    """`key_words`, for a key that may be traced."""
    if not isinstance(key, jax.core.Tracer):
        return jnp.asarray(key_words(key))
    if is_key(key) and key.shape == ():
        words = jax.random.key_data(key)
        return words if words.shape == (2,) else jax.random.bits(key, (2,), U32)
    if jnp.issubdtype(key.dtype, jnp.integer) and key.shape in ((), (2,)):
        return jnp.concatenate([jnp.zeros(2 - key.size, U32), key.ravel().astype(U32)])
    raise InputError(f"key must be an integer or one JAX key, got shape {key.shape}")


@pytree
class Traced:
    """The blocks of chains lie along a first axis, and run one after another."""

    observe: Any
    draw: Any
    positions: PyTree  # with the axes (block, ..., chain)
    plan: Plan = static()
    blocks: int = static()
    width: int = static()
    batching: str = static()

    def begin(self, kernel: Any, words: Array) -> tuple[PyTree, Array]:
        """The states and the keys of all chains."""
        index = jnp.arange(self.blocks * self.width, dtype=U32).reshape(self.blocks, self.width)
        keys = jnp.stack(threefry(words[0], words[1], U32(0), index), 1)
        start = functools.partial(with_vmap(self.plan.start), (kernel, self.draw))
        return lax.map(start, (self.positions, keys))[0], keys

    def advance(self, kernel: Any, chains: Any, first: Any, steps: Any) -> tuple[Any, Any]:
        """The chains after `steps` more, and their `mean`, `last` and health counts by chain."""
        batch = chains_last if self.batching == "chains_last" else with_vmap
        schedule = chain.Schedule(*(jnp.int32(n) for n in (first, steps, 1, 1)))
        run = batch(functools.partial(chain.chunk, 0))
        states, summary = lax.map(lambda own: run((kernel, self.observe, schedule), own), chains)
        sums, counts = (jnp.moveaxis(x, -1, 1).reshape(-1, *x.shape[1:-1]) for x in summary[:2])
        seen = {"columns": sums[:, 0] + sums[:, 1] / steps, "moves": counts[:, 0]}
        seen |= {"mean": self.plan.unpack(seen["columns"]), "last": self.plan.unpack(sums[:, 3])}
        return (states, chains[1]), seen | dict(zip(self.plan.health, counts.T[1:], strict=True))


def traced(kernel: Any, starts: Starts, observe: Any, dtype: str) -> Traced:
    """Takes one step on the host first, which checks the start and the chains-last path."""
    ensemble = Ensemble(kernel, starts, key=0, dtype=dtype, observe=observe)
    ensemble.advance(1)
    width, blocks = ensemble.width, -(-starts.chains // ensemble.width)
    if starts.points is None:
        rows = jax.tree.map(lambda x: x[None].repeat(blocks * width, 0), starts.point)
    else:
        rows = starts.repeated(blocks * width).points
    positions = jax.tree.map(
        lambda x: np.moveaxis(x.reshape(blocks, width, *x.shape[1:]), 1, -1), rows
    )
    return Traced(observe, starts.draw, positions, ensemble.plan, blocks, width, ensemble.batching)
