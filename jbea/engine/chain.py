"""What one chain does: start, then take a chunk of steps while it keeps its own statistics."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbea.engine.audit import audit
from jbea.engine.draws import wrap
from jbea.engine.functions import blame
from jbea.engine.kernel import FunctionKernel, field_of, position_of
from jbea.engine.machine import UNROLL
from jbea.engine.pytree import PyTree, is_float, is_key, is_ours, name_of, select
from jbea.results.errors import InputError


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


def begin(kernel: Any, position: PyTree, key: Array) -> Any:
    with blame(f"the init of `{name_of(kernel)}`"):
        return jax.tree.map(jnp.asarray, kernel.init(position, key))


def step(kernel: Any, state: Any, key: Array) -> Any:
    """One step, which must keep the state's structure and shapes."""
    label = f"the step of `{name_of(kernel)}`"
    with blame(label):
        new = jax.tree.map(jnp.asarray, kernel.step(state, key))
    before, after = (jax.tree.map(jnp.shape, tree) for tree in (state, new))
    if jax.tree.flatten(before) != jax.tree.flatten(after):
        raise InputError(f"{label} must keep the state's shape {before}, but returned {after}")
    if isinstance(kernel, FunctionKernel) or not is_ours(kernel):
        audit(label, "step", kernel, state, key)
    return new


def observed(kernel: Any, observe: Any, state: Any) -> PyTree:
    if observe is None:
        observe = getattr(kernel, "observe", lambda state: {"position": position_of(state)})
    with blame(f"observe (`{name_of(observe)}`)"):
        return jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(float), observe(state))


def health_of(state: Any) -> dict[str, Any]:
    """The last step's counts. A step that the engine undoes counts in `undone` and in `nan`."""
    health = field_of(state, "health", {})
    return {"nan": 0, "undone": 0} | (
        health._asdict() if hasattr(health, "_asdict") else dict(health)
    )


def like(tree: PyTree, model: PyTree) -> PyTree:
    """`tree` with the dtypes of `model`."""
    return jax.tree.map(
        lambda x, m: x if is_key(x) else jnp.asarray(x).astype(m.dtype), tree, model
    )


def _anywhere(test: Any, new: PyTree, old: PyTree) -> Array:
    pairs = zip(jax.tree.leaves(new), jax.tree.leaves(old), strict=True)
    flags = [jnp.any(test(a, b)) for a, b in pairs if not is_key(a)]
    return functools.reduce(jnp.logical_or, flags, jnp.zeros((), bool))


def _spoiled(new: Any, old: Any) -> Array:
    """Whether a step made the position infinite, or put NaN anywhere in the state."""
    position = {id(leaf) for leaf in jax.tree.leaves(position_of(new))}

    def test(a: Array, b: Array) -> Any:
        if not is_float(a):
            return False
        return ~jnp.isfinite(a) if id(a) in position else jnp.isnan(a) & ~jnp.isnan(b)

    return _anywhere(test, new, old)


def _flat(leaves: list[Array]) -> Array:
    return jnp.concatenate([jnp.zeros(0), *(leaf.ravel() for leaf in leaves)])


def chunk(rows: int, shared: Any, own: Any, fixed: int = 0) -> tuple[Any, Summary]:
    """Advances one chain. Its draws depend only on its key and on the number of the step.

    Args:
        rows: The room in the trace; 0 for no trace.
        shared: The kernel, what to observe, and the `Schedule`.
        own: The chain's state, and the words of its key.
        fixed: If not 0, the number of steps, which the compiler then knows.
    """
    (kernel, observe, schedule), (state, words) = shared, own
    key = wrap(words)

    def look(state: Any) -> list[Array]:
        return jax.tree.leaves(observed(kernel, observe, state))

    # Sums of deviations from the first value do not cancel, even in float32.
    shifts = [jnp.where(jnp.isfinite(x), x, 0) for x in look(state)]
    names = sorted(health_of(state))

    def advance(index: Array, carry: Any) -> Any:
        old, totals, squares, counts, trace = carry
        new = like(step(kernel, old, jax.random.fold_in(key, schedule.first + index)), old)
        health = health_of(new)
        spoiled = _spoiled(new, old)
        health["nan"] = jnp.maximum(jnp.int32(health["nan"]), spoiled.astype(jnp.int32))
        health["undone"] = spoiled
        moved = _anywhere(jnp.not_equal, position_of(new), position_of(old)) & ~spoiled
        new = select(spoiled, old, new)

        seen = look(new)
        gaps = [x - shift for x, shift in zip(seen, shifts, strict=True)]
        totals = [total + gap for total, gap in zip(totals, gaps, strict=True)]
        squares = [total + gap * gap for total, gap in zip(squares, gaps, strict=True)]
        events = [moved, *(health[name] for name in names)]
        counts = [n + jnp.int32(event) for n, event in zip(counts, events, strict=True)]
        if rows:  # each step overwrites the entry that is due next
            row = (index + schedule.thin - schedule.due) // schedule.thin
            trace = lax.dynamic_update_index_in_dim(trace, _flat(seen), row, 0)
        return new, totals, squares, counts, trace

    zeros = [jnp.zeros_like(shift) for shift in shifts]
    none = [jnp.int32(0)] * (len(names) + 1)
    empty = jnp.zeros((rows, _flat(shifts).size))
    carry = state, zeros, zeros, none, empty
    if fixed:
        indices = lax.iota(jnp.int32, fixed)
        carry, _ = lax.scan(lambda c, i: (advance(i, c), None), carry, indices, unroll=UNROLL)
    else:
        carry = lax.fori_loop(jnp.int32(0), schedule.steps, advance, carry)
    state, totals, squares, counts, trace = carry
    sums = jnp.stack([_flat(leaves) for leaves in (shifts, totals, squares, look(state))])
    return state, Summary(sums, jnp.stack(counts), trace)
