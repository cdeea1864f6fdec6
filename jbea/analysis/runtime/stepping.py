"""Legs whose function is evaluated outside the strategy's program, once in each generation.

So the function may run on the host, and one program of a strategy serves every function.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.runtime.race import Race, Raced, evaluated_outside, per_generation
from jbea.analysis.runtime.restarts import Leg, Legs, leg_of
from jbea.core.draws import fold, key_words, wrap
from jbea.core.precision import cast, working_in
from jbea.core.pytree import as_floats, like, select
from jbea.core.tracing import Trace
from jbea.core.vectors import flat
from jbea.engine.backend import local_backend
from jbea.engine.batching.once import executable
from jbea.engine.batching.plan import WORDS, drawn_start
from jbea.engine.starts import Starts
from jbea.results import Function, PyTree
from jbea.results.memory import require_memory

_POINTS = 4096  # in a generation of a block of runs, unless one run has more
_ELEMENTS = 2**22  # in the matrices of a block, if each run has one
_BYTES = 64  # for each coordinate of a candidate, with the copies that a generation makes

# From the numbers of some runs and a point for each: the values, and those that count for targets.
Evaluate = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Asked(NamedTuple):
    """A run that waits for the values of its candidates."""

    run: Raced
    candidates: Array
    search: PyTree


def _first(race: Race, draw: Function | None, start: PyTree, words: Array, allowed: Array) -> Asked:
    position = as_floats(drawn_start(draw, start, words))
    run = race.init(position, wrap(words))._replace(allowed=allowed, stopped=allowed == 0)
    return Asked(run, *race.ask(run))


def _next(race: Race, asked: Asked, values: Array) -> Asked:
    told = race.tell(asked.run, asked[1:], *values)
    run = select(asked.run.stopped, asked.run, like(told, asked.run))
    return Asked(run, *race.ask(run))


def _generation(race: Race, *start: PyTree) -> Asked:
    """Returns a run after its first generation, which has the types that all later ones have."""
    first = _first(race, *start)
    values = jnp.zeros((2, len(first.candidates)), first.candidates.dtype)
    return _next(race, first, values)


class Stepper:
    """The two programs of a strategy: one begins a block of runs, and one takes a generation.

    Args:
        start: Something in the shape of one.
        device: The number of the device that it runs on.

    Attributes:
        traces: Of one run, which show all that it computes from the `numbers`.
    """

    def __init__(
        self, race: Race, starts: Starts, start: PyTree, dtype: str, device: int = 0
    ) -> None:
        self._dtype, self._device, self._starts = dtype, device, cast(starts[:3], dtype)
        self.race = cast(evaluated_outside(race), dtype)
        self._each, dim = per_generation(self.race, start), flat(start).size
        size = self._each + race.remembers
        require_memory(_BYTES * size * dim, f"{size:,} candidates", "use a smaller population")
        self.width = max(min(starts.chains, _POINTS // size, _ELEMENTS // dim**2), 1)
        position = None if starts.draw else cast(start, dtype)
        given = self.race, self._starts[2], position, WORDS, np.int32(0)
        with working_in(dtype), local_backend(dtype).tracing():
            one = Trace(_generation, *given).out
            first = Trace(lambda *given: like(_first(*given), one), *given)
            values = np.zeros((2, size), dtype)
            later = Trace(lambda *given: like(_next(*given), one), self.race, one, values)
        self.traces, self._given, self._one = (first, later), given, one
        self.numbers = jax.tree.leaves((self.race, self._starts))
        self._programs: tuple[Function, Function] | None = None

    def compile(self) -> None:
        """Begins to compile the programs, if that has not been done."""
        if self._programs:
            return
        first, later = self.traces

        def block(tree: PyTree) -> PyTree:
            return jax.tree.map(
                lambda x: jax.ShapeDtypeStruct((self.width, *x.shape), x.dtype), tree
            )

        def advance(race: Race, asked: Asked, values: Array) -> tuple[list[Array], Array, Array]:
            after = jax.vmap(later, (None, 0, 0))(race, asked, values)
            return jax.tree.leaves(after), after.candidates, after.run.stopped

        values = np.zeros((2, len(self._one.candidates)), self._dtype)
        begin = jax.vmap(first, (None, None, 0, 0, 0))
        of_begin = *self._given[:2], *block(self._given[2:])
        of_advance = jax.tree.leaves(self.race), jax.tree.leaves(block(self._one)), block(values)
        with working_in(self._dtype):
            self._programs = (
                executable(begin, of_begin, "quick", self._device),
                executable(advance, of_advance, "plain", self._device),
            )

    def leg(
        self, evaluate: Evaluate, seed: int, allowed: np.ndarray, report: Callable[[int], None]
    ) -> Leg:
        """Takes a leg of each run that is `allowed` any evaluations. The other rows mean nothing.

        Args:
            report: Is told the number of evaluations, as they are made.
        """
        self.compile()
        going, blocks = np.flatnonzero(allowed), []
        for at in range(0, len(going), self.width):
            runs = going[at : at + self.width]
            padded = np.pad(runs, (0, self.width - len(runs)), "edge")
            own = np.pad(allowed[runs], (0, self.width - len(runs)))
            with working_in(self._dtype):
                last = self._block(evaluate, padded, fold(key_words(seed), padded).T, own, report)
            blocks.append(leg_of(last, self.race, self._each))
        places = np.searchsorted(going, np.arange(len(allowed))).clip(max=len(going) - 1)
        return Leg(*(np.concatenate(parts)[places] for parts in zip(*blocks, strict=True)))

    def _block(
        self,
        evaluate: Evaluate,
        runs: np.ndarray,
        words: np.ndarray,
        allowed: np.ndarray,
        report: Callable[[int], None],
    ) -> Raced:
        assert self._programs, "compile comes first"
        (begin, advance), (point, points, draw) = self._programs, self._starts
        positions = jax.tree.map(lambda x: x[runs], points)
        if point is not None:
            positions = jax.tree.map(lambda x: x[None].repeat(len(runs), 0), point)
        asked = begin(self.race, draw, positions, words, allowed)
        state, candidates, stopped = jax.tree.leaves(asked), asked.candidates, asked.run.stopped
        constants = jax.device_put(jax.tree.leaves(self.race), candidates.sharding)
        order, before = np.arange(1, candidates.shape[1] + 1), None
        while not (stopped := np.asarray(stopped)).all():
            x, values = np.asarray(candidates), np.full((len(runs), 2, len(order)), np.inf)
            wanted = ~stopped[:, None] & (order[None] <= allowed[:, None])
            if before and self.race.remembers:
                known, values[:, :, 0] = _remembered(x[:, 0], *before)
                wanted[:, 0] &= ~known
            rows, columns = np.nonzero(wanted)
            values[rows, 0, columns], values[rows, 1, columns] = evaluate(runs[rows], x[wanted])
            state, candidates, stopped = advance(constants, state, values.astype(self._dtype))
            order, before = order + self._each, (x, values)
            report(len(rows))
        return jax.tree.unflatten(jax.tree.structure(asked), state).run  # type: ignore[no-any-return]


def _remembered(
    parents: np.ndarray, candidates: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns which parents were among the last `candidates`, and the values that they had."""
    same = (candidates == parents[:, None]).all(2)
    return same.any(1), values[np.arange(len(same)), :, same.argmax(1)]


def stepped_legs(
    steppers: Callable[[int], Stepper], evaluate: Evaluate, report: Callable[[int], None]
) -> Legs:
    """`steppers` gives the programs after so many doublings of the population."""
    return lambda doublings, seed, allowed: steppers(doublings).leg(evaluate, seed, allowed, report)
