"""Raw runs of a strategy, each stopped at its last target or at the budget."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import ScalarFunction
from jbea.core.adapters.naming import name_of
from jbea.core.constants import Constant
from jbea.core.draws import U32, Key, wrap
from jbea.core.kernel import Transition
from jbea.core.precision import DType
from jbea.core.pytree import is_float, like, pytree, replace, select
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.engine.stopping import run_gathering
from jbea.es.chains import Chain, ChainState
from jbea.es.sampling import Float32Draws, Sampling
from jbea.results import PyTree


class Raced(NamedTuple):
    inner: ChainState
    words: Array  # of the run's key, so that its draws move with it to another block
    generations: Array
    hits: Array  # for each target: the number of the first evaluation that reached it, or 0
    best: Array
    broken: Array  # whether its state stopped being finite
    stopped: Array


@pytree
class Race(Transition[Raced]):
    """`judge` gives the values that count, where those that the strategy sees are noisy."""

    chain: Chain
    judge: ScalarFunction | None
    targets: PyTree
    budget: PyTree

    @property
    def name(self) -> str:
        return name_of(self.chain.strategy)

    @property
    def _chain(self) -> Chain:
        rule = self.chain.rule
        return (
            replace(self.chain, strategy=Float32Draws(rule))
            if isinstance(rule, Sampling)
            else self.chain
        )

    def constants(self) -> dict[str, Constant]:
        """Without those of a noisy function, since its `judge` would not follow them."""
        found = self.chain.constants().items()
        return {n: c.under("chain") for n, c in found if c.path[0] == "strategy" or not self.judge}

    def given(self) -> PyTree:
        return self.chain.strategy

    def init(self, position: PyTree, key: Array) -> Raced:
        key, own = jax.random.split(key)
        hits, no = jnp.zeros(len(self.targets), np.int32), jnp.zeros((), bool)
        inner, words = self._chain.init(position, key), jax.random.bits(own, (2,), U32)
        return Raced(inner, words, jnp.int32(0), hits, jnp.full((), jnp.inf), no, no)

    def step(self, state: Raced, key: Array) -> Raced:
        key = jax.random.fold_in(wrap(state.words), state.generations)
        inner, candidates, values = self._chain.evaluating(state.inner, key)
        if judge := self.judge:
            unravel = ravel_pytree(inner.position)[1]
            values = jax.vmap(lambda x: judge(unravel(x)))(candidates)

        # A remembered parent is evaluated once, at the start.
        size, each = len(values), len(values) - self.chain.remembers
        spent, order = state.generations * each, np.arange(1, size + 1, dtype=np.int32)
        values = jnp.where((spent + order <= self.budget) & ~jnp.isnan(values), values, jnp.inf)
        first = jnp.where(values[None] <= self.targets[:, None], order[None], size + 1).min(1)
        hits = jnp.where((state.hits == 0) & (first <= size), spent + first, state.hits)

        inner = like(inner._replace(log_eta=state.inner.log_eta), state.inner)
        inner, broken = _mended(inner, state.inner)
        stopped = broken | jnp.all(hits > 0) | (spent + size >= self.budget)
        best = jnp.minimum(state.best, values.min())
        return Raced(inner, state.words, state.generations + 1, hits, best, broken, stopped)

    def stopped(self, state: Raced) -> Array:
        return state.stopped

    def position(self, state: Raced) -> Array:
        return state.generations

    def observe(self, state: Raced) -> Array:
        return state.stopped

    def refusals(self, state: Raced) -> dict[str, Array]:
        return self.chain.refusals(state.inner)


def _mended(new: ChainState, old: ChainState) -> tuple[ChainState, Array]:
    """Without NaN, whose step the engine would undo; and whether there was any, or an overflow."""
    broken = ~jnp.isfinite(ravel_pytree((new.position, new.sigma))[0]).all()
    for leaf, before in zip(jax.tree.leaves(new.search), jax.tree.leaves(old.search), strict=True):
        if is_float(leaf):  # a NaN that `init` put there is a placeholder
            broken |= (jnp.isnan(leaf) & ~jnp.isnan(before)).any()
    return select(broken, old, new), broken


def finished(race: Race, starts: Starts, *, key: Key, dtype: DType) -> Raced:
    """The last states."""
    last: Raced = run_gathering(Ensemble(race, starts, key=key, dtype=dtype), "runs")
    return last
