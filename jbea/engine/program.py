"""A kernel compiled for one block of chains, and the fence around the chains-last path."""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jbea.engine import chain, machine
from jbea.engine.blocks import numbered, unnumbered
from jbea.engine.chains_last import chains_last
from jbea.engine.hosts import Arrays
from jbea.engine.plan import WORDS, Plan, Setup, shapes
from jbea.engine.pytree import PyTree, is_float, is_key, name_of
from jbea.results.errors import BatchingWarning, first_line

BATCHINGS = ("chains_last", "vmap")
_TRACE_ELEMENTS = 2**22  # the most that one chunk of one block may add to the trace
_SHARED, _SPLIT = PartitionSpec(), PartitionSpec("chains")
_SCHEDULE = jax.ShapeDtypeStruct((len(chain.Schedule._fields),), np.int32)


def with_vmap(function: Callable[..., Any]) -> Callable[..., Any]:
    def batched(shared: PyTree, own: PyTree) -> PyTree:
        if jax.tree.leaves(own)[0].shape[-1] > 1:
            return jax.vmap(function, (None, -1), -1)(shared, own)
        out = function(shared, jax.tree.map(lambda x: x[..., 0], own))  # a `cond` stays a branch
        return jax.tree.map(lambda x: x[..., None], out)

    return batched


def plan_for(setup: Setup) -> Plan:
    """The plan of every kernel with these shapes and static fields, under JAX's present config."""
    leaves, structure = jax.tree.flatten(shapes(setup))
    config = jax.config.jax_enable_x64, jax.config.jax_threefry_partitionable  # type: ignore[attr-defined]
    return _plan(structure, tuple(leaves), config)


@functools.lru_cache(maxsize=64)
def _plan(structure: Any, leaves: tuple[Any, ...], config: Any) -> Plan:
    return Plan(jax.tree.unflatten(structure, leaves))


@functools.lru_cache(maxsize=64)
def program_for(plan: Plan, width: int, batching: str, devices: tuple[Any, ...]) -> "Program":
    return Program(plan, width, batching, devices)


