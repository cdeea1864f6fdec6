"""An ensemble of chains, which the cores, devices and processes advance block by block."""

import copy
import functools
import operator
import re
import threading
from collections.abc import Callable

import jax
import numpy as np

from jbea.core import limits
from jbea.core.draws import Key, fold, key_words
from jbea.core.kernel import Transition
from jbea.core.precision import DType, cast, float_type, working_in
from jbea.engine import defaults, progress
from jbea.engine.backend import local_backend
from jbea.engine.batching.chain import Leaves
from jbea.engine.batching.plan import Setup, planned
from jbea.engine.batching.program import BATCHINGS, Program
from jbea.engine.blocks import Blocks, numbered, unnumbered
from jbea.engine.checkpoint import journal
from jbea.engine.checkpoint.recognition import FIRST_STEP, Recognition
from jbea.engine.cost import Budget
from jbea.engine.starts import Starts
from jbea.engine.window import Tally, Window, window_of
from jbea.results import Arrays, Function, InputError, PyTree, count, one_of
from jbea.results.memory import require_memory


def stored_chains() -> int | None:
    """Of the ensemble that a checkpoint holds next."""
    found = re.fullmatch(FIRST_STEP.format(r"(\d+)"), journal.upcoming())
    return int(found[1]) if found else None


