"""A strategy's paths on one problem in other terms, from its start and from states that it reaches.

The normalized chain is followed, and again and again raw chains set out from where it is.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.functions import ScalarFunction
from jbea.core.adapters.strategies import ForeignStrategy
from jbea.core.draws import Key, key_words, wrap
from jbea.core.pytree import Scalar, is_float, is_key, like, pytree, replace, select
from jbea.core.strategy import Evolution
from jbea.core.vectors import by_name, flat
from jbea.engine.batching.once import probe
from jbea.engine.batching.plan import begin, checked_step
from jbea.es.chains import Chain, ChainState
from jbea.es.normalized_chain import Normalized
from jbea.es.scaling.thresholds import at_a_threshold
from jbea.numerics.convergence import ROUNDING
from jbea.results import Document, PyTree

GENERATIONS = 12  # of a path: in more, a raw chain would lose its digits
_TOLERANCE = 1e-4  # a user's strategy may round to float32 inside
_LOST = 1e-6  # below this f^power the 3 shrinks with it, or the sum would round to ties
_SINGLE = 60  # doublings of the scale, past which a square leaves the range of float32

_CHAINS = 4
_NUMBERS = 2**16  # of a state, summed over the paths that one chain is followed for
_FARTHEST = 1e4  # |Z| that a path begins at, so that rounding decides no rank
_STEADY = 1e4  # the factor within which sigma must stay, for a row to have kept its digits
_OFTEN, _SHARE = 8, 0.05  # of the paths: rounding to float32 inside a strategy turns fewer
_NARROWED, _WIDENED = 1e-3, 1e8  # factors on the spread that no shape of a fixed size explains
_ALIKE = 0.25  # the share by which a field's logarithm may miss that of the spread, or its square


class View(NamedTuple):
    """The same problem in other terms: x becomes shift + scale x, and f becomes 3 + f^power."""

    scale: PyTree = 1.0
    shift: PyTree = 0.0
    power: PyTree = 1.0


@pytree
class _Bowl:
    view: View

    def __call__(self, x: Array) -> Array:
        x = (x - self.view.shift) / self.view.scale
        value = jnp.sum(jnp.linspace(1, 2, len(x)) * x**2)
        power = value**self.view.power
        return jnp.where(self.view.power == 1, value, 3 * jnp.minimum(power / _LOST, 1) + power)


def raw_chain(strategy: PyTree, view: View, sigma: Scalar) -> Chain:
    return Chain(strategy, ScalarFunction(_Bowl(view), "objective"), sigma * view.scale)


def normalized_chain(strategy: PyTree, sigma: Scalar) -> Normalized:
    return Normalized(strategy, ScalarFunction(_Bowl(View()), "objective"), sigma, 0.0, 1.0)


def first_state(kernel: Chain, position: Array, key: Array) -> PyTree:
    first = begin(kernel, position, key)
    return like(first, jax.eval_shape(lambda: checked_step(kernel, first, key)[0]))


def _follow(kernel: Chain, first: ChainState, keys: Array) -> PyTree:
    def advance(state: PyTree, key: Array) -> PyTree:
        state = like(kernel.step(state, key), state)
        return state, (state.position, state.sigma, state.log_eta)

    return lax.scan(advance, first, keys)


def raw_path(kernel: Chain, first: ChainState, keys: Array, view: View) -> Array:
    """Rows of (mean, sigma), in the plain view's terms."""
    means, sigmas, _ = _follow(kernel, first, keys)[1]
    return jnp.asarray(jnp.column_stack([means - view.shift, sigmas]) / view.scale)


def normalized_path(kernel: Chain, first: ChainState, keys: Array) -> tuple[ChainState, Array]:
    """The last state, and the rows of the raw chain that the path stands for."""
    last, (z, ones, log_eta) = _follow(kernel, first, keys)
    return last, jnp.column_stack([z, ones]) * kernel.sigma * jnp.exp(jnp.cumsum(log_eta))[:, None]


def departs(found: np.ndarray, expected: np.ndarray, view: View) -> np.ndarray:
    """For each row, whether it differs by more than rounding."""
    with np.errstate(invalid="ignore"):
        slack = _TOLERANCE * expected[..., -1:] + ROUNDING * np.abs(expected)
        wrong = ~(np.abs(found - expected) <= slack).all(-1) & np.isfinite(expected).all(-1)
    if abs(np.log2(view.scale)) > _SINGLE:
        wrong &= np.isfinite(found).all(-1) & (found[..., -1] > 0)
    return np.asarray(wrong)


