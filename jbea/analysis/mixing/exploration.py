"""A second sampler, which tells whether the target has mass where a kernel's chains freeze."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.analysis.target import Target
from jbea.core.draws import normal_and_exponential
from jbea.core.kernel import Transition
from jbea.core.pytree import pytree
from jbea.core.streams import Stream, stream
from jbea.core.vectors import flat
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.mcmc.metropolis import MetropolisState, decide, metropolis_state
from jbea.results import Function, PyTree

_SCALES = 1e-3, 10.0  # of the target's spread
_FEWEST, _MOST = 2**10, 2**14  # steps


@pytree
class _MultiscaleWalk(Transition[MetropolisState]):
    """A random walk in one coordinate or in all, at a scale that each step draws anew."""

    target: Function
    spread: np.ndarray

    def init(self, position: PyTree, key: Array) -> MetropolisState:
        return metropolis_state(position, self.target(position))

    def step(self, state: MetropolisState, key: Array) -> MetropolisState:
        (x, unravel), (first, second) = ravel_pytree(state.position), jax.random.split(key)
        z, threshold = normal_and_exponential(first, x.size, x.dtype)
        size, lot = jax.random.uniform(second, (2,))
        axis = jnp.floor(2 * x.size * lot)
        scale = _SCALES[0] * (_SCALES[1] / _SCALES[0]) ** size * self.spread
        y = unravel(x + scale * z * ((axis >= x.size) | (axis == jnp.arange(x.size))))
        return decide(state, y, self.target(y), 1.0, 0.0, threshold)

    def position(self, state: MetropolisState) -> PyTree:
        return state.position


def explored(target: Target, frozen: np.ndarray, size: int) -> np.ndarray:
    """Where the target has mass, as seen from the rows of `frozen` and from the pilot's chains."""
    assert target.density
    x = np.vstack(
        [np.resize(part, (size // 2, target.dim)) for part in (frozen, target.pilot().cloud)]
    )
    starts, key = (
        Starts(None, target.positions(x), None, len(x)),
        stream(target.seed, Stream.EXPLORATION),
    )
    ensemble = Ensemble(
        _MultiscaleWalk(target.density, target.pilot().spread), starts, key=key, dtype="float64"
    )
    ensemble.advance(min(max(ensemble.budget.over(size), _FEWEST), _MOST), label="exploring")
    ends = flat(ensemble.state.position, 1)
    return np.where(target.inside(ends)[:, None], ends, x)
