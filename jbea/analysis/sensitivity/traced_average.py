"""A rate or an expectation as a function of constants that JAX can trace."""

import jax.numpy as jnp
from jax import Array, lax

from jbea.analysis.estimation.mean import LEAST_KISH_ESS
from jbea.analysis.estimation.traced import measured
from jbea.analysis.rate.faults import TIES, gone
from jbea.analysis.rate.growth import PINNED, THRESHOLD
from jbea.analysis.sensitivity.differences import Chosen
from jbea.core.pytree import pytree, static
from jbea.engine.run import ROUNDED
from jbea.engine.traced import Traced
from jbea.numerics.kish import kish_ess
from jbea.results import PyTree

_ON_SLOPE = 256  # generations, to settle and then to measure


@pytree
class TracedAverage:
    ensemble: Traced
    on_slope: Traced | None  # the strategy on a linear function; None for an expectation
    candidates: int = static()
    steps: int = static()
    most: int = static()
    chosen: Chosen = static()

    def __call__(self, x: Array, words: Array) -> Array:
        """The average at the constants `x`, or NaN where there is none."""
        values, (low, high) = self.chosen.split(x), self.chosen.bounds
        seen, sound = measured(self.ensemble.at(values), words, self.steps, self.most)
        sound &= jnp.all((low <= x) & (x <= high)) & ~seen.health["undone"].any()
        if self.on_slope is None:
            means = seen.mean["value"]
            squares = (means - means.mean()) ** 2 / (means.var() + 1e-30)
            sharing = kish_ess(squares)
            sound &= seen.moves.all() & ((sharing >= LEAST_KISH_ESS) | (sharing == 0))
            sound &= jnp.mean(seen.health.get("rounding", 0.0)) <= ROUNDED * self.steps
            return jnp.where(sound, means.mean(), jnp.nan)

        rise, norms = _rise(self.on_slope.at(values), ~words), seen.last["log_norm"]
        grows = rise.mean() > THRESHOLD * rise.std() / len(rise) ** 0.5
        sound &= (grows | (norms.var() < PINNED)) & ~gone(norms, seen.mean["log_norm"]).any()
        sound &= seen.health["ties"].mean() < TIES * max(self.candidates - 1, 1) * self.steps
        return jnp.where(sound, -seen.mean["log_eta"].mean(), jnp.nan)


def _rise(ensemble: Traced, words: Array) -> PyTree:
    def stretch(chains: PyTree, first: Array) -> PyTree:
        chains, seen = ensemble.advance(chains, first, _ON_SLOPE)
        return chains, seen.mean

    return lax.scan(stretch, ensemble.begin(words), jnp.array([0, _ON_SLOPE]))[1][-1]
