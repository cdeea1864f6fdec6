"""Runs side by side, with an objective that JAX compiles or with one that the host calls."""

import typing
from collections.abc import Callable

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import ScalarFunction, attributing_errors
from jbea.core.draws import fold, key_words, wrap
from jbea.core.kernel import Transition
from jbea.core.precision import cast
from jbea.core.pytree import like, pytree, static
from jbea.core.vectors import shaped
from jbea.engine.backends.backend import CPU, NARROWEST, local_backend, traced_for
from jbea.engine.batching.once import compiled
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.inference.minimizing.restart import Minimizer, Restart
from jbea.results import InputError, PyTree


@pytree
class Objective:
    """A function of a pytree, as one of rows of numbers."""

    function: ScalarFunction
    like: PyTree

    def traced(self, x: Array) -> Array:
        unravel = ravel_pytree(self.like)[1]
        return jax.vmap(lambda row: self.function(unravel(row)))(x)

    def on_host(self, row: np.ndarray) -> float:
        with attributing_errors(self.function.label):
            value = np.asarray(self.function.function(shaped(row.copy(), self.like)))
        if value.size != 1 or value.dtype.kind not in "biuf":
            found = f"shape {value.shape}" if value.size != 1 else repr(value.item())
            raise InputError(f"{self.function.label} must return one real number, got {found:.60}")
        return float(value.item())


@pytree
class Minimizing(Transition[Restart]):
    name = "minimize"

    minimizer: Minimizer
    objective: Objective
    many: bool = static()

    @property
    def batched(self) -> bool:
        return self.many or not isinstance(traced_for(), CPU)

    def position(self, state: Restart) -> Array:
        return state.position

    def init(self, position: Array, key: Array) -> Restart:
        return self.minimizer.init(position, key)

    def step(self, state: Restart, key: Array) -> Restart:
        state = self.minimizer.ask(state, key)
        return self.minimizer.tell(state, self.objective.traced(state.asked[1]))

    def observe(self, state: Restart) -> Array:
        return state.record.stop


class Compiled:
    """Attributes:
    record: Of all runs, in NumPy arrays.
    population: Evaluations in one generation of one run.
    """

    def __init__(self, minimizer: Minimizer, objective: Objective, u: np.ndarray, key: int) -> None:
        kernel = Minimizing(minimizer, objective, len(u) >= NARROWEST)
        self._ensemble = Ensemble(kernel, Starts(None, u, None, len(u)), key=key, dtype="float64")
        self.record: PyTree = self._ensemble.state.record
        self.population = self._ensemble.plan.state.asked[0].shape[0]

    def advance(self, most: int) -> None:
        """Takes at least one generation, and at most `most`."""
        steps = min(most, max(self._ensemble.steps // 8, 8))
        self._ensemble.advance(steps, label=f"minimizing, population {self.population}")
        self.record = self._ensemble.state.record


@compiled
def _first(minimizer: Minimizer, u: Array, words: Array) -> Restart:
    def one(u: Array, words: Array) -> Restart:
        return _ask(minimizer, minimizer.init(u, wrap(words)), words)

    return jax.vmap(one)(u, words)


def _ask(minimizer: Minimizer, state: Restart, words: Array) -> Restart:
    return minimizer.ask(state, jax.random.fold_in(wrap(words), state.record.generations))


@compiled
def _next(minimizer: Minimizer, states: Restart, values: Array, words: Array) -> Restart:
    def one(state: Restart, values: Array, words: Array) -> Restart:
        return typing.cast(
            Restart, like(_ask(minimizer, minimizer.tell(state, values), words), state)
        )

    return jax.vmap(one)(states, values, words)


class Hosted:
    """The same, for use inside `working_in("float64")`. A run that has stopped costs nothing."""

    def __init__(
        self, minimizer: Minimizer, evaluate: Callable[[np.ndarray], float], u: np.ndarray, key: int
    ) -> None:
        inputs = cast((minimizer, fold(key_words(key), np.arange(len(u))).T), "float64")
        self._minimizer, self._words = jax.device_put(inputs, local_backend("float64").devices[0])
        self._states, self._evaluate = _first(self._minimizer, u, self._words), evaluate
        self.record: PyTree = jax.tree.map(np.asarray, self._states.record)
        self.population = self._states.asked[0].shape[1]

    def advance(self, most: int) -> None:
        x = np.asarray(self._states.asked[1])
        values = np.zeros(x.shape[:2])
        for run in np.flatnonzero(self.record.stop == 0):
            values[run] = [self._evaluate(row) for row in x[run]]
        self._states = _next(self._minimizer, self._states, values, self._words)
        self.record = jax.tree.map(np.asarray, self._states.record)
