"""Does the step size grow on a linear function? Far from an optimum, every smooth one is."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbea.engine.ensemble import Ensemble
from jbea.engine.pytree import pytree
from jbea.engine.starts import as_starts
from jbea.es._chains import ChainState, Normalized, as_objective, as_strategy
from jbea.es._objectives import linear
from jbea.results.estimate import Estimate, mean_of

THRESHOLD = 4  # standard errors by which E[ln eta] must exceed 0
_CHAINS, _SHORTEST, _LONGEST = 256, 32, 4096


@pytree
class Slope(Normalized):
    """A strategy on a linear function. The mean returns to 0, so that it never loses digits."""

    def step(self, state: ChainState, key: jax.Array) -> ChainState:
        return super().step(state._replace(position=jnp.zeros_like(state.position)), key)

    def observe(self, state: ChainState) -> Any:
        return state.log_eta


def slope(strategy: Any) -> Slope:
    return Slope(as_strategy(strategy), as_objective(linear), 1.0, 0.0, 1.0)


def passes(growth: Estimate) -> bool:
    return growth.value > THRESHOLD * growth.stderr


def linear_growth(strategy: Any, dim: int, *, key: Any, batching: str | None = None) -> Estimate:
    """E[ln eta] on a linear function, measured only until its sign is beyond doubt.

    Each stretch is as long as all before it, which leaves a path time to settle.
    """
    starts = as_starts(np.zeros(dim), None, _CHAINS)
    ensemble = Ensemble(slope(strategy), starts, key=key, dtype="float32", batching=batching)
    earlier = ensemble.advance(_SHORTEST, label="linear function").moments.mean
    while True:
        later = ensemble.advance(ensemble.steps, label="linear function").moments.mean
        growth, change = mean_of(later), mean_of(later - earlier)
        grows = growth.value > 2 * THRESHOLD * growth.stderr
        shrinks = growth.value < -2 * THRESHOLD * growth.stderr
        rising = change.value > 2 * change.stderr
        if grows or (shrinks and not rising) or ensemble.steps > _LONGEST:
            return growth
        earlier = later


def explain(growth: Estimate) -> str:
    seen = f"E[ln eta] = {growth.value:.3g} +- {growth.stderr:.2g}"
    if growth.value < -THRESHOLD * growth.stderr:
        return (
            f"The step size shrinks on a linear function ({seen}), so the strategy stalls on any "
            "slope and its normalized chain is unstable. Try another step-size rule."
        )
    return (
        f"The step size does not measurably grow on a linear function ({seen}). On this stability "
        "boundary a chain can look settled for 10,000 generations and is not. Try a larger "
        "population."
    )
