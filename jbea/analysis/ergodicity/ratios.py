"""The ratio E V(X_m) / V(x) at each of some points x.

Over many steps V(X_m) is a product of many factors, and paths too rare to be drawn may carry its
mean. A plain mean is then far too small, with a small error. So it is used only while the chains'
values of V stay even. Otherwise islands of chains are resampled in proportion to the growth of V,
and the product of their mean weights is unbiased for the ratio (Del Moral, 2004).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import scipy

from jbea.analysis.target import Target
from jbea.core.streams import Stream
from jbea.numerics.effective_size import kish_ess
from jbea.numerics.resampling import systematic_resampling
from jbea.results import Estimate

COPIES = 128  # chains from each point, for a plain mean
_SHARING = 16  # chains that must share a plain mean
_ON_A_PLATEAU = 8  # or that must lie within a factor of 2 of the largest, as those that stay put do
_ISLANDS, _SMALLEST = 32, 8  # and the chains on each at first
_MOST = 2**18  # chains on all islands
_RESAMPLINGS = 128  # at most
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


def resampled_ratios(
    target: Target, x: np.ndarray, groups: list[np.ndarray], height: Height, steps: int
) -> Ratios:
    """Grows the islands until the largest ratio of each group of points can be trusted.

    The other points of a group get the ratio 0.
    """
    logs, scatter = _products(target, x, _SMALLEST, height, steps)
    promise = logs.mean(1) + scatter / 2  # what the logarithm of the mean is likely to be
    worst = np.array([group[promise[group].argmax()] for group in groups if group.size])
    logs, scatter, size = logs[worst], scatter[worst], _SMALLEST
    affordable = min(_MOST, target.chains.budget.chains_for(steps)) // (_ISLANDS * len(worst))
    while scatter.max() > _SCATTER / 2 and 2 * size <= affordable:
        size *= min(8, 2 ** int(np.log2(affordable / size)))
        logs, scatter = _products(target, x[worst], size, height, steps)
    found = Ratios(np.zeros(len(x)), np.zeros(len(x)), np.ones(len(x), bool))
    for whole, part in zip(found, _means(logs, scatter <= _SCATTER), strict=True):
        whole[worst] = part
    return found


def _products(
    target: Target, x: np.ndarray, size: int, height: Height, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """The logarithm of each island's product, by point, and its variance at each point."""
    shape, random = (len(x) * _ISLANDS, size), target.random(Stream.ISLANDS)
    ensemble = target.at(np.repeat(x, _ISLANDS * size, 0), Stream.ISLANDS)
    before = np.repeat(height(x), _ISLANDS * size).reshape(shape)
    logs, unevenness = np.zeros(shape[0]), np.zeros(len(x))
    while left := steps - ensemble.steps:
        window = ensemble.advance(min(-(-steps // _RESAMPLINGS), left), label="drift")
        now = height(window.moments.last).reshape(shape)
        top = (now - before).max(1)
        weights = np.exp(now - before - top[:, None])
        logs += top + np.log(weights.mean(1))
        unevenness += (1 / kish_ess(weights.T) - 1 / size).reshape(len(x), -1).mean(1)
        offsets = random.uniform(size=len(weights))
        kept = np.array(list(map(systematic_resampling, weights, [size] * len(weights), offsets)))
        rows = (kept + size * np.arange(len(kept))[:, None]).ravel()
        ensemble.state = jax.tree.map(lambda leaf, rows=rows: leaf[rows], ensemble.state)
        before = now.ravel()[rows].reshape(shape)
    logs = logs.reshape(len(x), _ISLANDS)
    return logs, np.maximum(logs.var(1), unevenness)
