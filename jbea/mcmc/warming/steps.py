"""The step size and the length of a path, chosen by single steps of the sampler from settled draws.

Every trial takes the same draws and the same keys, so that noise hardly bears on which is best.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.probing import Route
from jbea.core.draws import fold, key_words, wrap
from jbea.core.kernel import Transition
from jbea.core.pytree import pytree, static
from jbea.engine.batching.once import probe
from jbea.engine.batching.plan import begin
from jbea.mcmc.warming import shape
from jbea.mcmc.warming.settling import Settled
from jbea.mcmc.warming.tunable import Geometry, Tunable, stepping
from jbea.results import Document, InputError, PyTree

_DOUBLINGS, _HALVINGS = 60, 4  # that bracket a step size, at most, and that then narrow it
_LONGEST = 1024  # leapfrog steps
_FALLEN = 0.6  # of the best efficiency, at which longer paths are not tried
_SHORTER = 2 ** (-np.arange(10) / 8)  # shares of the longest step that a path may take
_DIVERGENT = 0.005  # the share of steps that may diverge
_SLACK = 0.1  # by which the acceptance of a shorter step may fall short


@pytree
class _Sampler:
    """A kernel whose number of leapfrog steps is traced, so that all trials share one program."""

    kernel: Transition
    like: PyTree
    length: np.ndarray
    path: Route | None = static()


@probe
def _stepped(sampler: _Sampler, x: Array, words: Array) -> tuple[Array, Array, Array]:
    kernel, unravel = sampler.kernel, ravel_pytree(sampler.like)[1]
    kernel = kernel.with_constants([sampler.path], [sampler.length]) if sampler.path else kernel

    def one(x: Array, key: Array) -> tuple[Array, Array, Array]:
        first, second = jax.random.split(key)
        state, info = kernel.advance(begin(kernel, unravel(x), first), second)
        y = ravel_pytree(kernel.position(state))[0]
        accepted = jnp.any(y != x) if info.accepted is None else info.accepted
        return y, jnp.nan_to_num(1.0 * accepted), jnp.asarray(info.health.get("divergent", 0)) > 0

    return jax.vmap(one)(x, jax.random.split(wrap(words), len(x)))


class _Trial(NamedTuple):
    accepted: float
    divergent: float
    efficiency: float  # effective draws for each leapfrog step, of the slowest feature


class _Trials:
    def __init__(self, tunable: Tunable, settled: Settled, like: PyTree, seed: int) -> None:
        self.tunable, self.settled, self.like = tunable, settled, like
        self.x = x = settled.draws.reshape(-1, len(settled.root))
        root = settled.root
        self.geometry = Geometry(np.median(x, 0), root @ root.T if root.ndim == 2 else root**2)
        self.words = fold(key_words(seed), np.arange(len(settled.draws))).T
        self.wanted = tunable.acceptance(len(root))
        # Periods show along the principal axes, and may hide in every coordinate.
        w = shape.drawn_in(shape.whitened(x, root))
        self.axes = np.linalg.svd(w - w.mean(0), full_matrices=False)[2].T

    def constants(self, step: float, length: int) -> Document:
        named = {self.tunable.step: step, self.tunable.length: length}
        return {name: value for name, value in named.items() if name}

    def __call__(self, step: float, length: int, *, rough: bool = False) -> _Trial:
        """A `rough` trial takes half of the draws, and gives no efficiency."""
        tunable = self.tunable
        kernel = stepping(tunable.make(self.constants(step, 1), self.geometry))
        known = kernel.constants().get(tunable.length or "")
        if tunable.length and not known:  # a user's function has hidden it
            kernel = stepping(tunable.make(self.constants(step, length), self.geometry))
        sampler = _Sampler(kernel, self.like, np.array(length), known.path if known else None)
        batches = list(zip(self.settled.draws, self.words, strict=True))[:: 2 if rough else 1]
        parts = zip(*(_stepped(sampler, *batch) for batch in batches), strict=True)
        y, accepted, divergent = map(np.concatenate, parts)
        efficiency = 0.0 if rough else self._effective_share(y) / length
        return _Trial(float(accepted.mean()), float(divergent.mean()), efficiency)

    def _effective_share(self, y: np.ndarray) -> float:
        """(1 - r) / (1 + r), for the highest autocorrelation r of any place or spread.

        A path of half a period flips each sign, and is as bad for the spreads as staying put.
        """
        both = np.vstack([self.x, np.where(np.isfinite(y), y, self.x)])
        along = shape.whitened(both, self.settled.root) @ self.axes
        places = shape.drawn_in(np.hstack([along, both - np.median(both, 0)]))
        before, after = np.split(np.hstack([places, abs(places)]), 2)
        gap = np.min(np.mean((after - before) ** 2, 0) / (before.var(0) + after.var(0)))
        return float(gap / (2 - gap))

    def is_safe(self, trial: _Trial, slack: float = 0.0) -> bool:
        return trial.accepted >= self.wanted - slack and trial.divergent <= _DIVERGENT

    def longest_step(self, step: float, length: int) -> float:
        """The step size at which the share of accepted steps falls to the one that is wanted."""
        safe = self.is_safe(self(step, length, rough=True))
        factor = 2.0 if safe else 0.5
        for _ in range(_DOUBLINGS):
            if self.is_safe(self(step * factor, length, rough=True)) != safe:
                break
            step *= factor
        else:
            seen = "accepts its steps however long" if safe else "rejects its steps however short"
            advice = "give step_size" if safe else "see whether the gradient is finite"
            raise InputError(
                f"the warm-up found that {self.tunable.name} {seen} they are: {advice}"
            )
        low, high = sorted((step, step * factor))
        for _ in range(_HALVINGS):
            middle = (low * high) ** 0.5
            passes = self.is_safe(self(middle, length, rough=True))
            low, high = (middle, high) if passes else (low, middle)
        return float((low * high) ** 0.5)

    def best_length(self, step: float) -> tuple[float, int]:
        """Returns a step size too, since a longer path may need a shorter step to be safe."""
        best, found = 0.0, (step, 1)
        for length in _lengths():
            if best * length > 1:  # even independent draws would not pay
                break
            trial = self(step, length)
            for _ in range(_HALVINGS if self.tunable.step else 0):
                if not self.is_safe(trial, _SLACK / 2):
                    step *= _SHORTER[2]
                    trial = self(step, length)
            if trial.efficiency > best:
                best, found = trial.efficiency, (step, length)
            elif trial.efficiency < _FALLEN * best:
                break
        return found

    def best_step(self, longest: float, length: int) -> float:
        """Among those that are safe. This is what keeps a path of fixed length off a period."""
        trials = [self(longest * share, length) for share in _SHORTER]
        scores = [(self.is_safe(trial, _SLACK), trial.efficiency) for trial in trials]
        return float(longest * _SHORTER[scores.index(max(scores))])


def _lengths() -> Iterator[int]:
    """1, 2, 3, 4, 6, 8, 12, ..."""
    ladder = (each * 2**power for power in itertools.count() for each in (2, 3))
    return itertools.chain([1], itertools.takewhile(lambda length: length <= _LONGEST, ladder))


def tuned(tunable: Tunable, settled: Settled, like: PyTree, seed: int) -> Transition:
    """Returns the kernel with all that was to be learned."""
    trials = _Trials(tunable, settled, like, seed)
    step, length = len(settled.root) ** -0.25, 1
    if tunable.step:
        step = trials.longest_step(step, length)
    if tunable.length:
        step, length = trials.best_length(step)
    if tunable.step and tunable.has_path:
        step = trials.longest_step(step, length) if tunable.length else step
        step = trials.best_step(step, length)
    return tunable.make(trials.constants(step, length), trials.geometry)
