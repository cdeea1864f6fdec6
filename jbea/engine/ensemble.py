"""An ensemble of chains, held in blocks that the cores and devices advance independently."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jbea.engine import machine, progress
from jbea.engine.draws import fold, key_words
from jbea.engine.kernel import as_kernel
from jbea.engine.plan import Setup
from jbea.engine.precision import cast, float_type, working_in
from jbea.engine.program import BATCHINGS, plan_for, program_for
from jbea.engine.pytree import PyTree, as_pytree, is_key
from jbea.engine.starts import Starts
from jbea.results.errors import InputError, count, one_of
from jbea.results.moments import Moments

T = TypeVar("T")
MOST_STEPS = 2**31 - 1


@dataclass(frozen=True)
class Window:
    """A stretch of steps. Every array has the chain axis first.

    Attributes:
        moments: `Moments` in place of each array that is observed.
        moves: The steps in which the position changed.
        health: The kernel's counts, by name.
        trace: The observed arrays at every `thin`-th step (the second axis), or None.
    """

    moments: PyTree
    moves: np.ndarray
    health: dict[str, np.ndarray]
    trace: PyTree = None

    def then(self, later: "Window") -> "Window":
        """This stretch followed by another, without a trace."""
        moments = jax.tree.map(Moments.then, self.moments, later.moments)
        health = {name: total + later.health[name] for name, total in self.health.items()}
        return Window(moments, self.moves + later.moves, health)


class Ensemble:
    """Independent chains of one kernel. All analyses are written in terms of `advance`.

    Args:
        observe: `state -> pytree`, the quantities whose moments are kept.
        streams: Which stream of draws each chain takes, if not its own: chains with one stream
            share their random numbers.
        devices: Those to use, if not all.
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
    ) -> None:
        self.dtype, self.chains, self.steps = float_type(dtype), starts.chains, 0
        if batching is not None:
            one_of("batching", batching, BATCHINGS)
        if observe is not None and not callable(observe):
            raise InputError(f"observe must be a function, got {type(observe).__name__}")
        root = key_words(key)
        kernel, observe, draw, point, points = cast(
            (as_kernel(kernel), as_pytree(observe), starts.draw, *starts[:2]), self.dtype
        )
        if points is not None:
            point = jax.tree.map(lambda x: x[0], points)
        with working_in(self.dtype):
            self.plan = plan_for(Setup(kernel, observe, draw, point))
            alone = not getattr(kernel, "batched", True)
            self.width = machine.block_width(self.plan.cost, self.chains, alone=alone)
            self.require_memory(self.chains)
            if batching is None:
                wide = machine.on_cpu() and self.width >= machine.NARROWEST
                batching = "chains_last" if wide else "vmap"
            self._program = program_for(self.plan, self.width, batching)
            self._blocks = math.ceil(self.chains / self.width)
            self._devices = (devices or jax.local_devices())[: self._blocks]
            self._shared = [jax.device_put((kernel, observe), d) for d in self._devices]
            words = fold(root, np.arange(self.chains) if streams is None else streams)
            self._words = self._split(words.T)
            self._begin(draw, point, points)

    @property
    def batching(self) -> str:
        return self._program.batching

    @property
    def work(self) -> float:
        """Elementwise operations in one step of one chain: a yardstick for budgets."""
        return 256 + self.plan.cost.work * (3 if self.dtype == "float64" else 1)

    def require_memory(self, chains: int, entries: int = 0) -> None:
        """Refuses a number of chains, or of trace entries for each, that would not fit."""
        size = np.dtype(self.dtype).itemsize
        state, observed = (
            sum(leaf.size for leaf in jax.tree.leaves(tree))
            for tree in (self.plan.state, self.plan.observed)
        )
        each = size * (2 * state + 2 * entries * observed) + 48 * observed + 64
        needed = chains * each + 2 * size * self.width * self.plan.cost.largest
        what = f"{chains:,} chains" + (f" with {entries:,} trace entries" if entries else "")
        machine.require_memory(
            needed, what, "use fewer chains" + " or a larger thin" * (entries > 0)
        )
        count("chains", chains)

    def _split(self, tree: PyTree) -> list[PyTree]:
        """Arrays with the chain axis first, as blocks. The last chain fills the last block."""

        def block(index: int) -> PyTree:
            rows = np.minimum(np.arange(self.width) + index * self.width, self.chains - 1)
            part = jax.tree.map(lambda x: _module(x).moveaxis(x[rows], 0, -1), tree)
            return jax.device_put(part, self._devices[index % len(self._devices)])

        return [block(index) for index in range(self._blocks)]

    def _join(self, blocks: list[PyTree]) -> PyTree:
        def join(*parts: Any) -> Any:
            module = _module(parts[0])
            if module is jnp:
                parts = jax.device_put(parts, self._devices[0])
            return module.concatenate([module.moveaxis(_host(x), -1, 0) for x in parts])

        return jax.tree.map(lambda *parts: join(*parts)[: self.chains], *blocks)

    def _each_block(self, work: Callable[[int, int, threading.Event], T]) -> list[T]:
        """`work(block, device, stop)` on all cores. Ctrl-C or an error sets `stop`."""
        stop, devices = threading.Event(), len(self._devices)
        workers = min(self._blocks, max(devices, machine.cores() if machine.on_cpu() else 1))
        pending, done = iter(range(self._blocks)), {}

        def serve() -> None:
            with working_in(self.dtype):
                for index in pending:
                    if not stop.is_set():
                        done[index] = work(index, index % devices, stop)

        helpers = [machine.threads().submit(serve) for _ in range(workers - 1)]
        try:
            serve()
            for helper in helpers:
                helper.result()
        finally:
            stop.set()
        return [done[index] for index in range(self._blocks)]

    def _begin(self, draw: Any, point: PyTree, points: PyTree) -> None:
        compiled = [self._program.start(device).result() for device in self._devices]
        own = None if points is None else self._split(points)
        same = jax.tree.map(lambda x: np.repeat(x[..., None], self.width, -1), point)

        def begin(index: int, device: int, stop: threading.Event) -> Any:
            positions = same if own is None else own[index]
            return compiled[device](
                (self._shared[device][0], draw), (positions, self._words[index])
            )

        self._states, refusals = map(list, zip(*self._each_block(begin), strict=True))
        for complaint, flags in self._join(refusals).items():
            if flags.any():
                where = "" if flags.all() else f" (chain {flags.argmax()}, {flags.sum()} in all)"
                raise InputError(complaint + where)

    @property
    def state(self) -> PyTree:
        """The states, in NumPy arrays with the chain axis first."""
        with working_in(self.dtype):
            return self._join(self._states)

    @state.setter
    def state(self, state: PyTree) -> None:
        with working_in(self.dtype):
            self._states = self._split(cast(state, self.dtype))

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
        flags = np.ones(self.chains, bool) if active is None else active
        by_block = np.array_split(flags, range(self.width, self.chains, self.width))
        before = self.state if any(f.any() and not f.all() for f in by_block) else None
        count("steps", self.steps + steps, most=MOST_STEPS)
        self.require_memory(self.chains, steps // thin if thin else 0)
        with working_in(self.dtype):
            compiled = [
                self._program.chunk(device, shared, (state, words), traced=bool(thin))
                for device, shared, state, words in zip(
                    self._devices, self._shared, self._states, self._words, strict=False
                )
            ]
        length = min(self._program.length, (self._program.rows - 1) * thin if thin else steps)
        every, report = thin or 1, progress.stage(label, steps * sum(f.any() for f in by_block))

        def advance(index: int, device: int, stop: threading.Event) -> Any:
            if not by_block[index].any():
                return None
            moments, counts, traces = None, np.zeros((), np.int64), []
            for done in range(0, steps, length):
                if stop.is_set():
                    return None
                size, due = min(length, steps - done), every - done % every
                schedule = np.array([self.steps + done, size, every, due], np.int32)
                own = self._states[index], self._words[index]
                self._states[index], summary = compiled[device](self._shared[device], schedule, own)
                part = _moments(size, np.asarray(summary.sums).astype(np.float64))
                moments = part if moments is None else moments.then(part)
                counts = counts + np.asarray(summary.counts)
                if thin:
                    traces.append(np.asarray(summary.trace)[: (size + every - due) // every].copy())
                report(size)
            assert moments is not None
            trace = np.concatenate(traces) if thin else None
            return (moments.mean, moments.squares, moments.last), counts, trace

        parts = self._each_block(advance)
        filler = next(part for part in parts if part)
        moments, counts, trace = self._join([part or filler for part in parts])
        if before is not None:
            rows = np.arange(self.chains) + self.chains * flags
            both = jax.tree.map(lambda *x: _module(x[0]).concatenate(x), before, self.state)
            self.state = jax.tree.map(lambda x: x[rows], both)
        self.steps += steps
        return Window(
            jax.tree.map(lambda *parts: Moments(steps, *parts), *map(self.plan.unpack, moments)),
            counts[:, 0],
            dict(zip(self.plan.health, counts.T[1:], strict=True)),
            self.plan.unpack(trace) if thin else None,
        )


def _moments(steps: int, sums: np.ndarray) -> Moments:
    shift, total, squares, last = sums
    with np.errstate(invalid="ignore"):
        deviations = np.maximum(squares - total * total / steps, 0)
        return Moments(steps, shift + total / steps, deviations, last)


def _module(array: Any) -> Any:
    return jnp if is_key(array) else np


def _host(array: Any) -> Any:
    return array if is_key(array) else np.asarray(array)
