"""An ensemble of chains, which the cores, devices and processes advance block by block."""

import copy
import functools
import operator
import threading
import time
from collections.abc import Callable

import jax
import numpy as np

from jbea.core import limits
from jbea.core.draws import Key, fold, key_words
from jbea.core.kernel import Transition
from jbea.core.precision import DType, cast, float_type, working_in
from jbea.engine import deadline, progress
from jbea.engine.backend import local_backend
from jbea.engine.batching.chain import Leaves
from jbea.engine.batching.plan import Setup, planned
from jbea.engine.batching.program import BATCHINGS, Program
from jbea.engine.blocks import Blocks, numbered, unnumbered
from jbea.engine.checkpoint import journal
from jbea.engine.checkpoint.recognition import Recognition, compare_states, recognize, stored_width
from jbea.engine.cost import Budget, break_even
from jbea.engine.deadline import Interrupted
from jbea.engine.questions import scale_of
from jbea.engine.starts import Starts
from jbea.engine.window import Stretch, Tally, Window, window_of
from jbea.results import Arrays, Function, InputError, PyTree, count, one_of
from jbea.results.memory import require_memory

_LEG = 0.25  # seconds


class Ensemble:
    """Independent chains of one kernel. All analyses are written in terms of `advance`.

    Args:
        observe: `kernel, state -> pytree`, the quantities whose moments are kept.
        streams: Which stream of draws each chain takes, if not its own: chains with one stream
            share their random numbers.
        local: Whether this process runs all the chains, in place of its share.
        traced: Whether some stretches will keep a trace. Their program then serves the others too.
        brief: Whether the run may well be short. It then runs under `jax.vmap`, which takes one
            compilation and not two, until its steps are so many that chains last would have paid.
        many: As in `Backend.block_width`. Wider blocks take a program of their own.
    """

    def __init__(
        self,
        kernel: Transition,
        starts: Starts,
        *,
        key: Key,
        dtype: DType = None,
        batching: str | None = None,
        observe: Function | None = None,
        streams: np.ndarray | None = None,
        local: bool = False,
        traced: bool = False,
        brief: bool = False,
        many: bool = False,
    ) -> None:
        self.dtype, self.chains, self.steps = float_type(dtype), starts.chains, 0
        self._pace = 0.0  # the seconds that a step took in the last stretch
        self._taken = 0  # the steps of the stretch that is under way
        # What has yet to be done to the states, since replaying a checkpoint leaves them behind.
        self._owed: list[Callable[[Ensemble], object]] = []
        self._remember: Callable[[str, Callable[[], Arrays]], Arrays] = journal.remembered
        if batching is not None:
            one_of("batching", batching, BATCHINGS)
        self.kernel, self.starts, self._traced = kernel, starts, traced
        root, self.backend = key_words(key), local_backend(self.dtype)
        self.plan, setup = planned(kernel, starts, observe, self.dtype, self.backend)
        self._hosts, self._devices = 1 if local else jax.process_count(), len(self.backend.devices)
        each = -(-self.chains // (self._hosts * self._devices))
        with self.backend.tracing():
            width = self.backend.block_width(
                self.plan.cost, each, alone=not kernel.batched, many=many
            )
        self.scale = scale_of(self.backend)
        # A checkpoint keeps its own, which another machine or release may have chosen otherwise.
        width = stored_width() or width
        self.width = int(journal.noted("a width", lambda: {"width": np.array(width)})["width"])
        self.require_memory(self.chains)
        brief = brief and not batching
        batching = batching or self.backend.batching(self.width)
        streams = np.arange(self.chains) if streams is None else streams
        with working_in(self.dtype):
            self._break_even = break_even(self.plan.step.program, self.dtype) if brief else 0
            self._program = program = Program(self.plan, self.width, batching, self.backend)
            self._blocks = Blocks(self.chains, self.width, program.split, self.dtype, local=local)
            self._shared = jax.device_put(tuple(map(jax.tree.leaves, setup[:2])), program.shared)
            self._words = self._blocks.split(fold(root, streams).T)
            self._begin(setup, jax.tree.leaves(cast(starts.points, self.dtype)), streams)
            self._recognition: Recognition | None = None
            if journal.enrol(self):
                self._recognition = recognize(
                    self.plan, setup, self._blocks, self._block, self._trial
                )

    @property
    def batching(self) -> str:
        return self._program.batching

    @property
    def budget(self) -> Budget:
        return self.backend.budget(self.plan.cost.in_type(self.dtype), self.scale)

    def require_memory(self, chains: int, entries: int = 0) -> None:
        """Refuses a number of chains, or of trace entries for each, that would not fit."""
        what = f"{chains:,} chains" + (f" with {entries:,} trace entries" if entries else "")
        advice = "use fewer chains or a larger thin" if entries else "use fewer chains"
        passing = 16 * self.width * self.plan.cost.largest
        require_memory(chains * self.plan.footprint(entries) + passing, what, advice)
        share = chains * self.plan.footprint(0) / (self._hosts * self._devices)
        self.backend.require_memory(share, what, advice)
        count("chains", chains, most=limits.CHAINS)

    def _begin(self, setup: Setup, points: list[np.ndarray], streams: np.ndarray) -> None:
        compiled, blocks = self._program.start(), self._blocks
        shared, point = (
            (self._shared[0], jax.tree.leaves(setup.draw)),
            jax.tree.leaves(setup.position),
        )
        if points:
            positions = blocks.split(points)
        else:
            same = {n: x[None].repeat(blocks.rows.shape[1], 0) for n, x in numbered(point).items()}
            positions = [blocks.put(same, point)] * blocks.count

        def begin(index: int, stop: threading.Event) -> PyTree:
            return compiled(shared, positions[index], self._words[index])

        found = blocks.each(begin, self.backend.workers())
        self._states: list[Leaves] = [states for states, _ in found]
        refusals = blocks.whole(blocks.own([flags for _, flags in found]))
        for complaint, flags in unnumbered(refusals, self.plan.start.out[1]).items():
            if flags.any():
                where = f" (chain {streams[flags.argmax()]}, {flags.sum()} in all)"
                raise InputError(complaint if flags.all() else complaint + where)

    def _block(self, index: int) -> Arrays:
        return {name: array.copy() for name, array in numbered(self._states[index]).items()}

    def _trial(self, index: int, states: Arrays) -> Arrays | None:
        """One step of a block from these states, or None if its own are laid out otherwise."""
        own = self._states[index]
        layouts = ([(x.shape, x.dtype) for x in each.values()] for each in (states, numbered(own)))
        if operator.ne(*layouts):
            return None
        with working_in(self.dtype):
            return self._program.trial(self._shared, unnumbered(states, own), self._words[index])

    def record_step(self) -> None:
        """Stores a step by which a later call can tell whether its kernel is this one."""
        if self._recognition:
            self._recognition.record(self.steps + self._taken, self._block)

    @property
    def state(self) -> PyTree:
        """The states, in NumPy arrays with the chain axis first."""
        own = self._remember(f"the states of {self.chains} chains", self._present)
        return self.unnumbered(self._blocks.whole(own))

    @state.setter
    def state(self, state: PyTree) -> None:
        compare_states(state)
        with working_in(self.dtype):
            self._states = self._blocks.split(jax.tree.leaves(cast(state, self.dtype)))
        self._owed = []

    @property
    def behind(self) -> bool:
        """Whether the states at hand are older than `steps`."""
        return bool(self._owed)

    def _present(self) -> Arrays:
        self._catch_up()
        return self.snapshot()

    def _catch_up(self) -> None:
        owed, self._owed = self._owed, []
        for work in owed:
            work(self)

    def glimpse(self, chains: np.ndarray, summarize: Callable[[PyTree], Arrays]) -> Arrays:
        """A row for each of these chains, which `summarize` makes from their states."""

        def compute() -> Arrays:
            places = self._blocks.places(chains)
            return summarize(self.unnumbered({n: x[places] for n, x in self._present().items()}))

        return self._blocks.picked(journal.noted("a glimpse", compute), chains)

    def fork(self, change: Callable[[Arrays], Arrays] = dict) -> "Ensemble":
        """A copy to try things on, with the same draws. `change` takes the leaves by number."""
        fork = copy.copy(self)
        fork._remember, fork._recognition = journal.noted, None
        fork.restore(self.snapshot())
        fork._owed = [*self._owed, lambda own: own.restore(change(own.snapshot()))]
        return fork

    def unnumbered(self, leaves: Arrays) -> PyTree:
        structure = jax.tree.structure(self.plan.state)
        return jax.tree.unflatten(structure, unnumbered(leaves, self._states[0]))

    def snapshot(self) -> Arrays:
        return self._blocks.own(self._states)

    def restore(self, snapshot: Arrays) -> None:
        like, size = self._states[0], self._blocks.rows.shape[1]
        with working_in(self.dtype):
            self._states = [
                self._blocks.put({n: x[at : at + size] for n, x in snapshot.items()}, like)
                for at in range(0, self._blocks.rows.size, size)
            ]
        self._owed = []

    def advance(
        self,
        steps: int,
        *,
        thin: int | None = None,
        label: str = "running",
        active: np.ndarray | None = None,
        hold: bool = True,
    ) -> Window:
        """Takes `steps` more steps of every chain, or of those that `active` flags.

        The other chains stay as they are, and their rows of the window mean nothing. Without
        `hold` they may step with the rest of their block, which spares a copy of all states.
        """
        count("steps", self.steps + steps, most=limits.STEPS)
        self.require_memory(self.chains, steps // thin if thin else 0)
        flags = (np.ones(self.chains, bool) if active is None else active)[self._blocks.rows]
        flags = flags if hold else np.broadcast_to(flags.any(1, keepdims=True), flags.shape)
        stretch = Stretch(self.steps, steps, thin, label, flags)
        taken: list[Arrays] = []

        def compute() -> Arrays:
            taken.append(self._advance(stretch))
            return taken[0]

        own = self._remember(f"{steps} steps from {self.steps}", compute)
        if not taken:
            self._owed.append(lambda ensemble: ensemble._repeat(stretch))
        self.steps += steps
        return window_of(self.plan, steps, self._blocks.whole(own), self.dtype)

    def affordable(self, steps: int) -> int:
        """Returns as many of these further `steps` as the time limit leaves room for.

        Steps that a checkpoint holds cost nothing.
        """
        if journal.upcoming() or (found := deadline.affordable(steps, self._pace)) == steps:
            return steps
        journal.leave()
        return found

    def _leg(self, length: int, chains: int, *, timed: bool) -> int:
        """Returns the steps after which all blocks wait, for a save or a look at the time limit.

        Args:
            length: The steps in a chunk, of which a leg has a whole number.
            timed: Whether a leg of this stretch has shown its pace.
        """
        chunks: float = limits.STEPS
        if journal.active():  # by the work, on which all processes agree
            chunks = self.backend.leg_work / (self.plan.cost.in_type(self.dtype) * length * chains)
        if deadline.is_set() or (journal.active() and self._program.on_host and self._hosts == 1):
            chunks = min(chunks, _LEG / (self._pace * length)) if timed and self._pace else 1
        return length * max(int(chunks), 1)

    def _repeat(self, stretch: Stretch) -> None:
        with journal.repeating(stretch.steps):
            self._advance(stretch)

    def _advance(self, stretch: Stretch) -> Arrays:
        start, steps, thin, label, flags = stretch
        program, blocks, every = self._program, self._blocks, thin or 1
        shape, entries = (blocks.count, self._devices, self.width), steps // thin if thin else 0
        tally, first = Tally(self.plan, shape, entries, self.dtype), 0
        saved = journal.resume()
        self._catch_up()
        if saved:
            first, tally.arrays, before = saved
        else:  # chains that share a block with others step too, and are then put back
            before = self.snapshot() if (flags.any(1) & ~flags.all(1)).any() else {}

        length = min(program.length, (program.rows - 1) * thin) if thin else program.length
        sizes = program.sizes(length + steps % length if steps > length else steps, length)
        with working_in(self.dtype):
            trial = self._shared, self._states[0], self._words[0]
            traced = bool(thin) or self._traced
            if (start + steps) * self.chains < self._break_even:
                compiled = {n: program.under_vmap(n, traced=traced).result() for n in sizes}
            else:
                compiled = {n: program.chunk(*trial, n, traced=traced) for n in sizes}
        for each in compiled.values():
            self.backend.require_room(each, min(blocks.count, self.backend.workers()))
        report = progress.stage(label, steps - first, int(flags.any(1).sum()))

        def advance(done: int, end: int, index: int, stop: threading.Event) -> None:
            for size in program.sizes(end - done, length) if flags[index].any() else ():
                if stop.is_set():
                    return
                schedule = np.array([start + done, size, every, every - done % every], "int32")
                self._states[index], summary = compiled[size](
                    (self._shared, schedule), self._states[index], self._words[index]
                )
                tally.add(index, done, size, every, summary)
                done += size
                report(size)

        began, done = time.monotonic(), first
        while done < steps:
            self._taken = done
            deadline.require(self._pace)
            if journal.pause(done, tally.arrays, before):
                self.steps += done
                alone = done and self._hosts == 1
                rows = blocks.whole(tally.rows()) if alone else None
                seen = window_of(self.plan, done, rows, self.dtype) if rows else None
                raise Interrupted(self.steps, seen)
            end = min(done + self._leg(length, flags.size, timed=done > first), steps)
            blocks.each(functools.partial(advance, done, end), self.backend.workers())
            done, self._pace = end, (time.monotonic() - began) / (end - first)
        if before:
            after, moved = self.snapshot(), flags.ravel()
            self.restore({n: np.where(moved, x.T, before[n].T).T for n, x in after.items()})
        self._taken = steps
        self.record_step()
        self._taken = 0
        return tally.rows()
