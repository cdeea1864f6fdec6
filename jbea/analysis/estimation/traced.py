"""The controller's burn-in and measurement as one loop that JAX can trace, for `jax.jit`."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbea.analysis.estimation.settling import CALM, ROUNDING, correlated, shifted
from jbea.engine.traced import Seen, Traced
from jbea.results import PyTree

_FIRST = 32  # steps in the first stretch
_DRIFTING = 4.5  # standard errors between the last stretch of the burn-in and the measurement
_BURNING, _MEASURING, _DONE = range(3)


def measured(ensemble: Traced, words: Array, steps: int, most: int) -> tuple[Seen, Array]:
    """`steps` after a burn-in of at most `most`, and whether the chains had settled by then."""

    def stretch(loop: PyTree) -> PyTree:
        chains, earlier, taken, phase = loop
        length = jnp.where(phase == _MEASURING, steps, jnp.maximum(taken, _FIRST))
        before = ensemble.hidden(chains)
        chains, later = ensemble.advance(chains, taken, length)
        pair = earlier.columns, later.columns
        dtype = later.columns.dtype.name
        calm = (phase == _BURNING) & (taken > 0)
        calm &= ~shifted(*pair, CALM, dtype) & ~correlated(*pair, dtype)
        calm &= ~_restless(before, ensemble.hidden(chains), initial)
        done = (phase == _MEASURING) & ~shifted(*pair, _DRIFTING, dtype)  # else it was burn-in
        phase = jnp.select([done, calm], [_DONE, _MEASURING], _BURNING).astype(jnp.int32)
        return chains, later, taken + length, phase

    def going(loop: PyTree) -> PyTree:
        return (loop[3] == _MEASURING) | ((loop[3] == _BURNING) & (2 * loop[2] <= most))

    chains = ensemble.begin(words)
    initial = ensemble.hidden(chains)
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: ensemble.advance(chains, 0, 1)[1]))
    first: PyTree = chains, blank, *jnp.zeros(2, jnp.int32)
    _, seen, _, phase = lax.while_loop(going, stretch, first)
    return seen, phase == _DONE


def _restless(before: Array, after: Array, initial: Array) -> PyTree:
    """Whether the rest of the state is slow. A number that all chains share must come to rest,
    unless it counts."""
    change = after[0] - before[0]
    gliding = abs(change) > ROUNDING * jnp.maximum(after[0], initial[0])
    shared = (after == after[0]).all(0) & (change != jnp.round(change))
    return correlated(before, after) | (shared & gliding).any()
