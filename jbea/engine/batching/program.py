"""A kernel compiled for one block of chains, and the fence around the chains-last path."""

import functools
import itertools
import warnings
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding
from jax.stages import Compiled, Wrapped

from jbea.core.pytree import is_float, is_key
from jbea.engine.backend import Backend, threads
from jbea.engine.batching import chain
from jbea.engine.batching.callbacks import call_the_host, with_wide_callbacks
from jbea.engine.batching.chain import Leaves
from jbea.engine.batching.chains_last import chains_last
from jbea.engine.batching.lapack import in_small_batches
from jbea.engine.batching.once import sharding_on
from jbea.engine.batching.plan import WORDS, Plan
from jbea.engine.blocks import numbered, unnumbered
from jbea.results import Arrays, Function, InputError, PyTree, first_line
from jbea.results.errors import BatchingWarning
from jbea.results.memory import is_exhaustion

BATCHINGS = ("chains_last", "vmap")
_TRACE_ELEMENTS = 2**22  # the most that one chunk of one block may add to the trace
_ON_HOST = 4  # steps in a chunk with a callback, which may take any time, and dwarfs a call
_KEPT = 16  # plans whose programs outlive a call, at some megabytes each; an analysis needs a few
_SHARED, _SPLIT = PartitionSpec(), PartitionSpec("chains")
_SCHEDULE = jax.ShapeDtypeStruct((len(chain.Schedule._fields),), np.int32)
_AGREEING = 0.9  # the share of chains that must match: rounding may turn a comparison in a few
_SINGLE = 1e-5  # a step in float64 may draw, or compute a part, in float32
_WORSE = 0.3  # by this much the share must fall short of what a nudge of the states leaves

Staged = tuple[Wrapped, PyTree]  # a jitted function of a block, and the shapes of its arguments


def with_vmap(function: Function) -> Function:
    """Returns `function(shared, own)` for a block, whose last axis runs over the chains."""

    def batched(shared: PyTree, own: PyTree) -> PyTree:
        if jax.tree.leaves(own)[0].shape[-1] > 1:
            return jax.vmap(function, (None, -1), -1)(shared, own)
        out = function(shared, jax.tree.map(lambda x: x[..., 0], own))  # a `cond` stays a branch
        return jax.tree.map(lambda x: x[..., None], out)

    return batched


@dataclass
class _SharedPrograms:
    """What the programs of all equal plans share."""

    plan: Plan  # the first of them, from which all are compiled
    batching: str
    trusted: bool
    compiled: dict[tuple[Hashable, ...], Future[Compiled]] = field(default_factory=dict)


@functools.lru_cache(maxsize=_KEPT)
def _cache_entry(*key: Hashable) -> list[_SharedPrograms]:
    return []