class Program:
    """The executables of one plan. Each maps `shared, own, words` to arrays of a block.

    Attributes:
        shared, split: The shardings of what all chains share, and of a block.
    """

    def __init__(self, plan: Plan, width: int, batching: str, devices: tuple[Any, ...]) -> None:
        self.plan, self.width, self.batching = plan, width, batching
        self.length = machine.chunk_length(plan.cost, width)
        self.rows = min(max(_TRACE_ELEMENTS // max(plan.size * width, 1), 2), self.length + 1)
        self._mesh = Mesh(np.array(devices), ("chains",))
        self.shared, self.split = (NamedSharding(self._mesh, spec) for spec in (_SHARED, _SPLIT))
        if len(devices) == 1:
            self.shared = self.split = jax.device_put(np.int32(0), devices[0]).sharding
        self._trusted = batching == "vmap"
        self._compiled: dict[Any, Future[Any]] = {}

    def _staged(self, batched: Any, shared: Any, own: Any, *, donate: bool) -> tuple[Any, Any]:
        """A jitted function of a block, and the shapes of its arguments."""

        def on_device(shared: Any, *own: Any) -> Any:
            out = batched(shared, jax.tree.map(lambda x: x[0], own))
            return jax.tree.map(lambda x: x[None], out)

        def wide(x: Any) -> Any:
            return jax.ShapeDtypeStruct((self._mesh.size, *x.shape, self.width), x.dtype)

        function: Any = on_device
        if self._mesh.size > 1:
            specs: Any = {"in_specs": (_SHARED, _SPLIT, _SPLIT), "out_specs": _SPLIT}
            function = jax.shard_map(on_device, mesh=self._mesh, check_vma=False, **specs)
        jitted = jax.jit(
            function,
            in_shardings=(self.shared, self.split, self.split),
            out_shardings=self.split,
            donate_argnums=(1,) * donate,
        )
        return jitted, (shared, *jax.tree.map(wide, (own, WORDS)))

    def staged_start(self) -> tuple[Any, Any]:
        """`(kernel, draw), positions, words -> states, refusals`."""
        kernel, _, draw, position = self.plan.setup
        return self._staged(with_vmap(self.plan.start), (kernel, draw), position, donate=False)

    def staged_chunk(self, batching: str, rows: int, fixed: int) -> tuple[Any, Any]:
        """`((kernel, observe), schedule), states, words -> states, summary`; donates `states`."""
        one = functools.partial(chain.chunk, rows, fixed=fixed)
        batched = (chains_last if batching == "chains_last" else with_vmap)(one)

        def advance(shared: Any, own: Any) -> Any:
            return batched((*shared[0], chain.Schedule(*shared[1])), own)

        return self._staged(advance, (self.plan.setup[:2], _SCHEDULE), self.plan.state, donate=True)

    def _compile(self, stage: Any, options: Any, *arguments: Any) -> Future[Any]:
        """Traces here, under this thread's config, and compiles on another core."""
        name = *arguments, *options
        if name not in self._compiled:
            jitted, shapes = stage(*arguments)
            self._compiled[name] = machine.threads().submit(jitted.lower(*shapes).compile, options)
        return self._compiled[name]

    def start(self) -> Future[Any]:
        return self._compile(self.staged_start, machine.quick_options())

    def sizes(self, steps: int, length: int) -> Iterator[int]:
        """The chunks that make up `steps`."""
        for size in (length, *machine.shorter_chunks()):
            yield from itertools.repeat(size, steps // size)
            steps %= size
        yield from [steps] * (steps > 0)

    def chunk(self, shared: Any, states: Any, words: Any, size: int, *, traced: bool) -> Any:
        """The executable for `size` steps.

        Until the chains-last path has matched `jax.vmap` in a step from `states`, it is on trial.
        """
        rows = self.rows if traced else 0
        if self.batching == "chains_last":
            try:
                fast = self._compile(
                    self.staged_chunk, machine.fast_options(), self.batching, rows, 0
                )
                fault = None if self._trusted else self._fault(fast, shared, states, words)
                if fault is None:
                    return fast.result()
            except Exception as error:
                fault = first_line(error)
            self.batching = "vmap"
            name = name_of(self.plan.setup.kernel)
            message = f"`{name}` runs under jax.vmap, which is slower, since chains last failed"
            warnings.warn(f"{message} ({fault})", BatchingWarning, stacklevel=2)
        fixed = size if machine.shorter_chunks() else 0
        return self._compile(self.staged_chunk, {}, "vmap", rows, fixed).result()

    def _reference(self) -> Future[Any]:
        return self._compile(self.staged_chunk, machine.quick_options(), "vmap", 0, 0)

    def trial(self, shared: Any, states: Any, words: Any, compiled: Any = None) -> Arrays:
        """One step from a copy of `states`, by default under `jax.vmap`."""
        copy = unnumbered({n: x.copy() for n, x in numbered(states).items()}, states)
        after, summary = (compiled or self._reference()).result()(
            (shared, np.array([0, 1, 1, 1], np.int32)), jax.device_put(copy, self.split), words
        )
        after = jax.tree.map(lambda x: jax.random.key_data(x).sum(-1) if is_key(x) else x, after)
        return numbered((after, np.asarray(summary.sums)[:, 3], summary.counts))

    def _fault(self, fast: Future[Any], shared: Any, states: Any, words: Any) -> str | None:
        expected = self.trial(shared, states, words)
        share = agreement(self.trial(shared, states, words, fast), expected)
        self._trusted = share > 0.9  # rounding may turn a comparison in a few chains
        if self._trusted:
            return None
        # Some states are so sensitive that any rounding changes the step. Those decide nothing.
        nudged = jax.tree.map(lambda x: x * (1 + 4 * _eps(x)) if is_float(x) else x, states)
        if share < agreement(self.trial(shared, nudged, words), expected) - 0.3:
            return f"only {share:.0%} of chains agree after one step"
        return None


def _eps(array: Any) -> float:
    return float(jax.numpy.finfo(array.dtype).eps)


def agreement(first: Arrays, second: Arrays) -> float:
    """The share of a block's chains in which all arrays are the same, up to rounding."""
    same: Any = True
    for pair in zip(first.values(), second.values(), strict=True):
        a, b = (np.moveaxis(x, 0, -2).reshape(-1, len(x) * x.shape[-1]) for x in pair)
        if is_float(a):
            sizes = np.where(np.isfinite(b), np.abs(b), 0)
            slack = _eps(a) ** 0.5 * (sizes.max(0, initial=0) + sizes.mean(1, keepdims=True) / 8)
            same = same & np.isclose(a, b, rtol=0, atol=slack, equal_nan=True).all(0)
        else:
            same = same & (a == b).all(0)
    return float(np.mean(same))
