"""A rate or an expectation as a JAX scalar whose derivative is that of the true quantity.

The chains are never differentiated through: a `custom_jvp` takes large differences.
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.survey import Average
from jbea.analysis.mean import MeanOf, Observable
from jbea.analysis.rate import growth
from jbea.analysis.rate.estimand import RateOf, premises
from jbea.analysis.rate.rescaled import RescaledRate
from jbea.analysis.rate.simplification import UNSTATED, rate_of
from jbea.analysis.rate.stalls import FewStall
from jbea.analysis.sensitivity.differences import FINE, OFFSETS, STEP, Chosen, as_chosen
from jbea.analysis.sensitivity.traced_average import TracedAverage
from jbea.core.adapters.adoption import as_kernel
from jbea.core.constants import Domain
from jbea.core.draws import Key
from jbea.core.kernel import Kernel
from jbea.core.precision import TracedError, cast, float_type, own_switches, working_in
from jbea.core.strategy import Strategy
from jbea.core.tracing import public
from jbea.engine.backend import local_backend, threads
from jbea.engine.starts import as_starts
from jbea.engine.traced import traced, traced_words
from jbea.engine.varying import K
from jbea.es.chains import Chain, chain
from jbea.es.objectives import sphere
from jbea.numerics.convergence import FEWEST
from jbea.results import Function, InputError, PyTree, count


def differentiable_rate(
    strategy: Strategy,
    f: Function = sphere,
    *,
    key: Key,
    chains: int = 1024,
    steps: int = 2048,
    start: PyTree = None,
    sigma: float = 1.0,
    optimum: PyTree = UNSTATED,
    dim: int | None = None,
    local: bool = False,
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

    problem = {"start": start, "sigma": sigma, "optimum": optimum, "dim": dim}
    if local and any(map(_is_traced, jax.tree.leaves(f))):
        raise InputError(
            "with local, no constant of the objective may be traced: use rate_gradient"
        )

    def estimand(pair: Chain) -> Average:
        return rate_of(pair.strategy, pair.objective, **problem, local=local, reduce=False)

    return _differentiable(chain(strategy, f), estimand, key, chains, steps, max_burn_in)


def differentiable_expectation(
    kernel: Kernel,
    start: PyTree = None,
    observable: Observable = "position",
    *,
    key: Key,
    chains: int = 1024,
    steps: int = 2048,
    starts: PyTree = None,
    max_burn_in: int = 2**15,
) -> Array:
    """The `expectation` of one number, in the manner of `differentiable_rate`."""
    estimand = functools.partial(MeanOf, start=start, observable=observable, starts=starts)
    return _differentiable(as_kernel(kernel), estimand, key, chains, steps, max_burn_in)


def _is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


def _differentiable(holder: K, estimand: Callable[[K], Average], key: Key, *sizes: int) -> Array:
    chains, steps, most = map(count, ("chains", "steps", "max_burn_in"), sizes)
    varying = {n: c for n, c in holder.constants().items() if _is_traced(c.value)}
    chosen, dtype = as_chosen(varying), float_type(None)

    def average(values: Sequence[Array]) -> TracedAverage:
        stand_ins = [_stand_in(v, d) for v, d in zip(values, chosen.domains, strict=True)]
        nominal = holder.with_constants(chosen.paths, stand_ins)

        @public
        def prepare() -> TracedAverage:
            made = estimand(nominal)
            if not any(map(_is_traced, values)):  # a stand-in need not keep the density
                verified = made.verified(made.kernel, Reading(None), 0)
                if verified.fault:
                    raise InputError(verified.fault.message)
            return _prepare(made, chosen, stand_ins, max(chains, FEWEST), steps, most, dtype)

        try:  # on another thread, where no trace is in progress
            return threads().submit(prepare).result()
        except (InputError, jax.errors.UnexpectedTracerError) as error:
            leaks = jax.errors.UnexpectedTracerError, TracedError
            if isinstance(error, leaks) or isinstance(error.__cause__, leaks):
                raise InputError(_ONLY_CONSTANTS) from None
            raise

    @own_switches()
    def measure(
        wanted: tuple[int, ...], words: Array, values: Sequence[Array]
    ) -> tuple[Array, Array]:
        x = jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, values)])
        found: tuple[Array, Array] = _once(average(values), wanted, x, words)
        if not _is_traced(found[0]) and not all(np.isfinite(part).all() for part in found):
            raise InputError(
                "the chains are unstable, did not settle or fail a check, at these constants or "
                f"near them; convergence_rate or expectation with dtype={dtype!r} tells why"
            )
        return found

    @jax.custom_jvp
    def value(words: Array, *values: Array) -> Array:
        return measure((), words, values)[0]

    def derivative(primals: PyTree, tangents: PyTree) -> tuple[Array, Array]:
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


def _stand_in(value: PyTree, domain: Domain) -> PyTree:
    """What the checks on the host take for a constant whose value is not known yet."""
    if not _is_traced(value):
        value = np.asarray(value, float)
    elif np.isfinite(domain.high - domain.low):
        value = np.full(value.shape, (domain.low + domain.high) / 2)
    else:
        value = np.full(value.shape, np.clip(1.0, domain.low + 1, domain.high - 1))
    return value if value.ndim else float(value)


def _prepare(
    estimand: Average,
    chosen: Chosen,
    values: PyTree,
    chains: int,
    steps: int,
    most: int,
    dtype: str,
) -> TracedAverage:
    if isinstance(estimand, RateOf):
        fault = premises(estimand)[0]
        # No host sees the states of a traced run, so the strategy is followed for as long now.
        if estimand.inspects and not fault:
            fault = estimand.departure_from_the_start(2 * steps)
        if fault:
            raise InputError(fault.message)
    with working_in(dtype):
        ensemble = traced(estimand.kernel, estimand.starts(chains), estimand.watch, dtype, values)
        if not set(range(len(values))) <= set(ensemble.slots):
            raise InputError(_ONLY_CONSTANTS)
        on_slope, checks, rescaled = (
            None,
            tuple(estimand.checks()),
            isinstance(estimand, RescaledRate),
        )
        if isinstance(estimand, RateOf) and estimand.needs_growth:
            starts = as_starts(np.zeros(estimand.problem.dim), None, FEWEST)
            on_slope = traced(growth.slope_of(estimand.kernel), starts, None, dtype, values)
        checks += (FewStall(0.0),) if rescaled else ()  # no further steps can tell which are next
        observed = "fall" if rescaled else "log_eta" if isinstance(estimand, RateOf) else "value"
        found: TracedAverage = cast(
            TracedAverage(ensemble, on_slope, observed, checks, steps, most, chosen), dtype
        )
    return found


def _differences(average: TracedAverage, wanted: tuple[int, ...], x: Array, words: Array) -> PyTree:
    @own_switches()  # JAX may trace it later, outside our call
    def run(average: TracedAverage, x: Array, words: Array) -> tuple[Array, Array]:
        if not wanted:
            return average(x, words), jnp.zeros(0)
        entries = np.array(wanted)
        side, step = (part[entries] for part in average.chosen.stencils(x, STEP))
        offsets = jnp.asarray(OFFSETS, x.dtype)[side] * step[:, None]
        shifts = (offsets[..., None] * np.eye(x.size)[entries, None]).reshape(-1, x.size)
        values = lax.map(lambda at: average(at, words), jnp.vstack([x, x + shifts]))
        changes = values[1:].reshape(-1, 4) - values[0]
        return values[0], jnp.sum(jnp.asarray(FINE, x.dtype)[side] * changes, 1) / step

    return jax.custom_batching.sequential_vmap(run)(average, x, words)


@functools.cache
def _compiled(outermost: bool) -> Function:
    """Only an outermost `jit` takes compiler options."""
    options = local_backend().options("fast") if outermost else None
    return jax.jit(_differences, static_argnums=1, compiler_options=options)


def _once(average: TracedAverage, wanted: tuple[int, ...], x: Array, words: Array) -> PyTree:
    """The value and its slopes, which refuse to be differentiated again."""

    @jax.custom_jvp
    def differences(x: Array, words: Array) -> PyTree:
        with jax.default_matmul_precision("highest"):
            outermost = not (_is_traced(x + 0) or _is_traced(words))
            return _compiled(outermost)(average, wanted, x, words)

    @differences.defjvp
    def refuse(primals: PyTree, tangents: PyTree) -> PyTree:
        raise InputError("second derivatives are not measured: use jbea.sweep for the curvature")

    return differences(x, words)