def counterexample(
    view: View, start: np.ndarray, generation: int, expected: np.ndarray, found: np.ndarray
) -> Document:
    """`start`, `expected` and `found` are rows; the last two are those after `generation` + 1."""

    def point(row: np.ndarray) -> Document:
        return {"mean": row[:-1].tolist(), "sigma": float(row[-1])}

    ends = {"expected": point(expected), "found": point(found)}
    return view._asdict() | point(start) | {"generations": int(generation) + 1} | ends


_CASES = [
    ("transform", View(power=0.25)),
    ("translation", View(shift=-100.0)),
    *(("scale", View(scale=2.0**doublings)) for doublings in (-400, -40, 40)),
]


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
    states = states._replace(position=flat(states.position, 1), parent_noise=None)
    first = first_states(rule, states.position[0])
    # A count is narrower in a run in float32, and would have `_paths` compiled again.
    states = jax.tree.map(lambda x, y: x if is_key(x) else x.astype(y.dtype), states, first)
    views = View(*np.array([View(), *(view for _, view in _CASES)]).T)
    cases, misses = [("normalization", View()), *_CASES], Counter[str]()
    for path in range(max(min(generations // GENERATIONS, _NUMBERS // _size(states)), 1)):
        norms = np.hypot.reduce(states.position, 1, keepdims=True)
        starts = states.position / np.maximum(norms / _FARTHEST, 1)
        before = states._replace(position=starts)
        onward = _Start(False, starts[0], np.ones(len(starts)))
        states, rows, spreads = _paths(rule.given(), before, onward, views, key_words(path))
        if not _NARROWED < (spread := float(np.median(spreads))) < _WIDENED and spread >= 0:
            fields = _scale_fields(first_states(rule, starts[0]), before, spread)
            return {"normalization": _told(rule, {"spread": spread, "fields": fields})}
        expected = rows[1]
        for (name, view), found in zip(cases, rows[[0, *range(2, len(rows))]], strict=True):
            wrong = departs(found, expected, view) & _sound(expected)
            chains = int(wrong.any(1).sum())
            misses[str(view) + name] += chains
            often = misses[str(view) + name] > max(_OFTEN, _SHARE * len(wrong) * (path + 1))
            if name not in ignored and chains and (often or 2 * chains > len(wrong)):
                example = _first_departure(view, starts, wrong, expected, found)
                return {name: _told(rule, example | {"later": True})}
    return {}


def threshold(rule: Evolution, states: ChainState) -> dict[str, Document]:
    """A counterexample that only a path through one certain sigma shows."""
    starts = states.position
    onward = _Start(False, starts[0], np.ones(len(starts)))

    def twins(near: float, factors: Sequence[float], key: int) -> tuple[Document | None, float]:
        views = View(*np.array([View(scale=near * factor) for factor in (1, *factors)]).T)
        _, expected, *others = _paths(rule.given(), states, onward, views, key_words(key))[1]
        with np.errstate(all="ignore"):
            reach = float(np.median(np.abs(np.log2(expected[..., -1])).max(1)))
        for factor, found in zip(factors, others, strict=True):
            view = View(scale=factor)
            if (wrong := departs(found, expected, view) & _sound(expected)).any():
                return _first_departure(view, starts, wrong, expected, found), reach
        return None, reach

    example = at_a_threshold(twins, len(_CASES), _size(states))
    return {"scale": example} if example else {}


def _size(states: ChainState) -> int:
    return int(sum(leaf.size for leaf in jax.tree.leaves(states))) // len(states.sigma)


def _sound(rows: np.ndarray) -> np.ndarray:
    """For each row, whether it and those before it have kept their digits."""
    return np.logical_and.accumulate((rows[..., -1] > 1 / _STEADY) & (rows[..., -1] < _STEADY), 1)


def _first_departure(
    view: View, starts: np.ndarray, wrong: np.ndarray, expected: np.ndarray, found: np.ndarray
) -> Document:
    generation, chain = np.argwhere(wrong.T)[0]
    ends = expected[chain, generation], found[chain, generation]
    return counterexample(view, np.append(starts[chain], 1), generation, *ends)


def _told(rule: Evolution, example: Document) -> Document:
    return example | ({"normalizes": True} if rule.normalize else {})


def from_the_start(
    rule: Evolution, start: np.ndarray, sigmas: np.ndarray, views: list[View], key: Key
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of paths that begin with the strategy's own `init`, one for each sigma.

    First come those of the normalized chain, and then those of the raw chain in each view.
    """
    states, size = first_states(rule, start), len(_CASES) + 1
    begun = _Start(True, start, np.resize(sigmas, _CHAINS))
    shape = math.ceil(len(views) / size), size, len(View._fields)
    parts: np.ndarray = np.resize(views, shape)
    found = [
        _paths(rule.given(), states, begun, View(*part.T), key_words(key))[1][:, : len(sigmas)]
        for part in parts
    ]
    return found[0][0], np.concatenate([rows[1:] for rows in found])[: len(views)]


class _Start(NamedTuple):
    """If `anew`, paths begin at `position`. It is traced, so that one program serves both kinds."""

    anew: PyTree
    position: PyTree
    sigma: PyTree  # of each chain


@probe
def _paths(
    strategy: PyTree, states: ChainState, start: _Start, views: View, words: Array
) -> PyTree:
    """Follows the normalized chains from `states` or from `start`, and raw chains beside them.

    Returns:
        The next states; the rows by view (the normalized first), chain and generation; and the
        spread of each chain's candidates, as a multiple of a first state's.
    """
    rule = as_strategy(strategy)

    def spread(search: PyTree, key: Array) -> Array:
        search = replace(search, mean=jnp.zeros_like(start.position), sigma=jnp.ones(()))
        return jnp.std(rule.ask(search, key)[0], 0).mean()

    def one(state: ChainState, sigma: Array, key: Array) -> PyTree:
        keys, kernel = jax.random.split(key, GENERATIONS), normalized_chain(strategy, sigma)
        position = jnp.where(start.anew, start.position, state.position)
        fresh = like(begin(kernel, position, key), state)
        # A first sigma of the strategy's own choice is only another start.
        own = begin(raw_chain(strategy, View(), 1.0), position / sigma, key).sigma

        def raw(view: View) -> Array:
            chain = raw_chain(strategy, view, sigma)
            later = _in_view(chain, state, view)
            first = like(begin(chain, view.shift + view.scale * position, key), later)
            first = first._replace(sigma=own * chain.sigma)
            return raw_path(chain, select(start.anew, first, later), keys, view)

        last, normal = normalized_path(kernel, select(start.anew, fresh, state), keys)
        normal *= jnp.where(start.anew, jnp.exp(fresh.log_eta), 1)
        rows = jnp.concatenate([normal[None], jax.vmap(raw)(views)])
        if not isinstance(rule, ForeignStrategy):  # ours keep their scale in sigma
            return last, rows, jnp.ones(())
        both = jax.tree.map(lambda *x: jnp.stack(x), state.search, fresh.search)
        return last, rows, jnp.divide(*jax.vmap(spread)(both, jnp.stack([key, key])))

    keys = jax.random.split(wrap(words), len(states.sigma))
    return jax.vmap(one, out_axes=(0, 1, 0))(states, start.sigma, keys)


def _in_view(chain: Chain, state: ChainState, view: View) -> ChainState:
    """Returns the state of a raw chain in that view, for a state of the normalized chain."""
    search = state.search
    if normalize := chain.rule.normalize:  # from a sigma of 1 / a, it scales fields by a
        scaled = normalize(replace(search, mean=state.position, sigma=1 / view.scale))
        search = like(replace(scaled, mean=None, sigma=None), search)
    position = view.shift + view.scale * state.position
    raw = state._replace(position=position, sigma=view.scale, search=search)
    if not state.remembered:
        return raw
    # A raw chain is handed the values once, in its own terms.
    raw = raw._replace(remembered=state.remembered.moved(lambda x: view.shift + view.scale * x))
    return raw._replace(search=chain.with_remembered_values(raw, search), remembered=None)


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
            if any(abs(power / each - 1) < _ALIKE for each in (1, 2)):
                found.append(name)
    return found
