"""The ratio E V(X_m) / V(x) at each of some points x.

Over many steps V(X_m) is a product of many factors, and paths too rare to be drawn may carry its
mean. A plain mean is then far too small, with a small error. So it is used only while the chains'
values of V stay even. Otherwise islands of chains are resampled in proportion to the growth of V,
and the product of their mean weights is unbiased for the ratio (Del Moral, 2004).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jbea.analysis.target import Target
from jbea.core.adapters.naming import name_of
from jbea.core.kernel import Transition
from jbea.core.pytree import like, pytree, static
from jbea.core.streams import Stream, stream
from jbea.engine.batching.plan import begin
from jbea.engine.ensemble import Ensemble
from jbea.numerics.effective_size import kish_ess
from jbea.numerics.resampling import systematic_resampling
from jbea.results import Estimate, Function, PyTree

COPIES = 128  # chains from each point, for a plain mean
_SHARING = 16  # chains that must share a plain mean
_ON_A_PLATEAU = 8  # or that must lie within a factor of 2 of the largest, as those that stay put do
_ISLANDS = 32  # from each point
_SMALLEST, _GROWTH, _LARGEST_ISLAND = (
    64,
    8,
    4096,
)  # chains on each, and the factor between two sizes
_SCATTER = 0.5  # the variance of the logarithm of an island's product, up to which it is trusted
_LARGEST = 300  # logarithm of a ratio, so that its square is finite

Height = Callable[[np.ndarray], np.ndarray]  # ln V, at each vector along the last axis


class Ratios(NamedTuple):
    """Each array has an entry for each point. Rare paths may carry one that is not `trusted`."""

    value: np.ndarray
    stderr: np.ndarray
    trusted: np.ndarray

    def worst(self, points: np.ndarray) -> Estimate | None:
        """The largest of these.

        Its error allows for an outcome too rare to have been drawn, and its interval for the luck
        that the largest of many has had.
        """
        if not (points.size and self.trusted[points].all()):
            return None
        at = points[self.value[points].argmax()]
        value = float(self.value[at])
        stderr = max(float(self.stderr[at]), value / COPIES)
        below, above = (
            float(scipy.special.stdtrit(_ISLANDS - 1, 1 - 0.025 / n)) * stderr
            for n in (len(points), 1)
        )
        return Estimate(value, stderr, (max(value - below, 0.0), value + above))


def _means(logs: np.ndarray, trusted: np.ndarray) -> Ratios:
    samples = np.exp(np.clip(logs, -_LARGEST, _LARGEST))
    return Ratios(samples.mean(1), samples.std(1, ddof=1) / logs.shape[1] ** 0.5, trusted)


def plain_ratios(changes: list[np.ndarray]) -> Ratios:
    """From the changes of ln V at ever later times up to m, with the axes (point, chain).

    The earlier times count since chains that have all come home end alike, though those that
    would have stayed out carry the mean.
    """
    even = np.ones(len(changes[0]), bool)
    for change in changes:
        weights = np.exp(change - change.max(1, keepdims=True))
        even &= (kish_ess(weights.T) >= _SHARING) | ((weights > 1 / 2).sum(1) >= _ON_A_PLATEAU)
    return _means(changes[-1], even)


class _IslandState(NamedTuple):
    chains: PyTree
    heights: Array  # ln V of each chain
    log_product: Array  # of the mean weights so far
    unevenness: Array  # what the weights so far add to the variance of that


@pytree
class _Island(Transition[_IslandState]):
    """Chains of a kernel, which each step resamples in proportion to the growth of V."""

    kernel: Transition
    log_v: Function
    size: int = static()

    @property
    def name(self) -> str:
        return name_of(self.kernel)

    @property
    def batched(self) -> bool:
        return False

    def _heights(self, chains: PyTree) -> Array:
        return jnp.asarray(jax.vmap(lambda state: self.log_v(self.kernel.position(state)))(chains))

    def init(self, position: PyTree, key: Array) -> _IslandState:
        first = jax.vmap(partial(begin, self.kernel, position))(jax.random.split(key, self.size))
        chains = like(first, jax.eval_shape(self._stepped, first, key))
        return _IslandState(chains, self._heights(chains), jnp.zeros(()), jnp.zeros(()))

    def _stepped(self, chains: PyTree, key: Array) -> PyTree:
        return jax.vmap(self.kernel.step)(chains, jax.random.split(key, self.size))

    def step(self, state: _IslandState, key: Array) -> _IslandState:
        stepping, resampling = jax.random.split(key)
        heights = self._heights(chains := self._stepped(state.chains, stepping))
        top = jnp.max(heights - state.heights)
        weights = jnp.exp(heights - state.heights - top)
        kept = systematic_resampling(weights, self.size, jax.random.uniform(resampling))
        return _IslandState(
            jax.tree.map(lambda leaf: leaf[kept], chains),
            heights[kept],
            state.log_product + top + jnp.log(weights.mean()),
            state.unevenness + 1 / kish_ess(weights) - 1 / self.size,
        )

    def position(self, state: _IslandState) -> PyTree:
        return state.log_product

    def observe(self, state: _IslandState) -> PyTree:
        return jnp.stack([state.log_product, state.unevenness])


def resampled_ratios(
    target: Target, x: np.ndarray, groups: list[np.ndarray], log_v: Function, steps: int
) -> Ratios:
    """Grows the islands until the largest ratio of each group of points can be trusted.

    The other points of a group get the ratio 0.
    """

    def products(points: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The logarithm of each island's product, by point, and its variance at each point."""
        starts = target.starts_at(np.repeat(points, _ISLANDS, 0))
        kernel, key = _Island(target.kernel, log_v, size), stream(target.seed, Stream.ISLANDS)
        islands = Ensemble(kernel, starts, key=key, dtype="float64", brief=True)
        window = islands.advance(steps, label="drift")
        logs, unevenness = window.moments.last.T.reshape(2, len(points), _ISLANDS)
        overflowed = window.health["undone"].reshape(logs.shape).any(1)
        return logs, np.where(overflowed, np.inf, np.maximum(logs.var(1), unevenness.mean(1)))

    logs, scatter = products(x, size := _SMALLEST)
    promise = logs.mean(1) + scatter / 2  # what the logarithm of the mean is likely to be
    worst = np.array([group[promise[group].argmax()] for group in groups if group.size])
    logs, scatter = logs[worst], scatter[worst]
    largest = min(_LARGEST_ISLAND, target.chains.budget.chains_for(steps * _ISLANDS * len(worst)))
    while scatter.max() > _SCATTER / 2 and size < largest:
        logs, scatter = products(x[worst], size := min(_GROWTH * size, largest))
    found = Ratios(np.zeros(len(x)), np.zeros(len(x)), np.ones(len(x), bool))
    for whole, part in zip(found, _means(logs, scatter <= _SCATTER), strict=True):
        whole[worst] = part
    return found
