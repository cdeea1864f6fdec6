"""A kernel compiled for one block of chains, and the fence around the chains-last path."""

import functools
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import jax
import numpy as np

from jbea.engine import chain, machine
from jbea.engine.chains_last import chains_last
from jbea.engine.plan import WORDS, Plan, Setup, shapes
from jbea.engine.pytree import PyTree, is_float, is_key, name_of
from jbea.results.errors import BatchingWarning, first_line

BATCHINGS = ("chains_last", "vmap")
_TRACE_ELEMENTS = 2**22  # the most that one chunk of one block may add to the trace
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
def program_for(plan: Plan, width: int, batching: str) -> "Program":
    return Program(plan, width, batching)


class Program:
    """The executables of one plan. Every array of a block has the chain axis last."""

    def __init__(self, plan: Plan, width: int, batching: str) -> None:
        self.plan, self.width, self.batching = plan, width, batching
        self.length = machine.chunk_length(plan.cost, width)
        size = sum(leaf.size for leaf in jax.tree.leaves(plan.observed))
        self.rows = min(max(_TRACE_ELEMENTS // max(size * width, 1), 2), self.length + 1)
        self._trusted = batching == "vmap"
        self._compiled: dict[Any, Future[Any]] = {}

    def _wide(self, tree: PyTree) -> PyTree:
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct((*x.shape, self.width), x.dtype), tree)

    def _compile(self, name: Any, device: Any, function: Any, args: Any, options: Any) -> Any:
        """Traces here, under this thread's config, and compiles on another core."""
        if (name, device) not in self._compiled:
            sharding = jax.device_put(np.int32(0), device).sharding
            lowered = jax.jit(function, in_shardings=sharding).lower(*args)
            self._compiled[name, device] = machine.threads().submit(lowered.compile, options)
        return self._compiled[name, device]

    def start(self, device: Any) -> Future[Any]:
        """`(kernel, draw), (positions, words) -> states, refusals`."""
        kernel, _, draw, position = self.plan.setup
        args = (kernel, draw), self._wide((position, WORDS))
        batched = with_vmap(self.plan.start)
        return self._compile("start", device, batched, args, machine.quick_options())

    def _chunk(self, device: Any, batching: str, rows: int, *, quick: bool = False) -> Future[Any]:
        fast = batching == "chains_last"
        batched = (chains_last if fast else with_vmap)(functools.partial(chain.chunk, rows))

        def advance(shared: Any, schedule: jax.Array, own: Any) -> Any:
            return batched((*shared, chain.Schedule(*schedule)), own)

        options = machine.fast_options() if fast else machine.quick_options() if quick else {}
        args = self.plan.setup[:2], _SCHEDULE, self._wide((self.plan.state, WORDS))
        return self._compile((batching, rows, quick), device, advance, args, options)

    def chunk(self, device: Any, shared: Any, own: Any, *, traced: bool) -> Any:
        """`(kernel, observe), schedule, (states, words) -> states, summary`.

        Until the chains-last path has matched `jax.vmap` in a step from `own`, it is on trial.
        """
        rows = self.rows if traced else 0
        if self.batching == "chains_last":
            try:
                fast = self._chunk(device, self.batching, rows)
                fault = None if self._trusted else self._fault(fast, device, shared, own)
                if fault is None:
                    return fast.result()
            except Exception as error:
                fault = first_line(error)
            self.batching = "vmap"
            name = name_of(self.plan.setup.kernel)
            message = f"`{name}` runs under jax.vmap, which is slower, since chains last failed"
            warnings.warn(f"{message} ({fault})", BatchingWarning, stacklevel=2)
        return self._chunk(device, "vmap", rows).result()

    def _fault(self, fast: Future[Any], device: Any, shared: Any, own: Any) -> str | None:
        reference = self._chunk(device, "vmap", 0, quick=True)

        def step(compiled: Future[Any], own: Any) -> PyTree:
            state, summary = compiled.result()(shared, np.array([0, 1, 1, 1], np.int32), own)
            return state, summary.sums[3], summary.counts

        expected = step(reference, own)
        agreement = _agreement(step(fast, own), expected)
        self._trusted = agreement > 0.9  # rounding may turn a comparison in a few chains
        if self._trusted:
            return None
        # Some states are so sensitive that any rounding changes the step. Those decide nothing.
        nudged = jax.tree.map(lambda x: x * (1 + 4 * _eps(x)) if is_float(x) else x, own)
        if agreement < _agreement(step(reference, nudged), expected) - 0.3:
            return f"only {agreement:.0%} of chains agree after one step"
        return None


def _eps(array: Any) -> float:
    return float(jax.numpy.finfo(array.dtype).eps)


def _agreement(first: PyTree, second: PyTree) -> float:
    """The share of chains in which all leaves are the same, up to rounding."""
    same: Any = True
    for pair in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        a, b = (jax.random.key_data(x).sum(-1) if is_key(x) else x for x in pair)
        a, b = (np.asarray(x).reshape(-1, x.shape[-1]) for x in (a, b))
        if is_float(a):
            sizes = np.where(np.isfinite(b), np.abs(b), 0)
            slack = _eps(a) ** 0.5 * (sizes.max(0, initial=0) + sizes.mean(1, keepdims=True) / 8)
            same = same & np.isclose(a, b, rtol=0, atol=slack, equal_nan=True).all(0)
        else:
            same = same & (a == b).all(0)
    return float(np.mean(same))
