"""Draws of a noisy function's values, and their mean at one point."""

import functools
import math
from collections.abc import Callable

import jax
import numpy as np
from jax import Array

from jbea.core.adapters.functions import noise_of
from jbea.core.draws import key_words, wrap
from jbea.engine.batching.once import compiled
from jbea.engine.questions import costly
from jbea.inference.minimizing.evaluation_log import EvaluationLog
from jbea.inference.minimizing.objective import Objective
from jbea.numerics.batches import in_batches
from jbea.results import Estimate, mean_of

_BATCH = 128  # points in one compiled call
_GROUPS = 32  # of successive draws, whose means are independent even if neighbouring draws are not
_DRIFT = 6  # standard errors between the two halves of those: chance gives that once in a million
_FEW_DRAWS = 8  # that carry the variance, below which it is unknown if the tail is heavy
_INFINITE_VARIANCE = 0.5  # the shape of a Pareto tail from which there is no variance
_LEAST_DRAWS = 16  # below which a standard error says little
_TAIL_SAMPLE = 100  # draws, below which no tail can be judged


class Draws:
    """Independent values of the objective, which the log counts."""

    def __init__(self, log: EvaluationLog, seed: int) -> None:
        self._log, self._words = log, key_words(seed)
        self._keyed = bool(noise_of(log.objective.function))
        self._values = functools.cache(lambda: np.zeros(0))
        self._index = 0

    @functools.cached_property
    def _evaluate(self) -> Callable[[np.ndarray], float]:
        """Gives the value of the present row, and keeps it in any checkpoint."""
        log = self._log
        return log.on_host if log.host else costly(self._from_batch, log.objective.function)

    def at(self, points: np.ndarray, repeats: int) -> np.ndarray:
        """Returns a row of `repeats` values for each point."""
        rows = np.tile(points, (repeats, 1))
        # A resumed call computes a batch only if it needs one of its values.
        self._values = functools.cache(
            functools.partial(self._compiled, rows, self._log.evaluations)
        )
        evaluate, values = self._evaluate, np.empty(len(rows))
        self._index = 0
        try:
            for row in rows:
                values[self._index] = evaluate(row)
                self._index += 1
        finally:
            self._log.count(values[: self._index])
        return values.reshape(repeats, -1).T

    def _from_batch(self, _: np.ndarray) -> float:
        return float(self._values()[self._index])

    def _compiled(self, rows: np.ndarray, first: int) -> np.ndarray:
        """A callback is given no padding, since each of its calls counts against the budget."""
        if not self._keyed:
            return np.array([self._log.compiled_value(row) for row in rows])
        call = functools.partial(_with_keys, self._log.objective, self._words)
        return np.asarray(in_batches(call, _BATCH, rows, first + np.arange(len(rows))))


@compiled
def _with_keys(objective: Objective, words: Array, x: Array, numbers: Array) -> Array:
    return objective.traced(x, jax.vmap(lambda n: jax.random.fold_in(wrap(words), n))(numbers))


def mean_at_a_point(values: np.ndarray) -> tuple[Estimate | None, str]:
    """Returns the mean of successive draws, or else None and the `stop` that says why not."""
    if not np.isfinite(values).all():
        return None, "sometimes_not_finite"
    if len(values) < _LEAST_DRAWS:
        return None, "budget"
    if _has_heavy_tail(values):
        return None, "heavy_tailed"
    size = max(len(values) // _GROUPS, 1)
    groups = values[: len(values) // size * size].reshape(-1, size).mean(1)
    if len(groups) >= _GROUPS:
        early, late = map(mean_of, np.array_split(groups, 2))
        if abs(early.value - late.value) > _DRIFT * math.hypot(early.stderr, late.stderr):
            return None, "drifting"
    return mean_of(groups), ""


def _has_heavy_tail(values: np.ndarray) -> bool:
    """Whether a few draws carry the variance, and Hill's estimate says that more would not help."""
    sizes = np.sort(np.abs(values - np.median(values)))[::-1]
    if len(values) < _TAIL_SAMPLE or sizes[0] == 0:
        return False
    squares, tail = (sizes / sizes[0]) ** 2, sizes[: math.isqrt(len(sizes)) + 1]
    with np.errstate(all="ignore"):
        shape = np.mean(np.log(tail[:-1] / tail[-1]))
    return bool(
        squares.sum() ** 2 / (squares @ squares) < _FEW_DRAWS and shape > _INFINITE_VARIANCE
    )
