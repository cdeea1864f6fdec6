"""The invariances of a user's strategy, on states that it reaches: a part may begin to act late.

The normalized chain is followed, and again and again raw chains set out from where it is.
"""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.rate.views import (
    GENERATIONS,
    View,
    counterexample,
    departs,
    first_state,
    normalized_chain,
    normalized_path,
    raw_chain,
    raw_path,
)
from jbea.core.adapters.adoption import as_strategy
from jbea.core.draws import key_words, wrap
from jbea.core.pytree import is_float, like, replace
from jbea.core.strategy import Evolution
from jbea.core.vectors import by_name, flat
from jbea.engine.batching.once import probe
from jbea.es.chains import ChainState
from jbea.results import Document, PyTree

_CHAINS = 4
_CASES = [
    ("transform", View(power=0.25)),
    ("translation", View(shift=-100.0)),
    *(("scale", View(scale=2.0**doublings)) for doublings in (-400, -40, 40)),
]
_NUMBERS = 2**16  # of a state, summed over the paths that one chain is followed for
_FARTHEST = 1e4  # |Z| that a path begins at, so that rounding decides no rank
_STEADY = 1e4  # the factor within which sigma must stay, for a row to have kept its digits
_OFTEN, _SHARE = 8, 0.05  # of the paths: rounding to float32 inside a strategy turns fewer
_NARROWED, _WIDENED = 1e-3, 1e8  # factors on the spread that no shape of a fixed size explains
_ALIKE = 0.25  # the share by which a field's logarithm may miss that of the spread, or its square


def first_states(rule: Evolution, start: np.ndarray) -> ChainState:
    first = _first(rule.given(), start)
    states: ChainState = jax.tree.map(lambda x: x[None].repeat(_CHAINS, 0), first)
    return states


@probe
def _first(strategy: PyTree, start: Array) -> PyTree:
    return first_state(normalized_chain(strategy, 1.0), start, jax.random.key(0))


def departures(
    rule: Evolution, states: ChainState, generations: int, *ignored: str
) -> dict[str, Document]:
    """Counterexamples, by invariance, within so many generations from normalized `states`."""
    states = states._replace(position=flat(states.position, 1), luck=None)
    size = sum(leaf.size for leaf in jax.tree.leaves(states)) // len(states.sigma)
    views = View(*np.array([View(), *(view for _, view in _CASES)]).T)
    cases, misses = [("normalization", View()), *_CASES], Counter[str]()
    for path in range(max(min(generations // GENERATIONS, _NUMBERS // size), 1)):
        norms = np.hypot.reduce(states.position, 1, keepdims=True)
        starts = states.position / np.maximum(norms / _FARTHEST, 1)
        before = states._replace(position=starts)
        states, rows, spreads = _paths(rule.given(), before, views, key_words(path))
        if not _NARROWED < (spread := float(np.median(spreads))) < _WIDENED and spread >= 0:
            fields = _scale_fields(first_states(rule, starts[0]), before, spread)
            return {"normalization": _told(rule, {"spread": spread, "fields": fields})}
        expected = rows[1]
        sound = (expected[..., -1] > 1 / _STEADY) & (expected[..., -1] < _STEADY)
        for (name, view), found in zip(cases, rows[[0, *range(2, len(rows))]], strict=True):
            wrong = departs(found, expected, view) & np.logical_and.accumulate(sound, 1)
            chains = int(wrong.any(1).sum())
            misses[str(view) + name] += chains
            often = misses[str(view) + name] > max(_OFTEN, _SHARE * len(wrong) * (path + 1))
            if name not in ignored and chains and (often or 2 * chains > len(wrong)):
                generation, chain = np.argwhere(wrong.T)[0]
                ends = expected[chain, generation], found[chain, generation]
                example = counterexample(view, np.append(starts[chain], 1), generation, *ends)
                return {name: _told(rule, example | {"later": True})}
    return {}


def _told(rule: Evolution, example: Document) -> Document:
    return example | ({"normalizes": True} if rule.normalize else {})


@probe
def _paths(strategy: PyTree, states: ChainState, views: View, words: Array) -> PyTree:
    """The next states; rows by view (the normalized first), chain and generation; and the spread
    of each chain's candidates, as a multiple of a first state's."""
    rule, kernel = as_strategy(strategy), normalized_chain(strategy, 1.0)

    def spread(search: PyTree, key: Array) -> Array:
        search = replace(search, mean=jnp.zeros_like(states.position[0]), sigma=jnp.ones(()))
        return jnp.std(rule.ask(search, key)[0], 0).mean()

    def one(state: ChainState, key: Array) -> PyTree:
        keys = jax.random.split(key, GENERATIONS)

        def raw(view: View) -> Array:
            search = state.search
            if normalize := rule.normalize:  # from a sigma of 1 / a, it scales fields by a
                scaled = normalize(replace(search, mean=state.position, sigma=1 / view.scale))
                search = like(replace(scaled, mean=None, sigma=None), search)
            position = view.shift + view.scale * state.position
            first = state._replace(position=position, sigma=view.scale, search=search)
            chain = raw_chain(strategy, view, 1.0)
            if recall := state.recall:  # a raw chain is handed the values once, in its own terms
                first = first._replace(recall=recall.moved(lambda x: view.shift + view.scale * x))
                first = first._replace(search=chain.recalled(first, search), recall=None)
            return raw_path(chain, first, keys, view)

        last, normal = normalized_path(kernel, state, keys)
        fresh = first_state(kernel, state.position, key).search
        rows = jnp.concatenate([normal[None], jax.vmap(raw)(views)])
        return last, rows, spread(state.search, key) / spread(fresh, key)

    keys = jax.random.split(wrap(words), len(states.sigma))
    return jax.vmap(one, out_axes=(0, 1, 0))(states, keys)


def _scale_fields(first: ChainState, now: ChainState, spread: float) -> list[str]:
    """The fields whose size has followed the spread, or its square."""
    found = []
    for (name, then), leaf in zip(
        by_name(first.search).items(), jax.tree.leaves(now.search), strict=True
    ):
        if is_float(leaf):
            with np.errstate(all="ignore"):
                sizes = np.abs(leaf).reshape(len(leaf), -1).mean(1)
                power = np.log(np.median(sizes) / (np.abs(then).mean() or 1)) / np.log(spread)
            found += [name] * any(abs(power / each - 1) < _ALIKE for each in (1, 2))
    return found
