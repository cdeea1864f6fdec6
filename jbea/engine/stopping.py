"""Chains that each stop at a time of their own, such as a hitting or a meeting time."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core import limits
from jbea.core.adapters.naming import name_of
from jbea.core.kernel import Transition
from jbea.core.pytree import pytree
from jbea.engine.ensemble import Ensemble
from jbea.results import Function, PyTree

_LEAST_STRETCH = 16  # steps between two looks at whether all chains have stopped
_LEAST_UNGATHERED = 32  # the same, where a look may lead to a copy of all states
THINNED = 0.7  # the share of chains still going at which they are gathered in fewer blocks


class Clocked(NamedTuple):
    steps: Array  # so far, and once the chain has stopped, its stopping time
    stopped: Array
    inner: PyTree


@pytree
class Stopping(Transition[Clocked]):
    """A kernel's chain until `stop_when(kernel, state, steps)` holds after a step."""

    kernel: Transition
    stop_when: Function

    @property
    def name(self) -> str:
        return name_of(self.kernel)

    def begin(self, position: PyTree, key: Array) -> PyTree:
        return self.kernel.init(position, key)

    def move(self, state: Clocked, key: Array) -> PyTree:
        return self.kernel.step(state.inner, key)

    def init(self, position: PyTree, key: Array) -> Clocked:
        return Clocked(jnp.int32(0), jnp.zeros((), bool), self.begin(position, key))

    def step(self, state: Clocked, key: Array) -> Clocked:
        inner = self.move(state, key)
        stops = self.stop_when(self.kernel, inner, state.steps + 1)
        return Clocked(state.steps + ~state.stopped, state.stopped | stops, inner)

    def stopped(self, state: Clocked) -> Array:
        return state.stopped

    def position(self, state: Clocked) -> Array:
        return state.steps

    def observe(self, state: Clocked) -> Array:
        return state.stopped

    def goes_on(self, observed: np.ndarray) -> np.ndarray:
        """Which chains have not stopped, by what was last observed of them."""
        return np.asarray(observed == 0)


def until_stopped(
    ensemble: Ensemble,
    earliest: int,
    most: int,
    label: str,
    awaited: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Clocked:
    """Runs a `Stopping` kernel until all chains have stopped, or for `most` steps.

    Args:
        awaited: Which of the chains that are flagged as going on are still worth the wait.
    """
    kernel, going = ensemble.kernel, np.ones(ensemble.chains, bool)
    assert isinstance(kernel, Stopping)
    while ensemble.steps < most and going.any():
        more = max(ensemble.steps // 4, max(earliest - ensemble.steps, 0) + _LEAST_STRETCH)
        window = ensemble.advance(
            min(more, most - ensemble.steps), label=label, active=going, hold=False
        )
        going = awaited(going & kernel.goes_on(window.moments.last))
    return Clocked(*ensemble.state)


def run_gathering(
    ensemble: Ensemble,
    label: str,
    most: int = limits.STEPS,
    thinned: float = THINNED,
    going: np.ndarray | None = None,
) -> PyTree:
    """Returns the states once all chains have stopped, or after `most` steps.

    No block waits for a few slow chains: those are gathered as they thin out. So the kernel must
    draw from a key that it keeps in its state. What it observes is whether it has stopped.

    Args:
        thinned: The share of the chains that must be left for them to be gathered again.
        going: Which chains have not stopped at the start; by default all.
    """
    gathered = ensemble.chains
    places, going = np.arange(gathered), np.ones(gathered, bool) if going is None else going.copy()
    while going.any() and ensemble.steps < most:
        if ensemble.width < gathered and going.sum() < thinned * gathered:
            order, gathered = np.argsort(~going, kind="stable"), int(going.sum())
            ensemble.state = _rows(ensemble.state, order)
            places, going = places[order], going[order]
        more = min(ensemble.steps // 8 + _LEAST_UNGATHERED, most - ensemble.steps)
        going &= ensemble.advance(more, label=label, active=going, hold=False).moments.last == 0
    return _rows(ensemble.state, np.argsort(places))


def _rows(states: PyTree, order: np.ndarray) -> PyTree:
    return jax.tree.map(lambda x: x[order], states)
