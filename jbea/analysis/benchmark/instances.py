"""A problem's compiled values, for any points of any runs, so that all algorithms share it."""

import jax
import numpy as np
from jax import Array

from jbea.analysis.benchmark.problems import Problem
from jbea.analysis.runtime.stepping import Evaluate
from jbea.core.draws import fold, key_words, wrap
from jbea.core.generators import U32
from jbea.core.precision import working_in
from jbea.core.streams import round_of
from jbea.core.tracing import Trace, inputs_of
from jbea.engine.backend import local_backend
from jbea.engine.batching.ahead import SplitStep
from jbea.engine.batching.once import executable
from jbea.engine.batching.plan import WORDS
from jbea.results import Function, PyTree

_FEW_RUNS = 32
_TILES = (96, 512)  # points in one call, with that few runs and with more


def traced(problem: Problem, dim: int) -> Trace:
    """Returns the trace of `x, the words of its noise, the words of its instance`."""

    def values(x: Array, noise: Array, instance: Array) -> tuple[Array, Array]:
        return problem.values(x, wrap(noise), wrap(instance))

    with working_in("float64"), local_backend("float64").tracing():
        return Trace(values, np.zeros(dim), WORDS, WORDS)


class Instances:
    """Two programs: one draws the instances of some runs, and one evaluates points on them.

    What depends on the instance alone, such as rotations and peaks, is thus computed once a run.
    """

    def __init__(self, trace: Trace, dim: int, runs: int, device: int) -> None:
        split, self._runs = SplitStep(trace, 0), runs
        self._tile, self._noisy = _TILES[runs > _FEW_RUNS], inputs_of(trace.program, [True])[1]

        def draw(words: Array) -> list[Array]:
            return jax.vmap(lambda own: split.draws([], own))(words)

        def evaluate(instances: list[Array], runs: Array, x: Array, noise: Array) -> PyTree:
            own = [each.at[runs].get(mode="promise_in_bounds") for each in instances]
            return jax.vmap(lambda x, noise, own: split.rest([], [x, noise], own))(x, noise, own)

        words, tile = np.zeros((runs, 2), U32), np.zeros(self._tile, np.int32)
        with working_in("float64"):
            shapes = jax.eval_shape(draw, words)
            given = shapes, tile, np.zeros((self._tile, dim)), np.zeros((self._tile, 2), U32)
            self._draw: Function = executable(draw, (words,), "quick", device) if shapes else _none
            self._evaluate = executable(evaluate, given, "plain", device)

    def drawn(self, seed: int, noise_seed: int) -> Evaluate:
        """Returns the values on new instances, one for each run."""
        with working_in("float64"):
            instances = self._draw(fold(key_words(seed), np.arange(self._runs)).T)
        calls = 0

        def evaluate(runs: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            nonlocal calls
            calls, size, tile = calls + 1, len(runs), self._tile
            rows = np.minimum(np.arange(-(-max(size, 1) // tile) * tile), size - 1)
            noise = np.zeros((len(rows), 2), U32)
            if self._noisy:
                noise = fold(key_words(round_of(noise_seed, calls)), rows).T
            runs, x = runs[rows].astype(np.int32), x[rows]
            parts = [
                self._evaluate(instances, *(each[at : at + tile] for each in (runs, x, noise)))
                for at in range(0, len(rows), tile)
            ]
            values, heights = (np.concatenate(each)[:size] for each in zip(*parts, strict=True))
            return values, heights

        return evaluate


def _none(words: np.ndarray) -> list[Array]:
    return []
