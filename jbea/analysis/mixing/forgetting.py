"""Whether settled chains forget where they were, and about how soon.

Neither is a rate: a gap may sink under the noise before the slowest mode leads.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jbea.analysis.rate.problem import evolves
from jbea.analysis.target import PILOT, Target
from jbea.core.streams import Stream

_CHAINS, _FEWEST = 16384, 2048  # that are followed from the two extremes
_GROUPS = 32  # of chains, whose spread gives the gap's error
_CHECKS = 95  # times at which the gap is measured, at most: 8 for each relaxation time
_SEEN = 6  # standard errors, above which a gap is still open
_REMEMBERED = 0.35  # about 1 / e: the correlation that defines a relaxation time

Feature = Callable[[np.ndarray], np.ndarray]  # a number for each position


class Relaxation(NamedTuple):
    feature: Feature  # the one that is remembered longest
    steps: int  # for about which it is
    positions: np.ndarray  # of the pilot's chains afterwards


def relaxation_of(target: Target) -> Relaxation:
    """Runs the pilot's chains on, until no feature is correlated with its first value."""
    chains, features = target.chains, _features(target)
    first = x = chains.advance(1, label="forgetting").moments.last
    lag, slowest = 0, features[0]
    while lag < 2**20:
        x = chains.advance(max(lag, 1), label="forgetting").moments.last
        lag += max(lag, 1)
        with np.errstate(all="ignore"):
            memory = np.nan_to_num([abs(np.corrcoef(f(first), f(x))[0, 1]) for f in features])
        if memory.max() <= _REMEMBERED:
            break
        slowest = features[memory.argmax()]
    return Relaxation(slowest, lag, x)


def _features(target: Target) -> list[Feature]:
    """ln |Z| for a strategy. Else the coordinates, and the distance from the centre."""
    if evolves(target.kernel, target.starts(1).point):
        return [lambda x: np.log(np.linalg.norm(x, axis=1) + 1e-300)]
    coordinates: list[Feature] = [partial(np.take, indices=i, axis=1) for i in range(target.dim)]
    return [
        *coordinates,
        lambda x: np.linalg.norm((x - target.pilot().centre) / target.pilot().spread, axis=1),
    ]


def extremes_come_together(target: Target) -> bool:
    """Whether two ensembles, from the opposite extremes of the slowest feature, become alike."""
    if not target.pilot().settled:
        return False
    feature, steps, x = relaxation_of(target)
    size = min(_CHAINS, max(target.chains.budget.chains_for(8 * steps), _FEWEST)) // (2 * _GROUPS)
    order, few = np.argsort(feature(x)), PILOT // 64
    rows = np.concatenate([np.resize(end, size * _GROUPS) for end in (order[-few:], order[:few])])
    ensemble = target.at(x[rows], Stream.EXTREMES)
    ensemble.state = jax.tree.map(
        lambda leaf: leaf[rows], target.chains.state
    )  # all that they hold

    def apart(x: np.ndarray) -> bool:
        gaps = np.subtract(*feature(x).reshape(2, _GROUPS, size).mean(2))
        return bool(abs(gaps.mean()) > _SEEN * gaps.std(ddof=1) / _GROUPS**0.5)

    stride = max(steps // 8, 1)
    later = (ensemble.advance(stride, label="forgetting").moments.last for _ in range(_CHECKS))
    return apart(x[rows]) and not all(map(apart, later))
