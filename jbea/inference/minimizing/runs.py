"""The runs of a minimization, side by side, with an objective that is compiled or on the host."""

import typing
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import name_of
from jbea.core.draws import fold, key_words, wrap
from jbea.core.kernel import Transition
from jbea.core.precision import cast
from jbea.core.pytree import is_float, like, pytree, replace, select, static
from jbea.engine.backend import CPU, NARROWEST, local_backend, traced_for
from jbea.engine.batching.once import compiled
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.es.located import Located, Location, best_row
from jbea.es.sampling import with_float32_draws
from jbea.es.stopping import RULES, Progress, has_diverged, no_progress, progressed
from jbea.inference.minimizing.box import Box
from jbea.inference.minimizing.objective import Objective
from jbea.results import PyTree

STOPS = ("budget", "goal", "diverged", "breakdown", *RULES)  # the first, of a run that goes on
_WIDEST = 2  # times a closed box: a population that has spread further is begun anew
_FIRST = 2**32 - 1  # the stream of a first state, beside those of the generations


class Record(NamedTuple):
    """What one run has found."""

    u: Array  # the best point, in the box's coordinates
    x: Array
    value: Array
    highest: Array
    stop: Array  # an index into STOPS
    generations: Array
    nan: Array


class Restart(NamedTuple):
    """The state of one run."""

    position: Array  # where the run began
    search: PyTree
    record: Record
    asked: tuple[Array, Array]  # the candidates, as u and as x
    progress: Progress


@pytree
class Minimizer:
    """Ask and tell, so that the objective may be evaluated in compiled code or on the host."""

    strategy: PyTree
    box: Box
    resolution: PyTree  # a step this small in every coordinate ends a run
    goal: PyTree

    @property
    def rule(self) -> Located:
        return Located(with_float32_draws(as_strategy(self.strategy)))

    def init(self, u: Array, key: Array) -> Restart:
        with attributing_errors(f"the strategy `{name_of(self.strategy)}`"):
            search = self.rule.first_state(u, jnp.ones(()), jax.random.fold_in(key, _FIRST))
            candidates = jax.eval_shape(lambda: self.rule.ask(search, key)[0])
        none, far, rows = jnp.int32(0), jnp.full((), jnp.inf, u.dtype), jnp.zeros_like(candidates)
        record = Record(u, self.box.point(u), far, -far, none, none, none)
        return Restart(u, search, record, (rows, rows), no_progress(u.dtype))

    def ask(self, state: Restart, key: Array) -> Restart:
        u, search = self.rule.ask(state.search, key)
        u = lax.optimization_barrier(u)
        return state._replace(search=search, asked=(u, lax.optimization_barrier(self.box.point(u))))

    def tell(self, state: Restart, raw: Array) -> Restart:
        """Updates the strategy and the record, and tests each reason to stop."""
        (u, x), old = state.asked, state.record
        values = jnp.where(jnp.isnan(raw) | ~jnp.isfinite(x).all(1), jnp.inf, raw)
        values = lax.optimization_barrier(values)
        progress, ended = progressed(state.progress, state.search.mean, u, values, self.resolution)
        better = values.min() < old.value
        record = Record(
            u=jnp.where(better, best_row(u, values), old.u),
            x=jnp.where(better, best_row(x, values), old.x),
            value=progress.lowest,
            highest=progress.highest,
            stop=old.stop,
            generations=old.generations + 1,
            nan=old.nan + jnp.sum(jnp.isnan(raw), dtype=jnp.int32),
        )
        search = self._next(state, values, record, progress.constant)
        floats = [leaf for leaf in jax.tree.leaves(search) if is_float(leaf)]
        reasons = [
            (record.value <= self.goal) & (self.goal > -jnp.inf),
            (record.value == -jnp.inf) | has_diverged(record.u, state.position),
            jnp.array([jnp.isnan(leaf).any() for leaf in floats]).any(),
            *ended,
        ]
        record = record._replace(stop=jnp.select(reasons, list(range(1, len(STOPS))), 0))
        record = select(old.stop > 0, old, like(record, old))
        new = Restart(state.position, search, record, state.asked, progress)
        return typing.cast(Restart, jax.tree.map(_without_nan, new))

    def _next(self, state: Restart, values: Array, record: Record, constant: Array) -> PyTree:
        """Returns the strategy's update, unless all values tie, which tells it nothing.

        A run that has seen one value only stays, and tries each scale in turn. One that has
        strayed onto a plateau, or where all is NaN, returns to its best point.
        """
        search = self.rule.tell(state.search, values)
        lost = (values.min() == values.max()) & (values.min() > record.value) & (len(values) > 1)
        scale = (1 << (record.generations % 8)) / 4
        # Steps wider than a closed box only land on its mirror images, and would grow unchecked.
        room = (self.box.high - self.box.low) / self.box.unit
        spread = jnp.sqrt(jnp.mean(((state.asked[0] - state.search.mean) * (1 / room)) ** 2))
        sigma = search.sigma / jnp.where(jnp.isfinite(room).all(), jnp.maximum(4 * spread, 1), 1)
        mean = jnp.select([constant, lost], [state.position, record.u], search.mean)
        sigma = jnp.select([constant, lost], [scale, state.search.sigma / 2], sigma)
        if not isinstance(search, Location):
            return replace(search, mean=mean, sigma=sigma)

        # Any other state can only be begun anew. The last candidates give it draws of its own.
        wide = jnp.isfinite(room).all() & (spread > _WIDEST)
        seed = lax.bitcast_convert_type(state.asked[0].sum().astype(np.float32), np.uint32)
        key = jax.random.fold_in(jax.random.key(0), seed)
        anew = self.rule.first_state(jnp.where(wide, record.u, mean), sigma, key)
        return select(constant | lost | wide, anew, like(search, anew))


def _without_nan(leaf: Array) -> Array:
    """The engine would undo a step that ends in NaN, and with it the reason to stop."""
    return jnp.where(jnp.isnan(leaf), 0, leaf) if is_float(leaf) else leaf


def _without_candidates(state: Restart) -> Restart:
    """Keeps only their number, so that the engine need not copy and check them in each step."""
    none = state.asked[0][:, :0]
    return state._replace(asked=(none, none))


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
        return _without_candidates(self.minimizer.init(position, key))

    def step(self, state: Restart, key: Array) -> Restart:
        state = self.minimizer.ask(state, key)
        values = self.objective.traced(state.asked[1])
        return _without_candidates(self.minimizer.tell(state, values))

    def observe(self, state: Restart) -> Array:
        return state.record.stop


class CompiledRuns:
    """Runs whose objective is compiled with the strategy.

    Attributes:
        record: The `Record` of all runs, in NumPy arrays.
        population: The evaluations in one generation of one run.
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


class HostRuns:
    """Runs whose objective is called on the host. They have the members of `CompiledRuns`.

    Use them inside `working_in("float64")`. A run that has stopped costs no more evaluations.
    """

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
