"""A rate or an expectation as a function of constants that JAX can trace."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jbea.analysis.checks.check import Check
from jbea.analysis.driver.traced import after_burn_in, measured
from jbea.analysis.rate.growth import PINNED, THRESHOLD
from jbea.analysis.sensitivity.chosen import Chosen
from jbea.core.pytree import pytree, static
from jbea.engine.traced import Traced
from jbea.engine.window import Window
from jbea.results import PyTree

_ON_SLOPE = 256  # generations, to settle and then to measure


class Measured(NamedTuple):
    samples: Array  # one from each chain
    sound: Array  # whether they support a number
    burn_in: Array


@pytree
class TracedAverage:
    ensemble: Traced
    on_slope: Traced | None  # the strategy on a linear function, if its step size must grow there
    varied: Traced | None  # the same chains, each with constants of its own, if many vary
    observed: str = static()  # a rate is the mean of `fall`, or that of -`log_eta`
    checks: tuple[Check, ...] = static()
    steps: int = static()
    most: int = static()
    chosen: Chosen = static()

    def __call__(self, x: Array, words: Array) -> Measured:
        """At the constants `x`."""
        values, (low, high) = self.chosen.split(x), self.chosen.bounds
        window, settled, burn_in = measured(self.ensemble.at(values), words, self.steps, self.most)
        samples, sound = self._judged(window)
        sound &= settled & jnp.all((low <= x) & (x <= high))
        if self.on_slope is not None:
            rise = _rise(self.on_slope.at(values), ~words)
            grows = rise.mean() > THRESHOLD * rise.std() / len(rise) ** 0.5
            sound &= grows | (window.moments["log_norm"].last.var() < PINNED)
        return Measured(samples, sound, burn_in)

    def scattered(self, rows: Array, words: Array, burn_in: Array) -> Measured:
        """With a row of constants for each chain, near some whose burn-in is known."""
        assert self.varied is not None
        ensemble = self.varied.with_own(self.chosen.split(rows))
        return Measured(
            *self._judged(after_burn_in(ensemble, words, 2 * burn_in, self.steps)), burn_in
        )

    def blank(self, dtype: DTypeLike) -> Measured:
        return Measured(jnp.zeros(self.ensemble.chains, dtype), jnp.zeros((), bool), jnp.int32(0))

    def _judged(self, window: Window) -> tuple[Array, Array]:
        samples = window.moments[self.observed].mean * (-1 if self.observed == "log_eta" else 1)
        sound = jnp.asarray(window.moves.all() if self.observed == "value" else True)
        for check in self.checks:
            sound &= jnp.logical_not(check.fails(window, samples))
        return samples, sound


def _rise(ensemble: Traced, words: Array) -> PyTree:
    def stretch(chains: PyTree, first: Array) -> PyTree:
        chains, seen = ensemble.advance(chains, first, _ON_SLOPE)
        return chains, seen["mean"][:, 0]

    return lax.scan(stretch, ensemble.begin(words), jnp.array([0, _ON_SLOPE]))[1][-1]
