"""A strategy's paths on one problem in other terms, from its start and from states that it reaches.

The normalized chain is followed, and again and again raw chains set out from where it is.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.functions import ScalarFunction
from jbea.core.adapters.strategies import ForeignStrategy
from jbea.core.draws import Key, key_words, wrap
from jbea.core.pytree import Scalar, like, pytree, replace, select
from jbea.core.strategy import Evolution
from jbea.engine.batching.once import probe
from jbea.engine.batching.plan import begin, checked_step
from jbea.es.chains import Chain, ChainState
from jbea.es.normalized_chain import Normalized
from jbea.results import PyTree

GENERATIONS = 12  # of a path: in more, a raw chain would lose its digits
_LOST = 1e-6  # below this f^power the 3 shrinks with it, or the sum would round to ties

_CHAINS = 4
VIEWS = 6  # in each call, so that all calls share one program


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


def first_states(rule: Evolution, start: np.ndarray) -> ChainState:
    first = _first(rule.given(), start)
    states: ChainState = jax.tree.map(lambda x: x[None].repeat(_CHAINS, 0), first)
    return states


@probe
def _first(strategy: PyTree, start: Array) -> PyTree:
    return first_state(normalized_chain(strategy, 1.0), start, jax.random.key(0))


def onward(rule: Evolution, states: ChainState, views: list[View], key: Key) -> PyTree:
    """Returns what `_paths` does for paths that go on from `states`, in `VIEWS` views."""
    start = _Start(False, states.position[0], np.ones(len(states.sigma)))
    return _paths(rule.given(), states, start, View(*np.array(views).T), key_words(key))


def from_the_start(
    rule: Evolution, start: np.ndarray, sigmas: np.ndarray, views: list[View], key: Key
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of paths that begin with the strategy's own `init`, one for each sigma.

    First come those of the normalized chain, and then those of the raw chain in each view.
    """
    states = first_states(rule, start)
    begun = _Start(True, start, np.resize(sigmas, _CHAINS))
    shape = math.ceil(len(views) / VIEWS), VIEWS, len(View._fields)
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
