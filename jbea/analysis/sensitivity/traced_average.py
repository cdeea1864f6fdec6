"""A rate or an expectation as a function of constants that JAX can trace."""

import jax.numpy as jnp
from jax import Array, lax

from jbea.analysis.checks.check import Check
from jbea.analysis.driver.traced import measured
from jbea.analysis.rate.growth import PINNED, THRESHOLD
from jbea.analysis.sensitivity.differences import Chosen
from jbea.core.pytree import pytree, static
from jbea.engine.traced import Traced
from jbea.results import PyTree

_ON_SLOPE = 256  # generations, to settle and then to measure


@pytree
class TracedAverage:
    ensemble: Traced
    on_slope: Traced | None  # the strategy on a linear function, if its step size must grow there
    observed: str = static()  # a rate is the mean of `fall`, or that of -`log_eta`
    checks: tuple[Check, ...] = static()
    steps: int = static()
    most: int = static()
    chosen: Chosen = static()

    def __call__(self, x: Array, words: Array) -> Array:
        """The average at the constants `x`, or NaN where there is none."""
        values, (low, high) = self.chosen.split(x), self.chosen.bounds
        window, sound = measured(self.ensemble.at(values), words, self.steps, self.most)
        sound &= jnp.all((low <= x) & (x <= high))
        samples = window.moments[self.observed].mean * (-1 if self.observed == "log_eta" else 1)
        if self.observed == "value":
            sound &= window.moves.all()
        if self.on_slope is not None:
            rise = _rise(self.on_slope.at(values), ~words)
            grows = rise.mean() > THRESHOLD * rise.std() / len(rise) ** 0.5
            sound &= grows | (window.moments["log_norm"].last.var() < PINNED)
        for check in self.checks:
            sound &= jnp.logical_not(check.fails(window, samples))
        return jnp.where(sound, samples.mean(), jnp.nan)


def _rise(ensemble: Traced, words: Array) -> PyTree:
    def stretch(chains: PyTree, first: Array) -> PyTree:
        chains, seen = ensemble.advance(chains, first, _ON_SLOPE)
        return chains, seen["mean"][:, 0]

    return lax.scan(stretch, ensemble.begin(words), jnp.array([0, _ON_SLOPE]))[1][-1]
