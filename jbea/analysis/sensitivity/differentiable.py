"""A rate or an expectation as a JAX scalar whose derivative is that of the true quantity.

The chains are never differentiated through: a `custom_jvp` takes large differences.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jbea.analysis.driver.sample_size import SampleSize
from jbea.analysis.driver.survey import Average, survey
from jbea.analysis.mean import MeanOf, Observable
from jbea.analysis.rate.simplification import UNSTATED, rate_of
from jbea.analysis.sensitivity.chosen import as_chosen
from jbea.analysis.sensitivity.differences import MANY
from jbea.analysis.sensitivity.staging import ONLY_CONSTANTS, is_traced, stand_in, traced_average
from jbea.analysis.sensitivity.traced_average import TracedAverage
from jbea.analysis.sensitivity.traced_slopes import TracedSlopes, traced_slopes
from jbea.core.adapters.adoption import as_kernel
from jbea.core.constants import REAL, switch
from jbea.core.draws import Key
from jbea.core.kernel import Kernel
from jbea.core.precision import TracedError, float_type, own_switches
from jbea.core.strategy import Strategy
from jbea.core.tracing import public
from jbea.engine.backend import local_backend, threads
from jbea.engine.traced import traced_words
from jbea.engine.varying import Grid, K
from jbea.es.chains import Chain, chain
from jbea.es.objectives import sphere
from jbea.numerics.convergence import FEWEST
from jbea.results import Function, InputError, PyTree, Status, count

_ASKED = 256  # steps of the plain question, for its checks


class Errors(NamedTuple):
    """Standard errors.

    Attributes:
        gradient: Of the derivative in each constant that is traced, by the constant's name. It is
            NaN for one that is not being differentiated.
    """

    value: Array
    gradient: dict[str, Array]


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
    errors: bool = False,
) -> PyTree:
    """The convergence rate, for use under `jax.jit`, `jax.grad` and `jax.vmap`.

    The key and the constants of `strategy` and `f` may be traced. Each number that is
    differentiated costs ten more runs, and more than 16 of them cost four together. Where there
    is no rate this raises, or gives NaN if it is being traced.

    Args:
        chains: Rounded up to whole blocks, and to at least 256.
        errors: Whether to return the pair (rate, `Errors`), as `jax.grad` takes it with `has_aux`.

    The other arguments are those of `convergence_rate`.
    """

    problem = {"start": start, "sigma": sigma, "optimum": optimum, "dim": dim}
    if local and any(map(is_traced, jax.tree.leaves(f))):
        raise InputError(
            "with local, no constant of the objective may be traced: use rate_gradient"
        )

    def estimand(pair: Chain) -> Average:
        return rate_of(pair.strategy, pair.objective, **problem, local=local, reduce=False)

    return _differentiable(chain(strategy, f), estimand, key, errors, chains, steps, max_burn_in)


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
    errors: bool = False,
) -> PyTree:
    """The `expectation` of one number, in the manner of `differentiable_rate`."""
    estimand = functools.partial(MeanOf, start=start, observable=observable, starts=starts)
    return _differentiable(as_kernel(kernel), estimand, key, errors, chains, steps, max_burn_in)


def _differentiable(
    holder: K, estimand: Callable[[K], Average], key: Key, errors: bool, *sizes: int
) -> PyTree:
    chains, steps, most = map(count, ("chains", "steps", "max_burn_in"), sizes)
    varying = {name: each for name, each in holder.constants().items() if is_traced(each.value)}
    chosen, dtype = as_chosen(varying), float_type(None)

    def average(values: Sequence[Array], scattering: bool) -> TracedAverage:
        stand_ins = [stand_in(v, d) for v, d in zip(values, chosen.domains, strict=True)]
        nominal = holder.with_constants(chosen.paths, stand_ins)

        @public
        def prepare() -> TracedAverage:
            made = estimand(nominal)
            if not any(map(is_traced, values)):  # what fails for a stand-in says nothing
                _ask_plainly(made, steps, most, dtype)
            sizes = max(chains, FEWEST), steps, most
            return traced_average(made, chosen, stand_ins, *sizes, dtype, scattering)

        try:  # on another thread, where no trace is in progress
            return threads().submit(prepare).result()
        except (InputError, jax.errors.UnexpectedTracerError) as error:
            leaks = jax.errors.UnexpectedTracerError, TracedError
            if isinstance(error, leaks) or isinstance(error.__cause__, leaks):
                raise InputError(ONLY_CONSTANTS) from None
            raise

    @own_switches()
    def measure(wanted: np.ndarray, words: Array, values: Sequence[Array]) -> TracedSlopes:
        x = jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, values)])
        together = wanted & chosen.each([domain == REAL for domain in chosen.domains]).astype(bool)
        together &= together.sum() > MANY
        alone, many = (tuple(np.flatnonzero(f).tolist()) for f in (wanted & ~together, together))
        found = _once(average(values, bool(many)), alone, many, x, words)
        if not is_traced(found.value) and not all(np.isfinite(part).all() for part in found):
            raise InputError(
                "the chains are unstable, did not settle or fail a check near these constants; "
                f"rate_gradient or expectation_gradient with dtype={dtype!r} tells why"
            )
        return found._replace(errors=jnp.where(wanted, found.errors, jnp.nan))

    def answer(found: TracedSlopes) -> tuple[Array, Errors]:
        parts = dict(zip(chosen.names, chosen.split(found.errors), strict=True))
        return found.value, Errors(found.stderr, parts)

    @jax.custom_jvp
    def value(words: Array, *values: Array) -> tuple[Array, Errors]:
        return answer(measure(np.zeros(sum(chosen.sizes), bool), words, values))

    def derivative(primals: PyTree, tangents: PyTree) -> PyTree:
        live = [not isinstance(tangent, SymbolicZero) for tangent in tangents[1:]]
        wanted = chosen.each(live).astype(bool)
        found = measure(wanted, primals[0], primals[1:])
        moves = [jnp.ravel(t) for t, is_live in zip(tangents[1:], live, strict=True) if is_live]
        change = jnp.sum(found.slopes[wanted] * jnp.concatenate([jnp.zeros(0), *moves]))
        return answer(found), (change, jax.tree.map(jnp.zeros_like, answer(found)[1]))

    value.defjvp(derivative, symbolic_zeros=True)
    found = value(traced_words(key), *(each.value for each in varying.values()))
    return found if switch("errors", errors) else found[0]


def _ask_plainly(estimand: Average, steps: int, most: int, dtype: str) -> None:
    """Refuses what the plain question would, by a short run of that question."""
    sample_size = SampleSize(FEWEST, min(steps, _ASKED), None, most)
    (reading,) = survey(estimand, Grid(), sample_size, lambda samples: 0, key=0, dtype=dtype)
    # A short run cannot judge the tail of a mean. The traced checks judge that of the whole run.
    if reading.fault and reading.fault.status != Status.HEAVY_TAILED:
        raise InputError(f"{reading.fault.status}: {reading.fault.message}")


Entries = tuple[int, ...]


def _slopes(
    average: TracedAverage, alone: Entries, together: Entries, x: Array, words: Array
) -> PyTree:
    @own_switches()  # JAX may trace it later, outside our call
    def run(average: TracedAverage, x: Array, words: Array) -> TracedSlopes:
        return traced_slopes(average, np.array(alone, int), np.array(together, int), x, words)

    return jax.custom_batching.sequential_vmap(run)(average, x, words)


@functools.cache
def _compiled(outermost: bool) -> Function:
    """Only an outermost `jit` takes compiler options."""
    options = local_backend().options("fast") if outermost else None
    return jax.jit(_slopes, static_argnums=(1, 2), compiler_options=options)


def _once(
    average: TracedAverage, alone: Entries, together: Entries, x: Array, words: Array
) -> TracedSlopes:
    """The value and its slopes, which refuse to be differentiated again."""

    @jax.custom_jvp
    def differences(x: Array, words: Array) -> TracedSlopes:
        with jax.default_matmul_precision("highest"):
            outermost = not (is_traced(x + 0) or is_traced(words))
            found: TracedSlopes = _compiled(outermost)(average, alone, together, x, words)
        return found

    @differences.defjvp
    def refuse(primals: PyTree, tangents: PyTree) -> PyTree:
        raise InputError("second derivatives are not measured: use jbea.sweep for the curvature")

    return differences(x, words)
