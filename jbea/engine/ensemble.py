"""An ensemble of chains, which the cores, devices and processes advance block by block."""

import functools
import threading
from typing import Any

import jax
import numpy as np

from jbea.engine import journal, machine, progress
from jbea.engine.blocks import Blocks, numbered, unnumbered
from jbea.engine.draws import fold, key_words
from jbea.engine.hosts import Arrays
from jbea.engine.kernel import as_kernel
from jbea.engine.plan import Plan, Setup
from jbea.engine.precision import cast, float_type, working_in
from jbea.engine.program import BATCHINGS, agreement, plan_for, program_for
from jbea.engine.pytree import PyTree, as_pytree, name_of
from jbea.engine.starts import Starts
from jbea.engine.window import Tally, Window, window_of
from jbea.results.errors import InputError, count, one_of

MOST_STEPS = 2**31 - 1


def planned(kernel: Any, starts: Starts, observe: Any, dtype: str) -> tuple[Plan, Setup]:
    """The plan, and the arrays that it was made for."""
    if observe is not None and not callable(observe):
        raise InputError(f"observe must be a function, got {type(observe).__name__}")
    point = starts.point if starts.points is None else jax.tree.map(lambda x: x[0], starts.points)
    setup = cast(Setup(as_kernel(kernel), as_pytree(observe), starts.draw, point), dtype)
    with working_in(dtype):
        return plan_for(setup), setup


