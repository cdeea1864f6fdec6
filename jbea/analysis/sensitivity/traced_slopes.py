"""The slopes of a traced average, with the same search for steps as on the host."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.analysis.sensitivity import differences
from jbea.analysis.sensitivity.differences import OFFSETS, WIDEST
from jbea.analysis.sensitivity.step_search import ROUNDS, Search
from jbea.analysis.sensitivity.traced_average import Measured, TracedAverage
from jbea.core.draws import wrap
from jbea.results import Function, PyTree


class TracedSlopes(NamedTuple):
    """NaN stands where there is no number."""

    value: Array
    stderr: Array
    slopes: Array
    errors: Array


def traced_slopes(
    average: TracedAverage, alone: np.ndarray, together: np.ndarray, x: Array, words: Array
) -> TracedSlopes:
    """Returns the average, and its slopes in the entries that move alone and together."""
    slopes, errors = jnp.zeros((2, x.size), x.dtype)
    if alone.size:
        nominals, searches = lax.map(lambda entry: _alone(average, entry, x, words), alone)
        nominal = jax.tree.map(lambda rows: rows[0], nominals)
        found = jax.vmap(_answer)(searches, x[alone])
        slopes, errors = slopes.at[alone].set(found[0][:, 0]), errors.at[alone].set(found[1][:, 0])
    else:
        nominal = average(x, words)
    if together.size:
        found = _answer(_together(average, together, x, words, nominal), jnp.zeros(()))
        slopes, errors = slopes.at[together].set(found[0]), errors.at[together].set(found[1])
    samples = nominal.samples
    whole = samples.mean(), samples.std(ddof=1) / len(samples) ** 0.5, slopes, errors
    return TracedSlopes(*(jnp.where(nominal.sound, part, jnp.nan) for part in whole))


def _answer(search: Search, x: Array) -> tuple[Array, Array]:
    found = search.found & ~search.jumps & ~differences.too_fine(search.taken, x, x.dtype.name)
    return jnp.where(found, search.slope, jnp.nan), jnp.where(found, search.stderr, jnp.nan)


def _searched(first: Search, blank: PyTree, attempt: Function) -> PyTree:
    """Repeats `search -> what else it measured, search` until a step is found."""

    def again(loop: PyTree) -> PyTree:
        other, search = attempt(loop[2])
        return loop[0] + 1, other, jax.tree.map(lambda a, b: a.astype(b.dtype), search, first)

    return lax.while_loop(
        lambda loop: (loop[0] < ROUNDS) & ~loop[2].done, again, (0, blank, first)
    )[1:]


def _alone(average: TracedAverage, entry: Array, x: Array, words: Array) -> PyTree:
    """Each round measures the constants given too, so that the program has one copy of a run."""
    low, high = average.chosen.bounds
    room = (x - low)[entry], (high - x)[entry]

    def attempt(search: Search) -> tuple[Measured, Search]:
        side = differences.side_of(search.step, *room)
        offsets = jnp.pad(jnp.asarray(OFFSETS, x.dtype)[side], (1, 0)) * search.step
        found = lax.map(lambda offset: average(x.at[entry].add(offset), words), offsets)
        nominal, around = jax.tree.map(lambda rows: rows[0], found), found.samples[1:]
        trial = differences.along_an_entry(nominal.samples, around, side, search.step, x.dtype.name)
        search = search.after(trial, found.sound.all(), differences.longest_step(*room))
        return nominal, search._replace(done=search.done | ~nominal.sound)

    step = differences.first_steps(average.chosen, x)[entry].astype(x.dtype)
    return _searched(Search.starting(step, 1), average.blank(x.dtype), attempt)


def _together(
    average: TracedAverage, entries: np.ndarray, x: Array, words: Array, nominal: Measured
) -> Search:
    """The entries range over the whole line, so no direction leaves a domain."""
    unit = differences.widths(average.chosen, x)[entries]
    shape = len(nominal.samples), entries.size
    signs = jax.random.rademacher(jax.random.fold_in(wrap(words), 2**32 - 1), shape, x.dtype)

    def attempt(search: Search) -> tuple[None, Search]:
        def at(offset: Array) -> Measured:
            moves = signs * (offset * search.step * unit)[None]
            rows = jnp.tile(x, (shape[0], 1)).at[:, entries].add(moves)
            return average.scattered(rows, words, nominal.burn_in)

        found = lax.map(at, jnp.asarray(OFFSETS[0], x.dtype))
        trial = differences.along_directions(
            nominal.samples, found.samples, signs, search.step * unit
        )
        return None, search.after(trial, found.sound.all(), WIDEST, 1.0)

    first = Search.starting(jnp.ones((), x.dtype), entries.size)
    search: Search = _searched(first._replace(done=~nominal.sound), None, attempt)[1]
    return search
