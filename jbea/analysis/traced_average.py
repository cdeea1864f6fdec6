"""Burn-in, measurement and the checks of `survey`, as one computation that JAX can trace."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbea.analysis.descent import FAR, TIES
from jbea.analysis.differences import Chosen
from jbea.analysis.growth import THRESHOLD
from jbea.analysis.settling import correlated, shifted
from jbea.engine.pytree import pytree, static
from jbea.engine.traced import Traced
from jbea.engine.varying import with_constants

_ON_SLOPE = 256  # generations


@pytree
class Average:
    kernel: Any
    ensemble: Traced
    slope: Any  # the strategy on a linear function; None for an expectation
    on_slope: Traced | None
    candidates: int = static()
    steps: int = static()
    most: int = static()
    chosen: Chosen = static()

    def __call__(self, x: Array, words: Array) -> Array:
        """The quantity at the constants `x`, or NaN where there is none."""
        values, (low, high) = self.chosen.split(x), self.chosen.bounds
        kernel = with_constants(self.kernel, self.chosen.paths, values)
        seen, sound = self._measure(kernel, words)
        sound &= jnp.all((low <= x) & (x <= high)) & ~seen["undone"].any()
        if self.on_slope is None:
            means = seen["mean"]["value"]
            squares = (means - means.mean()) ** 2 / (means.var() + 1e-30)
            sound &= seen["moves"].all() & (squares.sum() ** 2 >= 10 * jnp.sum(squares**2))
            sound &= jnp.mean(seen.get("rounding", 0.0)) <= self.steps / 100
            return jnp.where(sound, means.mean(), jnp.nan)

        slope = with_constants(self.slope, [("strategy",)], [kernel.strategy])
        rise = self._rise(self.on_slope, slope, ~words)
        grows = rise.mean() > THRESHOLD * rise.std() / len(rise) ** 0.5
        norms = seen["last"]["log_norm"]
        sound &= (grows | (norms.var() < 1e-10)) & (norms.max() < FAR)
        sound &= seen["ties"].mean() < TIES * max(self.candidates - 1, 1) * self.steps
        return jnp.where(sound, -seen["mean"]["log_eta"].mean(), jnp.nan)

    def _measure(self, kernel: Any, words: Array) -> tuple[Any, Array]:
        """Each stretch of the burn-in is as long as all before it. One loop holds them all."""

        def stretch(loop: Any) -> Any:
            chains, earlier, taken, phase, _ = loop
            steps = jnp.where(phase == 1, self.steps, jnp.maximum(taken, 32))
            chains, later = self.ensemble.advance(kernel, chains, taken, steps)
            before, after = earlier["columns"], later["columns"]
            calm = ~shifted(before, after, 3) & ~correlated(before, after) & (taken > 0)
            # A measurement that still drifts was burn-in too.
            done = (phase == 1) & ~shifted(before, after, 4.5)
            phase = jnp.where(done, 2, (phase == 0) & calm).astype(jnp.int32)
            return chains, later, taken + steps, phase, done

        def going(loop: Any) -> Array:
            return (loop[3] == 1) | ((loop[3] == 0) & (2 * loop[2] <= self.most))

        chains = self.ensemble.begin(kernel, words)
        shapes = jax.eval_shape(lambda: self.ensemble.advance(kernel, chains, 0, 1)[1])
        blank = jax.tree.map(jnp.zeros_like, shapes)
        start = chains, blank, jnp.int32(0), jnp.int32(0), jnp.zeros((), bool)
        _, seen, _, _, done = lax.while_loop(going, stretch, start)
        return seen, done

    @staticmethod
    def _rise(ensemble: Traced, slope: Any, words: Array) -> Array:
        def stretch(chains: Any, first: Array) -> Any:
            chains, seen = ensemble.advance(slope, chains, first, _ON_SLOPE)
            return chains, seen["mean"]

        firsts = jnp.array([0, _ON_SLOPE])
        return lax.scan(stretch, ensemble.begin(slope, words), firsts)[1][-1]
