"""A rate or an expectation as a JAX scalar whose derivative is that of the true quantity.

The chains are never differentiated through: a `custom_jvp` takes large differences.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jbea.analysis import growth
from jbea.analysis.differences import FINE, OFFSETS, STEP, Chosen, as_chosen
from jbea.analysis.expectation import Observable
from jbea.analysis.problem import pose
from jbea.analysis.quantity import MeanOf, Quantity, RateOf
from jbea.analysis.settling import FEWEST
from jbea.analysis.traced_average import Average
from jbea.engine import machine
from jbea.engine.kernel import Kernel, as_kernel
from jbea.engine.precision import TracedError, cast, float_type, working_in
from jbea.engine.pytree import PyTree, pytree
from jbea.engine.starts import as_starts
from jbea.engine.traced import traced, traced_words
from jbea.engine.varying import Grid, constants_of, with_constants
from jbea.es._chains import as_objective, as_strategy
from jbea.es._objectives import sphere
from jbea.es._strategy import Strategy
from jbea.results.errors import InputError, count


def differentiable_rate(
    strategy: Strategy,
    f: Callable[..., Any] = sphere,
    *,
    key: Any,
    chains: int = 1024,
    steps: int = 2048,
    start: PyTree = None,
    sigma: float = 1.0,
    optimum: PyTree = 0.0,
    dim: int | None = None,
    max_burn_in: int = 2**15,
) -> Array:
    """The convergence rate, for use under `jax.jit`, `jax.grad` and `jax.vmap`.

    The key and the constants of `strategy` and `f` may be traced. Each number that is
    differentiated costs four more runs. Where there is no rate this raises, or gives NaN if it is
    being traced. `rate_gradient` gives the derivative with its error.

    Args:
        chains: Rounded up to whole blocks, and to at least 256.

    The other arguments are those of `convergence_rate`.
    """

    def quantity(pair: _Pair) -> Quantity:
        return RateOf(pose(pair.strategy, pair.objective, start, sigma, optimum, dim))

    pair = _Pair(as_strategy(strategy), as_objective(f))
    return _differentiable(pair, quantity, key, chains, steps, max_burn_in)


def differentiable_expectation(
    kernel: Kernel,
    start: PyTree = None,
    observable: Observable = "position",
    *,
    key: Any,
    chains: int = 1024,
    steps: int = 2048,
    starts: Any = None,
    max_burn_in: int = 2**15,
) -> Array:
    """The `expectation` of one number, in the manner of `differentiable_rate`."""
    quantity = functools.partial(MeanOf, start=start, observable=observable, starts=starts)
    return _differentiable(as_kernel(kernel), quantity, key, chains, steps, max_burn_in)


@pytree
class _Pair:
    strategy: Any
    objective: Any


def _is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def _differentiable(holder: Any, quantity: Any, key: Any, *sizes: Any) -> Array:
    chains, steps, most = map(count, ("chains", "steps", "max_burn_in"), sizes)
    varying = {n: c for n, c in constants_of(holder).items() if _is_traced(c.value)}
    chosen, dtype = as_chosen(varying), float_type(None)

    def average(values: Any) -> Average:
        values = [_stand_in(v, d) for v, d in zip(values, chosen.domains, strict=True)]
        nominal = with_constants(holder, chosen.paths, values)

        def prepare() -> Average:
            return _prepare(quantity(nominal), chosen, max(chains, FEWEST), steps, most, dtype)

        try:  # on another thread, where no trace is in progress
            return machine.threads().submit(prepare).result()
        except (InputError, jax.errors.UnexpectedTracerError) as error:
            leaks = jax.errors.UnexpectedTracerError, TracedError
            if isinstance(error, leaks) or isinstance(error.__cause__, leaks):
                raise InputError(_ONLY_CONSTANTS) from None
            raise

    def measure(wanted: tuple[int, ...], words: Array, values: Any) -> tuple[Array, Array]:
        x = jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, values)])
        found = _once(average(values), wanted, x, words)
        if not _is_traced(found[0]) and not all(np.isfinite(part).all() for part in found):
            raise InputError(
                "the chains are unstable or did not settle, at these constants or near them; "
                "convergence_rate or expectation tells why"
            )
        return found

    @jax.custom_jvp
    def value(words: Array, *values: Any) -> Array:
        return measure((), words, values)[0]

    def derivative(primals: Any, tangents: Any) -> tuple[Array, Array]:
        live = [not isinstance(tangent, SymbolicZero) for tangent in tangents[1:]]
        wanted = tuple(np.flatnonzero(chosen.each(live)).tolist())
        found, slopes = measure(wanted, primals[0], primals[1:])
        moves = [jnp.ravel(t) for t, is_live in zip(tangents[1:], live, strict=True) if is_live]
        return found, jnp.sum(slopes * jnp.concatenate([jnp.zeros(0), *moves]))

    value.defjvp(derivative, symbolic_zeros=True)
    return value(traced_words(key), *(c.value for c in varying.values()))


_ONLY_CONSTANTS = (
    "only the key and the constants of the algorithm or its function may be traced: make any "
    "other traced value a field of a @jbea.pytree class, and do not close over it"
)


def _stand_in(value: Any, domain: Any) -> Any:
    """What the checks on the host take for a constant whose value is not known yet."""
    if not _is_traced(value):
        value = np.asarray(value, float)
    elif np.isfinite(domain.high - domain.low):
        value = np.full(value.shape, (domain.low + domain.high) / 2)
    else:
        value = np.full(value.shape, np.clip(1.0, domain.low + 1, domain.high - 1))
    return value if value.ndim else float(value)


def _prepare(
    quantity: Quantity, chosen: Chosen, chains: int, steps: int, most: int, dtype: str
) -> Average:
    if fault := quantity.premises(Grid())[0]:
        raise InputError(fault.message)
    with working_in(dtype):
        ensemble = traced(quantity.kernel, quantity.starts(chains), quantity.watch, dtype)
        slope, on_slope, candidates = None, None, 0
        if isinstance(quantity, RateOf):
            slope, candidates = growth.slope(quantity.kernel.strategy), quantity.problem.candidates
            starts = as_starts(np.zeros(quantity.problem.dim), None, FEWEST)
            on_slope = traced(slope, starts, None, dtype)
        parts = quantity.kernel, ensemble, slope, on_slope, candidates
        return cast(Average(*parts, steps, most, chosen), dtype)


def _differences(average: Average, wanted: tuple[int, ...], x: Array, words: Array) -> Any:
    def run(average: Average, x: Array, words: Array) -> tuple[Array, Array]:
        if not wanted:
            return average(x, words), jnp.zeros(0)
        entries = np.array(wanted)
        side, step = (part[entries] for part in average.chosen.stencils(x, STEP))
        offsets = jnp.asarray(OFFSETS)[side] * step[:, None]
        shifts = (offsets[..., None] * np.eye(x.size)[entries, None]).reshape(-1, x.size)
        values = lax.map(lambda at: average(at, words), jnp.vstack([x, x + shifts]))
        changes = values[1:].reshape(-1, 4) - values[0]
        return values[0], jnp.sum(jnp.asarray(FINE)[side] * changes, 1) / step

    return jax.custom_batching.sequential_vmap(run)(average, x, words)


@functools.cache
def _compiled(outermost: bool) -> Any:
    """Only an outermost `jit` takes compiler options."""
    options = machine.fast_options() if outermost and machine.on_cpu() else None
    return jax.jit(_differences, static_argnums=1, compiler_options=options)


def _once(average: Average, wanted: tuple[int, ...], x: Array, words: Array) -> Any:
    """The value and its slopes, which refuse to be differentiated again."""

    @jax.custom_jvp
    def differences(x: Array, words: Array) -> Any:
        with jax.default_matmul_precision("highest"):
            outermost = not (_is_traced(x + 0) or _is_traced(words))
            return _compiled(outermost)(average, wanted, x, words)

    @differences.defjvp
    def refuse(primals: Any, tangents: Any) -> Any:
        raise InputError("second derivatives are not measured: use jbea.sweep for the curvature")

    return differences(x, words)