class Ensemble:
    """Independent chains of one kernel. All analyses are written in terms of `advance`.

    Args:
        observe: `state -> pytree`, the quantities whose moments are kept.
        streams: Which stream of draws each chain takes, if not its own: chains with one stream
            share their random numbers.
        devices: Those to use, if not all of this process.
        local: Whether this process runs all the chains, in place of its share.
    """

    def __init__(
        self,
        kernel: Any,
        starts: Starts,
        *,
        key: Any,
        dtype: Any = None,
        batching: str | None = None,
        observe: Any = None,
        streams: np.ndarray | None = None,
        devices: list[Any] | None = None,
        local: bool = False,
    ) -> None:
        self.dtype, self.chains, self.steps = float_type(dtype), starts.chains, 0
        if batching is not None:
            one_of("batching", batching, BATCHINGS)
        root, used = key_words(key), tuple(devices or jax.local_devices())
        self.plan, setup = planned(kernel, starts, observe, self.dtype)
        self._hosts, self._devices = 1 if local else jax.process_count(), len(used)
        each = -(-self.chains // (self._hosts * len(used)))
        alone = not getattr(setup.kernel, "batched", True)
        self.width = machine.block_width(self.plan.cost, each, alone=alone)
        self.require_memory(self.chains)
        if batching is None:
            wide = machine.on_cpu() and self.width >= machine.NARROWEST
            batching = "chains_last" if wide else "vmap"
        streams = np.arange(self.chains) if streams is None else streams
        with working_in(self.dtype):
            self._program = program = program_for(self.plan, self.width, batching, used)
            self._blocks = Blocks(self.chains, self.width, program.split, self.dtype, local=local)
            self._shared = jax.device_put((setup.kernel, setup.observe), program.shared)
            self._words = self._blocks.split(fold(root, streams).T)
            self._begin(setup, cast(starts.points, self.dtype), streams)
            if journal.enrol(self):
                self._recognize(name_of(setup.kernel))

    @property
    def batching(self) -> str:
        return self._program.batching

    @property
    def work(self) -> float:
        """Elementwise operations in one step of one chain: a yardstick for budgets."""
        return 256 + self.plan.cost.work * (3 if self.dtype == "float64" else 1)

    def require_memory(self, chains: int, entries: int = 0) -> None:
        """Refuses a number of chains, or of trace entries for each, that would not fit."""
        what = f"{chains:,} chains" + (f" with {entries:,} trace entries" if entries else "")
        advice = "use fewer chains" + " or a larger thin" * (entries > 0)
        passing = 16 * self.width * self.plan.cost.largest
        machine.require_memory(chains * self.plan.footprint(entries) + passing, what, advice)
        share = chains * self.plan.footprint(0) / (self._hosts * self._devices)
        machine.require_memory(share, what, advice, on_device=True)
        count("chains", chains)

    def _begin(self, setup: Setup, points: PyTree, streams: np.ndarray) -> None:
        compiled, blocks = self._program.start().result(), self._blocks
        if points is None:
            span = blocks.rows.shape[1]
            same = {n: x[None].repeat(span, 0) for n, x in numbered(setup.position).items()}
            positions = [blocks.put(same, setup.position)] * blocks.count
        else:
            positions = blocks.split(points)

        def begin(index: int, stop: threading.Event) -> Any:
            return compiled((self._shared[0], setup.draw), positions[index], self._words[index])

        self._states, refusals = map(list, zip(*blocks.each(begin), strict=True))
        for complaint, flags in unnumbered(blocks.whole(blocks.own(refusals)), refusals[0]).items():
            if flags.any():
                where = f" (chain {streams[flags.argmax()]}, {flags.sum()} in all)"
                raise InputError(complaint + where * (not flags.all()))

    def _recognize(self, name: str) -> None:
        """Settings cannot tell that a function was edited since a checkpoint, but a step can."""
        now = self._program.trial(self._shared, self._states[0], self._words[0])
        then = journal.remembered(f"a first step of {self.chains} chains", lambda: now)
        if [x.shape for x in then.values()] != [x.shape for x in now.values()] or (
            agreement(now, then) < 0.98
        ):
            raise journal.mismatch(f"`{name}`, or a function in it, now takes another first step")

    @property
    def state(self) -> PyTree:
        """The states, in NumPy arrays with the chain axis first."""
        own = journal.remembered(f"the states of {self.chains} chains", self.snapshot)
        return self.unnumbered(self._blocks.whole(own))

    @state.setter
    def state(self, state: PyTree) -> None:
        with working_in(self.dtype):
            self._states = self._blocks.split(cast(state, self.dtype))

    def unnumbered(self, leaves: Arrays) -> PyTree:
        return unnumbered(leaves, self._states[0])

    def snapshot(self) -> Arrays:
        return self._blocks.own(self._states)

    def restore(self, snapshot: Arrays) -> None:
        like, size = self._states[0], self._blocks.rows.shape[1]
        with working_in(self.dtype):
            self._states = [
                self._blocks.put({n: x[at : at + size] for n, x in snapshot.items()}, like)
                for at in range(0, self._blocks.rows.size, size)
            ]

    def advance(
        self,
        steps: int,
        *,
        thin: int | None = None,
        label: str = "running",
        active: np.ndarray | None = None,
    ) -> Window:
        """Takes `steps` more steps of every chain, or of those that `active` flags.

        The other chains stay as they are, and their rows of the window mean nothing.
        """
        count("steps", self.steps + steps, most=MOST_STEPS)
        self.require_memory(self.chains, steps // thin if thin else 0)
        flags = (np.ones(self.chains, bool) if active is None else active)[self._blocks.rows]
        compute = functools.partial(self._advance, steps, thin, label, flags)
        own = journal.remembered(f"{steps} steps from {self.steps}", compute)
        self.steps += steps
        return window_of(self.plan, steps, self._blocks.whole(own))

    def _advance(self, steps: int, thin: int | None, label: str, flags: np.ndarray) -> Arrays:
        program, blocks, every = self._program, self._blocks, thin or 1
        shape, entries = (blocks.count, self._devices, self.width), steps // thin if thin else 0
        tally, first = Tally(self.plan, shape, entries, self.dtype), 0
        before = self.snapshot() if (flags.any(1) & ~flags.all(1)).any() else {}
        if saved := journal.resume():
            first, tally.arrays, before = saved

        length = min(program.length, (program.rows - 1) * thin) if thin else program.length
        with working_in(self.dtype):
            trial = self._shared, self._states[0], self._words[0]
            compiled = {
                size: program.chunk(*trial, size, traced=bool(thin))
                for size in program.sizes(
                    length + steps % length if steps > length else steps, length
                )
            }
        report = progress.stage(label, (steps - first) * int(flags.any(1).sum()))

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
        leg = length * machine.chunks_in_leg(self.work * length * flags.size)
        leg = leg if journal.active() else steps
        for done in range(first, steps, leg):
            if journal.pause(done, tally.arrays, before):
                self.steps += done
                alone = done and self._hosts == 1
                seen = window_of(self.plan, done, blocks.whole(tally.rows())) if alone else None
                raise journal.Interrupted(self.steps, seen)
            blocks.each(functools.partial(advance, done, min(done + leg, steps)))
        if before:
            after, moved = self.snapshot(), flags.ravel()
            self.restore({n: np.where(moved, x.T, before[n].T).T for n, x in after.items()})
        return tally.rows()