class Program:
    """The executables of one plan. Each maps `shared, own, words` to arrays of a block.

    Attributes:
        on_host: Whether a step calls the host, so that its cost says nothing of its time.
        length: The most steps in a chunk.
        shared, split: The shardings of what all chains share, and of a block.
    """

    def __init__(self, plan: Plan, width: int, batching: str, backend: Backend) -> None:
        self.plan, self.width, self.backend = plan, width, backend
        self.on_host = call_the_host(plan.traces)
        self.length = backend.chunk_length(plan.cost, width)
        if self.on_host:
            self.length = min(self.length, _ON_HOST)
        self.rows = min(max(_TRACE_ELEMENTS // max(plan.size * width, 1), 2), self.length + 1)
        self._mesh = Mesh(np.array(backend.devices), ("chains",))
        self.shared: Sharding = NamedSharding(self._mesh, _SHARED)
        self.split: Sharding = NamedSharding(self._mesh, _SPLIT)
        if len(backend.devices) == 1:
            self.shared = self.split = sharding_on(backend.devices[0])
        entry = _cache_entry(plan, width, batching, backend)
        first = entry[0].plan if entry else None
        if first is None or not (first is plan or all(trace.intact for trace in first.traces)):
            entry[:] = [_SharedPrograms(plan, batching, trusted=batching == "vmap")]
        self._programs = entry[0]

    @property
    def batching(self) -> str:
        return self._programs.batching

    def _staged(self, batched: Function, shared: PyTree, own: PyTree, *, donate: bool) -> Staged:
        traces, device = self._programs.plan.traces, self.backend.devices[0]
        block = in_small_batches(with_wide_callbacks(batched, traces), traces, device)

        def on_device(shared: PyTree, *own: PyTree) -> PyTree:
            out = block(shared, jax.tree.map(lambda x: x[0], own))
            return jax.tree.map(lambda x: x[None], out)

        def wide(x: PyTree) -> PyTree:
            return jax.ShapeDtypeStruct((self._mesh.size, *x.shape, self.width), x.dtype)

        function: Function = on_device
        if self._mesh.size > 1:
            specs: dict[str, PyTree] = {"in_specs": (_SHARED, _SPLIT, _SPLIT), "out_specs": _SPLIT}
            function = jax.shard_map(on_device, mesh=self._mesh, check_vma=False, **specs)
        jitted = jax.jit(
            function,
            in_shardings=(self.shared, self.split, self.split),
            out_shardings=self.split,
            donate_argnums=(1,) if donate else (),
        )
        return jitted, (shared, *jax.tree.map(wide, (own, WORDS)))

    def staged_start(self) -> Staged:
        """Returns the jitted start of a block, and the shapes of its arguments.

        It maps `(kernel, draw), positions, words` to `states, refusals`, all as lists of leaves.
        """
        kernel, _, draw, position = self.plan.shapes
        start = with_vmap(
            lambda *given: list(map(jax.tree.leaves, self._programs.plan.start(*given)))
        )
        return self._staged(start, (kernel, draw), position, donate=False)

    def staged_chunk(self, batching: str, rows: int, fixed: int) -> Staged:
        """Returns the jitted chunk of a block, and the shapes of its arguments.

        It maps `((kernel, observe), schedule), states, words` to `states, summary`, and donates
        `states`.
        """
        one = functools.partial(chain.chunk, self._programs.plan, rows, fixed=fixed)
        batched = (chains_last if batching == "chains_last" else with_vmap)(one)

        def advance(shared: PyTree, own: PyTree) -> PyTree:
            return batched((*shared[0], chain.Schedule(*shared[1])), own)

        shared, state = (tuple(self.plan.shapes[:2]), _SCHEDULE), jax.tree.leaves(self.plan.state)
        return self._staged(advance, shared, state, donate=True)

    def _compile(
        self, stage: Callable[..., Staged], purpose: str, *how: Hashable
    ) -> Future[Compiled]:
        """Lowers here, under this thread's config, and compiles on another core."""
        name, known = (purpose, *how), self._programs.compiled
        if name not in known:
            jitted, shapes = stage(*how)
            lowered = jitted.lower(*shapes)
            known[name] = threads().submit(lowered.compile, self.backend.options(purpose))
        return known[name]

    def start(self) -> Compiled:
        return self._compile(self.staged_start, "quick").result()

    def sizes(self, steps: int, length: int) -> Iterator[int]:
        """Yields the lengths of the chunks that make up `steps`."""
        for size in (length, *self.backend.fixed_chunks):
            yield from itertools.repeat(size, steps // size)
            steps %= size
        if steps:
            yield steps

    def chunk(
        self, shared: PyTree, states: Leaves, words: Array, size: int, *, traced: bool
    ) -> Compiled:
        """Returns the executable for `size` steps.

        Until the chains-last path has matched `jax.vmap` in a step from `states`, it is on trial.
        """
        if self.batching == "chains_last":
            try:
                fast = self._fast(traced=traced)
                fault = None if self._programs.trusted else self._fault(fast, shared, states, words)
                if fault is None:
                    return fast.result()
            except Exception as error:
                if isinstance(error, InputError) or is_exhaustion(error):
                    raise
                fault = first_line(error)
            self._programs.batching, name = "vmap", self.plan.name
            message = f"`{name}` runs under jax.vmap, which is slower, since chains last failed"
            warnings.warn(f"{message} ({fault})", BatchingWarning, stacklevel=2)
        return self.under_vmap(size, traced=traced).result()

    def prepare(self, *, traced: bool, brief: bool) -> None:
        """Begins to compile what `chunk` needs on a CPU or, if `brief`, what `under_vmap` does."""
        if brief or self.batching == "vmap":
            self.under_vmap(1, traced=traced)
        else:
            self._fast(traced=traced)
            self._any_reference()

    def _fast(self, *, traced: bool) -> Future[Compiled]:
        return self._compile(self.staged_chunk, "fast", "chains_last", self.rows * traced, 0)

    def under_vmap(self, size: int, *, traced: bool) -> Future[Compiled]:
        """Begins to compile the executable for `size` steps that `jax.vmap` batches."""
        rows, fixed = self.rows if traced else 0, size if self.backend.fixed_chunks else 0
        return self._compile(self.staged_chunk, "plain", "vmap", rows, fixed)

    def _reference(self) -> Future[Compiled]:
        return self._compile(self.staged_chunk, "check", "vmap", 0, 0)

    def _any_reference(self) -> Future[Compiled]:
        """Returns a program under `jax.vmap`. That of a brief run will do."""
        known = self._programs.compiled
        return (
            next((known[name] for name in known if name[0] == "plain"), None) or self._reference()
        )

    def trial(
        self, shared: PyTree, states: Leaves, words: Array, compiled: Future[Compiled] | None = None
    ) -> Arrays:
        """Returns the arrays after one step from a copy of `states`, by default by `jax.vmap`."""
        copy = unnumbered({n: x.copy() for n, x in numbered(states).items()}, states)
        self.backend.require_room(step := (compiled or self._reference()).result())
        after, summary = step(
            (shared, np.array([0, 1, 1, 1], np.int32)), jax.device_put(copy, self.split), words
        )
        after = jax.tree.map(lambda x: jax.random.key_data(x).sum(-1) if is_key(x) else x, after)
        return numbered((after, np.asarray(summary.sums)[:, 3], summary.counts))

    def _fault(
        self, fast: Future[Compiled], shared: PyTree, states: Leaves, words: Array
    ) -> str | None:
        """Returns how the chains-last path differs from `jax.vmap`, or None if it may be used."""
        reference = self._any_reference()
        expected = self.trial(shared, states, words, reference)
        share = agreement(self.trial(shared, states, words, fast), expected)
        self._programs.trusted = share > _AGREEING
        if self._programs.trusted:
            return None
        # Some states are so sensitive that any rounding changes the step. Those decide nothing.
        nudged = jax.tree.map(lambda x: x * (1 + 4 * _eps(x)) if is_float(x) else x, states)
        if share < agreement(self.trial(shared, nudged, words, reference), expected) - _WORSE:
            return f"only {share:.0%} of chains agree after one step"
        return None


def _eps(array: PyTree) -> float:
    return float(jax.numpy.finfo(array.dtype).eps)


def agreement(first: Arrays, second: Arrays, *, roundings: int | None = None) -> float:
    """Returns the share of a block's chains in which all arrays are the same, up to rounding.

    Floats must agree in half of their digits or, if `roundings` is given, within so many ulps.
    """
    same = np.ones((), bool)
    for pair in zip(first.values(), second.values(), strict=True):
        a, b = (np.moveaxis(x, 0, -2).reshape(-1, len(x) * x.shape[-1]) for x in pair)
        if is_float(a):
            sizes = np.where(np.isfinite(b), np.abs(b), 0)
            share = roundings * _eps(a) if roundings else max(_eps(a) ** 0.5, _SINGLE)
            slack = share * (sizes.max(0, initial=0) + sizes.mean(1, keepdims=True) / 8)
            same = same & np.isclose(a, b, rtol=0, atol=slack, equal_nan=True).all(0)
        else:
            same = same & (a == b).all(0)
    return float(np.mean(same))
