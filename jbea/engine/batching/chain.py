"""What one chain does: take a chunk of steps while it keeps its own statistics."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbea.core.draws import wrap
from jbea.core.pytree import like, select
from jbea.engine.batching.ahead import SplitStep
from jbea.engine.batching.plan import Plan
from jbea.results import PyTree

_UNROLL = 8  # steps, past which few launches are saved
_UNROLLED = 5000  # operations, that take the compiler some seconds

Leaves = list[Array]


class Schedule(NamedTuple):
    """The part of a run that one chunk covers. All are traced, so no value compiles again."""

    first: Array  # the number of steps taken before this chunk
    steps: Array
    thin: Array
    due: Array  # the steps until the trace takes its next entry


class Summary(NamedTuple):
    """A chunk of one chain, packed so that few arrays go to the host."""

    sums: Array  # rows: shift, sum of (x - shift), sum of its squares, last value
    counts: Array  # steps that moved the position, then the health counts by sorted name
    trace: Array


def _flat(leaves: Leaves) -> Array:
    return jnp.concatenate([jnp.zeros(0), *(leaf.ravel() for leaf in leaves)])


def _unrolled(plan: Plan) -> int:
    """Returns the steps in one turn of an accelerator's loop, which are a power of two."""
    return 1 << int(math.log2(min(max(_UNROLLED // plan.cost.operations, 1), _UNROLL)))


def chunk(
    plan: Plan, rows: int, shared: PyTree, own: PyTree, fixed: int = 0
) -> tuple[Leaves, Summary]:
    """Returns one chain's state after a chunk of steps, and the summary of those steps.

    Its draws depend only on its key and on the number of the step.

    Args:
        rows: The room in the trace; 0 for no trace.
        shared: The leaves of the kernel and of what observes it, and the `Schedule`.
        own: The leaves of the chain's state, and the words of its key.
        fixed: If not 0, the number of steps, which the compiler then knows.
    """
    (kernel, observe, schedule), (state, words) = shared, own
    key = wrap(words)

    def look(state: Leaves) -> Leaves:
        return jax.tree.leaves(plan.look(kernel, observe, state))

    # Sums of deviations from the first value do not cancel, even in float32.
    shifts = [jnp.where(jnp.isfinite(x), x, 0) for x in look(state)]

    def key_of(index: Array) -> Array:
        return jax.random.fold_in(key, schedule.first + index)

    def advance(index: Array, carry: PyTree) -> PyTree:
        return record(index, carry, *plan.step(kernel, carry[0], key_of(index)))

    def several(size: int, carry: PyTree, first: Array) -> tuple[PyTree, None]:
        step, indices = SplitStep(plan.step, len(kernel)), first + lax.iota(jnp.int32, size)
        draws = jax.vmap(lambda index: step.draws(kernel, key_of(index)))(indices)
        for n in range(size):
            carry = record(first + n, carry, *step.rest(kernel, carry[0], [x[n] for x in draws]))
        return carry, None

    def record(index: Array, carry: PyTree, new: PyTree, health: PyTree) -> PyTree:
        old, totals, squares, counts, trace = carry
        new = like(jax.tree.leaves(new), old)
        spoiled, moved, ended = plan.change(kernel, new, old)
        health["nan"] = jnp.maximum(jnp.int32(health["nan"]), spoiled.astype(jnp.int32))
        health["undone"] = spoiled
        new = select(spoiled if ended is None else spoiled | ended, old, new)

        seen = look(new)
        gaps = [x - shift for x, shift in zip(seen, shifts, strict=True)]
        totals = [total + gap for total, gap in zip(totals, gaps, strict=True)]
        squares = [total + gap * gap for total, gap in zip(squares, gaps, strict=True)]
        events = [moved, *(health[name] for name in plan.health)]
        events = events if ended is None else [jnp.where(ended, 0, event) for event in events]
        counts = [n + jnp.int32(event) for n, event in zip(counts, events, strict=True)]
        if rows:  # each step overwrites the entry that is due next
            row = (index + schedule.thin - schedule.due) // schedule.thin
            trace = lax.dynamic_update_index_in_dim(trace, _flat(seen), row, 0)
        return new, totals, squares, counts, trace

    zeros = [jnp.zeros_like(shift) for shift in shifts]
    none = [jnp.int32(0)] * (len(plan.health) + 1)
    empty = jnp.zeros((rows, _flat(shifts).size))
    carry = state, zeros, zeros, none, empty
    if fixed:
        size = math.gcd(fixed, _unrolled(plan))
        carry, _ = lax.scan(
            partial(several, size), carry, size * lax.iota(jnp.int32, fixed // size)
        )
    else:
        carry = lax.fori_loop(jnp.int32(0), schedule.steps, advance, carry)
    state, totals, squares, counts, trace = carry
    sums = jnp.stack([_flat(leaves) for leaves in (shifts, totals, squares, look(state))])
    return state, Summary(sums, jnp.stack(counts), trace)
