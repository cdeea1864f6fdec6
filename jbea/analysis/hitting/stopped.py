"""A kernel's chain, stopped when a condition first holds."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.mean import of_position
from jbea.analysis.wrapping import Wrapping
from jbea.core.adapters.functions import guarded
from jbea.core.adapters.naming import name_of
from jbea.core.draws import wrap
from jbea.core.generators import U32
from jbea.core.kernel import Transition
from jbea.core.pytree import is_float, is_key, pytree, select
from jbea.engine.batching.plan import checked_step, derived_leaves
from jbea.results import AnyArray, Function, InputError, PyTree

_NEAR_UNDERFLOW = 2.0**40  # times the least float: a step from below this to 0 is taken for one


class Timed(NamedTuple):
    inner: PyTree
    words: Array  # of the run's key, so that its draws move with it to another block
    steps: Array  # so far, and once the run has hit, its hitting time
    hit: Array
    broken: Array  # whether a step left the range of its numbers, which ends the run too


@pytree
class Until(Wrapping[Timed]):
    """A run that has ended keeps its state."""

    until: Function

    def init(self, position: PyTree, key: Array) -> Timed:
        key, own = jax.random.split(key)
        inner = jax.tree.map(jnp.asarray, self.kernel.init(position, key))
        words = jax.random.bits(own, (2,), U32)
        return Timed(inner, words, jnp.int32(0), self._holds(inner), jnp.zeros((), bool))

    def step(self, state: Timed, key: Array) -> Timed:
        key = jax.random.fold_in(wrap(state.words), state.steps)
        inner, _ = checked_step(self.kernel, state.inner, key)
        going = ~(state.hit | state.broken)
        hits, restored = self._holds(inner), jax.tree.map(_before_underflow, inner, state.inner)
        broken = going & (
            _spoiled(self.kernel, inner, state.inner) | (hits & ~self._holds(restored))
        )
        moves = going & ~broken
        return Timed(
            select(moves, inner, state.inner),
            state.words,
            state.steps + going,
            state.hit | (moves & hits),
            state.broken | broken,
        )

    def _holds(self, state: PyTree) -> Array:
        label = f"until (`{name_of(self.until)}`)"
        found = guarded(label, of_position, self.until, self.kernel, state)
        if not isinstance(found, bool | AnyArray):
            raise InputError(f"{label} must return true or false, got {type(found).__name__}")
        if (found := jnp.asarray(found)).size != 1:
            raise InputError(
                f"{label} must return one truth value, got shape {found.shape}: use jnp.all or "
                "jnp.any"
            )
        if found.dtype != bool:
            raise InputError(
                f"{label} must return true or false, got a number: compare it with a target"
            )
        return found.reshape(())

    def position(self, state: Timed) -> PyTree:
        return self.kernel.position(state.inner)

    def observe(self, state: Timed) -> Array:
        return state.hit | state.broken

    def refusals(self, state: Timed) -> dict[str, Array]:
        return self.kernel.refusals(state.inner)


def _spoiled(kernel: Transition, new: PyTree, old: PyTree) -> Array:
    """Whether an integer has wrapped round, or the engine would undo this step for ever."""
    position = {id(leaf) for leaf in jax.tree.leaves(kernel.position(new))}
    derived, found = derived_leaves(new), jnp.zeros((), bool)
    for after, before in zip(jax.tree.leaves(new), jax.tree.leaves(old), strict=True):
        if is_float(after) and id(after) not in derived:
            became_nan = jnp.isnan(after) & ~jnp.isnan(before)
            found |= jnp.any(~jnp.isfinite(after) if id(after) in position else became_nan)
        elif not is_key(after) and jnp.issubdtype(after.dtype, jnp.signedinteger):
            found |= jnp.any(_wrapped(after, before))
    return found


def _wrapped(after: Array, before: Array) -> Array:
    """Whether an integer has passed 0 by more than half its range, but not from a placeholder."""
    most = float(jnp.iinfo(after.dtype).max)
    new, old = after.astype(np.float32), before.astype(np.float32)
    placeholder = (jnp.abs(old) >= most) & (jnp.abs(new) < most / 2)
    return (jnp.abs(new - old) > most) & ~placeholder


def _before_underflow(after: Array, before: Array) -> Array:
    if not is_float(after):
        return after
    least = _NEAR_UNDERFLOW * float(jnp.finfo(after.dtype).tiny)
    return jnp.where((after == 0) & (jnp.abs(before) < least), before.astype(after.dtype), after)
