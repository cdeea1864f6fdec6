"""Callbacks to Python that keep their 64-bit numbers.

`jax.enable_x64` is local to a thread, and XLA calls back on threads of its own. There JAX would
round a callback's arguments and results to 32 bits. So they cross as 32-bit words, which it leaves
alone, and the callback itself runs with 64-bit types switched on.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn

from jbea.core.tracing import Trace, aval_of, holds
from jbea.engine.batching.interpreter import bind, bind_through, encloses, rerun
from jbea.results import Function, PyTree

_CALLBACKS = {"pure_callback", "io_callback", "debug_callback"}
_WIDE = tuple(map(np.dtype, ("float64", "int64", "uint64", "complex128")))
_WORD = np.dtype("uint32")


def with_wide_callbacks(function: Function, traces: Iterable[Trace]) -> Function:
    """Returns `function` with callbacks that work in 64 bits, if the present work does.

    `traces` are the programs that it runs.
    """
    if jax.enable_x64.value and call_the_host(traces):
        return partial(rerun, _apply, function)
    return function


def call_the_host(traces: Iterable[Trace]) -> bool:
    return any(holds(_is_callback, trace.program) for trace in traces)


def _is_callback(eqn: JaxprEqn) -> bool:
    return eqn.primitive.name in _CALLBACKS


def _apply(eqn: JaxprEqn, *values: Array) -> list[Array]:
    if encloses(_is_callback, eqn):
        return bind_through(_apply, eqn, *values)
    if not _is_callback(eqn):
        return bind(eqn, *values)
    arguments, results = (tuple(aval_of(v).dtype for v in vs) for vs in (eqn.invars, eqn.outvars))
    params = dict(eqn.params)
    params["callback"] = _OnWords(params["callback"], arguments, results)
    if "result_avals" in params:
        params["result_avals"] = tuple(map(_shape_in_words, params["result_avals"]))
    out = bind(eqn.replace(params=params), *map(_to_words, values, arguments))
    return list(map(_from_words, out, results))


def _shape_in_words(aval: jax.core.ShapedArray) -> jax.core.ShapedArray:
    if aval.dtype not in _WIDE:
        return aval
    return jax.core.ShapedArray((*aval.shape, aval.dtype.itemsize // _WORD.itemsize), _WORD)


def _to_words(x: Array, dtype: np.dtype) -> Array:
    """Returns a 64-bit array as words along a new last axis, and any other as it is."""
    if dtype not in _WIDE:
        return x
    parts = (jnp.real(x), jnp.imag(x)) if dtype.kind == "c" else (x,)
    return jnp.concatenate([lax.bitcast_convert_type(part, _WORD) for part in parts], -1)


def _from_words(words: Array, dtype: np.dtype) -> Array:
    if dtype not in _WIDE:
        return words
    if dtype.kind == "c":
        real, imaginary = (lax.bitcast_convert_type(x, "float64") for x in jnp.split(words, 2, -1))
        return lax.complex(real, imaginary)
    return lax.bitcast_convert_type(words, dtype)


@dataclass(frozen=True)
class _OnWords:
    """The host's side: `callback`, with the types of its `arguments` and of its `results`."""

    callback: Function
    arguments: tuple[np.dtype, ...]
    results: tuple[np.dtype, ...]

    def __call__(self, *words: Array) -> list[np.ndarray]:
        with jax.enable_x64():
            out = self.callback(*map(_read, words, self.arguments)) or ()
            return [_written(x, dtype) for x, dtype in zip(out, self.results, strict=True)]


def _read(words: Array, dtype: np.dtype) -> Array:
    if dtype not in _WIDE:
        return words
    found: Array = jax.device_put(np.ascontiguousarray(words).view(dtype)[..., 0])
    return found


def _written(result: PyTree, dtype: np.dtype) -> np.ndarray:
    """A result takes its declared width, as JAX gives it in float32 work."""
    array = np.asarray(result).astype(dtype, casting="same_kind")
    return np.ascontiguousarray(array[..., None]).view(_WORD) if dtype in _WIDE else array