class Ensemble:
    """Independent chains of one kernel. All analyses are written in terms of `advance`.

    Args:
        observe: `kernel, state -> pytree`, the quantities whose moments are kept.
        streams: Which stream of draws each chain takes, if not its own: chains with one stream
            share their random numbers.
        local: Whether this process runs all the chains, in place of its share.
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
    ) -> None:
        self.dtype, self.chains, self.steps = float_type(dtype), starts.chains, 0
        self._held = 0  # the steps that the states have taken: a replay takes none
        self._taken = 0  # and those of the stretch that is under way
        self._remember: Callable[[str, Callable[[], Arrays]], Arrays] = journal.remembered
        if batching is not None:
            one_of("batching", batching, BATCHINGS)
        root, self.backend = key_words(key), local_backend(self.dtype)
        self.plan, setup = planned(kernel, starts, observe, self.dtype, self.backend)
        self._hosts, self._devices = 1 if local else jax.process_count(), len(self.backend.devices)
        each = -(-self.chains // (self._hosts * self._devices))
        with self.backend.tracing():
            width = self.backend.block_width(self.plan.cost, each, alone=not kernel.batched)
        self.scale = defaults.scale_of(self.backend)
        # It may depend on the memory of the machine that began a checkpoint.
        self.width = int(journal.noted("a width", lambda: {"width": np.array(width)})["width"])
        self.require_memory(self.chains)
        batching = batching or self.backend.batching(self.width)
        streams = np.arange(self.chains) if streams is None else streams
        with working_in(self.dtype):
            self._program = program = Program(self.plan, self.width, batching, self.backend)
            self._blocks = Blocks(self.chains, self.width, program.split, self.dtype, local=local)
            self._shared = jax.device_put(tuple(map(jax.tree.leaves, setup[:2])), program.shared)
            self._words = self._blocks.split(fold(root, streams).T)
            self._begin(setup, jax.tree.leaves(cast(starts.points, self.dtype)), streams)
            self._recognition: Recognition | None = None
            if journal.enrol(self):
                self._recognition = self._recognize(setup)

    @property
    def batching(self) -> str:
        return self._program.batching

    @property
    def budget(self) -> Budget:
        return self.backend.budget(self.plan.cost.in_type(self.dtype), self.scale)

    def require_memory(self, chains: int, entries: int = 0) -> None:
        """Refuses a number of chains, or of trace entries for each, that would not fit."""
        what = f"{chains:,} chains" + (f" with {entries:,} trace entries" if entries else "")
        advice = "use fewer chains" + " or a larger thin" * (entries > 0)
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
                raise InputError(complaint + where * (not flags.all()))

    def _recognize(self, setup: Setup) -> Recognition:
        """If one process cannot use its stored steps, none does: they must go on together."""
        blocks, found, doubt = self._blocks, None, None
        try:
            found = Recognition(
                self.plan, setup, self._block, self._trial, self.chains, blocks.rows.shape
            )
        except journal.InapplicableError as error:
            doubt = error
        usable = blocks.whole({"usable": np.full(blocks.rows.size, found is not None)})["usable"]
        if found is None or not usable.all():
            raise doubt or journal.InapplicableError("another process cannot use its part")
        return found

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
            self._recognition.record(self._held + self._taken, self._block)

    @property
    def state(self) -> PyTree:
        """The states, in NumPy arrays with the chain axis first."""
        own = self._remember(f"the states of {self.chains} chains", self._present)
        return self.unnumbered(self._blocks.whole(own))

    @state.setter
    def state(self, state: PyTree) -> None:
        with working_in(self.dtype):
            self._states = self._blocks.split(jax.tree.leaves(cast(state, self.dtype)))
        self._held = self.steps

    def _present(self) -> Arrays:
        self._require_states()
        return self.snapshot()

    def _require_states(self) -> None:
        if self._held != self.steps:
            raise journal.InapplicableError(
                f"it holds no states after {self.steps:,} steps to go on from"
            )

    def glimpse(self, chains: np.ndarray, summarize: Callable[[PyTree], Arrays]) -> Arrays | None:
        """A row for each of these chains, made from their states.

        None if the steps so far were replayed from a checkpoint that holds no such note.
        """

        def compute() -> Arrays:
            if self._held != self.steps:
                return {}
            places = self._blocks.places(chains)
            return summarize(self.unnumbered({n: x[places] for n, x in self.snapshot().items()}))

        own = journal.noted("a glimpse", compute)
        everywhere = self._blocks.whole({"known": np.full(self._blocks.rows.size, bool(own))})
        return self._blocks.picked(own, chains) if everywhere["known"].all() else None

    def fork(self, change: Callable[[Arrays], Arrays] = dict) -> "Ensemble":
        """A copy to try things on, with the same draws. `change` takes the leaves by number.

        After a replay it begins where the states were last at hand.
        """
        fork = copy.copy(self)
        fork.steps, fork._remember, fork._recognition = self._held, journal.noted, None
        fork.restore(change(self.snapshot()))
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
        self._held = self.steps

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
        compute = functools.partial(self._advance, steps, thin, label, flags)
        own = self._remember(f"{steps} steps from {self.steps}", compute)
        self.steps += steps
        return window_of(self.plan, steps, self._blocks.whole(own), self.dtype)

    def _advance(self, steps: int, thin: int | None, label: str, flags: np.ndarray) -> Arrays:
        program, blocks, every = self._program, self._blocks, thin or 1
        shape, entries = (blocks.count, self._devices, self.width), steps // thin if thin else 0
        tally, first = Tally(self.plan, shape, entries, self.dtype), 0
        before = self.snapshot() if (flags.any(1) & ~flags.all(1)).any() else {}
        if saved := journal.resume():
            first, tally.arrays, before = saved
        self._require_states()

        length = min(program.length, (program.rows - 1) * thin) if thin else program.length
        with working_in(self.dtype):
            trial = self._shared, self._states[0], self._words[0]
            compiled = {
                size: program.chunk(*trial, size, traced=bool(thin))
                for size in program.sizes(
                    length + steps % length if steps > length else steps, length
                )
            }
        for each in compiled.values():
            self.backend.require_room(each, min(blocks.count, self.backend.workers()))
        report = progress.stage(label, steps - first, int(flags.any(1).sum()))

        def advance(done: int, end: int, index: int, stop: threading.Event) -> None:
            for size in program.sizes(end - done, length) if flags[index].any() else ():
                if stop.is_set():
                    return
                schedule = np.array([self.steps + done, size, every, every - done % every], "int32")
                self._states[index], summary = compiled[size](
                    (self._shared, schedule), self._states[index], self._words[index]
                )
                tally.add(index, done, size, every, summary)
                done += size
                report(size)

        # Blocks wait for each other only where a checkpoint may be saved.
        work = self.plan.cost.in_type(self.dtype) * length * flags.size
        leg = length * max(int(self.backend.leg_work / work), 1) if journal.active() else steps
        for done in range(first, steps, leg):
            self._taken = done
            if journal.pause(done, tally.arrays, before):
                self.steps = self._held = self.steps + done
                alone = done and self._hosts == 1
                rows = blocks.whole(tally.rows()) if alone else None
                seen = window_of(self.plan, done, rows, self.dtype) if rows else None
                raise journal.Interrupted(self.steps, seen)
            blocks.each(
                functools.partial(advance, done, min(done + leg, steps)), self.backend.workers()
            )
        if before:
            after, moved = self.snapshot(), flags.ravel()
            self.restore({n: np.where(moved, x.T, before[n].T).T for n, x in after.items()})
        self._held, self._taken = self._held + steps, 0
        self.record_step()
        return tally.rows()
