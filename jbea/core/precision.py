"""Floating-point types. float64 is switched on in a scope, never globally."""

import contextlib
from collections.abc import Iterator

import jax
import numpy as np
from jax.typing import DTypeLike

from jbea.core import devices
from jbea.core.adapters.probing import member
from jbea.core.pytree import is_float, is_key
from jbea.results import InputError, PyTree, one_of

DType = DTypeLike | None


class TracedError(InputError):
    """A traced value was given where a concrete one is needed."""

    def __str__(self) -> str:
        return (
            "an argument is traced, but this function loops on the host: call it outside "
            "jax.jit, jax.vmap and jax.grad"
        )


def float_type(dtype: DType) -> str:
    """Returns the name of `dtype`. None stands for JAX's present default."""
    if dtype is None:
        return "float64" if jax.enable_x64.value else "float32"
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    return one_of("dtype", "float64" if dtype is float else name, ("float32", "float64"))


@contextlib.contextmanager
def own_switches() -> Iterator[None]:
    """Suspends those of JAX's aids to debugging that no ensemble can run under.

    Programs are compiled ahead of time, the host reads their results, NaN is a value that they
    count, comparisons share draws on purpose, and other libraries' objects broadcast freely.
    """
    with (
        jax.disable_jit(False),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.debug_key_reuse(False),
        jax.transfer_guard("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        _plain_scans(),
    ):
        yield


def _plain_scans() -> contextlib.AbstractContextManager[object]:
    """Suspends `jax_scan3`, which has no public context, on this thread alone.

    That scan carries its state in mutable arrays, cannot be batched, and ignores `reverse`.
    """
    switch = member(jax.config, "_value_holders", {}).get("jax_scan3")
    return switch(False) if switch is not None and switch.value else contextlib.nullcontext()


@contextlib.contextmanager
def working_in(dtype: str) -> Iterator[None]:
    """Sets JAX to compute in `dtype`, on this thread alone.

    Matrix products keep their full precision, where a GPU would round them to 10 bits.
    """
    host = devices.host_fallback(dtype)
    with (
        jax.default_device(host[0]) if host else contextlib.nullcontext(),
        jax.enable_x64(dtype == "float64"),
        jax.default_matmul_precision("highest"),
        own_switches(),
    ):
        yield


def product(first: PyTree, second: PyTree) -> jax.Array:
    """Returns `first @ second`, in full precision even if the caller has not asked for it."""
    return jax.numpy.matmul(first, second, precision="highest")


def cast(tree: PyTree, dtype: str) -> PyTree:
    """Returns the leaves as NumPy arrays: floats in `dtype`, integers as wide as JAX allows."""

    def convert(leaf: PyTree) -> PyTree:
        if isinstance(leaf, jax.core.Tracer):
            raise TracedError
        if is_key(leaf):
            return leaf
        leaf = np.asarray(leaf)
        with np.errstate(over="ignore"):
            return leaf.astype(
                dtype if is_float(leaf) else jax.dtypes.canonicalize_dtype(leaf.dtype), copy=False
            )

    with working_in(dtype):
        return jax.tree.map(convert, tree)
