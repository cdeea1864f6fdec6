"""The driver's burn-in and measurement as one loop that JAX can trace, for `jax.jit`."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbea.engine.traced import Traced
from jbea.engine.window import Window, window_of
from jbea.numerics.convergence import ROUNDING, amplitudes_correlated, correlated, settled, shifted
from jbea.results import PyTree

_FIRST = 32  # steps in the first stretch
_DRIFTING = 4.5  # standard errors between the last stretch of the burn-in and the measurement
_BURNING, _MEASURING, _DONE = range(3)


def measured(ensemble: Traced, words: Array, steps: int, most: int) -> tuple[Window, Array, Array]:
    """`steps` after a burn-in of at most `most`, whether the chains had settled, and when."""

    def stretch(loop: PyTree) -> PyTree:
        chains, earlier, taken, phase = loop
        length = jnp.where(phase == _MEASURING, steps, jnp.maximum(taken, _FIRST))
        before = ensemble.hidden(chains)
        chains, later = ensemble.advance(chains, taken, length)
        calm = (phase == _BURNING) & (taken > 0) & settled(earlier["mean"], later["mean"], dtype)
        calm &= ~amplitudes_correlated(earlier["squares"], later["squares"])
        calm &= ~_changing(before, ensemble.hidden(chains), initial)
        drifting = shifted(earlier["mean"], later["mean"], _DRIFTING, dtype)
        done = (phase == _MEASURING) & ~drifting  # or else this stretch was burn-in too
        phase = jnp.select([done, calm], [_DONE, _MEASURING], _BURNING).astype(jnp.int32)
        return chains, later, taken + length, phase

    def going(loop: PyTree) -> PyTree:
        _, _, taken, phase = loop
        return (phase == _MEASURING) | ((phase == _BURNING) & (2 * taken <= most))

    chains = ensemble.begin(words)
    initial = ensemble.hidden(chains)
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: ensemble.advance(chains, 0, 1)[1]))
    dtype = blank["mean"].dtype.name
    first: PyTree = chains, blank, *jnp.zeros(2, jnp.int32)
    _, rows, taken, phase = lax.while_loop(going, stretch, first)
    return window_of(ensemble.plan, steps, rows, dtype), phase == _DONE, taken - steps


def after_burn_in(ensemble: Traced, words: Array, burn_in: Array, steps: int) -> Window:
    """`steps` after a burn-in that other chains have found."""

    def stretch(chains: PyTree, span: Array) -> PyTree:
        return ensemble.advance(chains, *span)

    spans = jnp.array([[0, burn_in], [burn_in, steps]], jnp.int32)
    rows = jax.tree.map(lambda x: x[1], lax.scan(stretch, ensemble.begin(words), spans)[1])
    return window_of(ensemble.plan, steps, rows, rows["mean"].dtype.name)


def _changing(before: Array, after: Array, initial: Array) -> PyTree:
    """Whether the rest of the state is slow.

    A number that all chains share must come to rest, unless it is a count.
    """
    change = after[0] - before[0]
    gliding = abs(change) > ROUNDING * jnp.maximum(after[0], initial[0])
    shared = (after == after[0]).all(0) & (change != jnp.round(change))
    return correlated(before, after) | (shared & gliding).any()
