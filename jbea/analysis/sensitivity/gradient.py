"""Derivatives in an algorithm's constants, by differences with common random numbers."""

from collections.abc import Sequence
from dataclasses import field
from pathlib import Path

import numpy as np

from jbea.analysis.density.bias import Bias
from jbea.analysis.driver.sample_size import SampleSize, as_sample_size, refuse_tracing
from jbea.analysis.driver.survey import Average
from jbea.analysis.mean import Observable
from jbea.analysis.rate.simplification import UNSTATED
from jbea.analysis.sensitivity.arguments import estimand_of
from jbea.analysis.sensitivity.chosen import choose
from jbea.analysis.sensitivity.lines import lines_of
from jbea.analysis.sensitivity.measures import measure_of
from jbea.analysis.sensitivity.slopes import VALUES, slopes_at
from jbea.core.adapters.adoption import as_strategy
from jbea.core.draws import Key, seed_of
from jbea.core.kernel import Kernel
from jbea.core.precision import DType, float_type
from jbea.core.strategy import Strategy
from jbea.engine.questions import question
from jbea.es.objectives import sphere
from jbea.results import Estimate, Result, result, with_error
from jbea.results.aliases import Document, Function, PyTree

CHAINS = 512
PRECISION = 0.0025


@result
class Gradient(Result):
    """Partial derivatives, with all other constants held fixed.

    Attributes:
        gradient: By name; None unless the status is `ok`. Each error includes the bias of the
            step, as far as the gap between differences of two orders shows one.
        rate, mean, runtime: What was differentiated; the others are None.
        constants: Where.
        step: The step in each constant.
        bias: Of a sampler that is biased by design. The mean is that of its own distribution.
    """

    question = "gradient"

    gradient: dict[str, Estimate] | None = None
    rate: Estimate | None = None
    mean: Estimate | None = None
    runtime: Estimate | None = None
    constants: Document
    step: Document = field(default_factory=dict)
    bias: Bias | None = None


@question("rate_gradient", reduce=False)
def rate_gradient(
    strategy: Strategy,
    f: Function = sphere,
    *,
    key: Key,
    wrt: str | Sequence[str] | None = None,
    chains: int | None = None,
    steps: int | None = None,
    precision: float | None = None,
    start: PyTree = None,
    sigma: float = 1.0,
    optimum: PyTree = UNSTATED,
    dim: int | None = None,
    local: bool = False,
    reduce: bool | None = None,
    targets: float | Sequence[float] | None = None,
    budget: int | None = None,
    starts: PyTree = None,
    noise_free: Function | None = None,
    max_burn_in: int | None = None,
    dtype: DType = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Gradient:
    """The derivative of the convergence rate in constants of the strategy or of the objective.

    Args:
        wrt: Their names, or that of a field which holds a pytree of them. By default all that are
            single numbers or, if there is none, all. The built-in strategies divide `weights` by
            their sum, so the derivative along those weights themselves is 0.
        chains: For each perturbed value; by default 512, or more for a regression on many numbers.
        precision: In place of `steps`: the standard error to reach for the change of CR over ten
            steps, as a share of CR. By default 0.0025, if some seconds of work reach it. For more
            than 16 numbers, the error of the whole gradient is held to 60 times that share of it.
        targets, budget, starts, noise_free: For the derivative of the `runtime` to the lowest
            target, in place of the rate's.

    The other arguments are those of `convergence_rate`.
    """
    refuse_tracing("rate_gradient", "differentiable_rate", strategy, f, key)
    sample_size = as_sample_size(chains, steps, precision, max_burn_in)
    problem = {"start": start, "sigma": sigma, "dim": dim, "reduce": reduce}
    racing = {"targets": targets, "budget": budget, "starts": starts, "noise_free": noise_free}
    problem |= {name: value for name, value in racing.items() if value is not None}
    problem |= ({} if optimum is UNSTATED else {"optimum": optimum}) | (
        {"local": local} if local else {}
    )
    estimand = estimand_of(as_strategy(strategy).given(), f, **problem)
    return _gradient(estimand, wrt, sample_size, key, dtype)


@question("expectation_gradient")
def expectation_gradient(
    kernel: Kernel,
    start: PyTree = None,
    observable: Observable = "position",
    *,
    key: Key,
    wrt: str | Sequence[str] | None = None,
    chains: int | None = None,
    steps: int | None = None,
    precision: float | None = None,
    starts: PyTree = None,
    moment: float | None = None,
    until: Function | None = None,
    max_steps: int | None = None,
    max_burn_in: int | None = None,
    dtype: DType = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Gradient:
    """The derivative of an `expectation` of one number in the kernel's constants.

    Args:
        moment: With the observable `"lyapunov_exponent"`: the order of the moment whose exponent
            is differentiated in its place.
        until, max_steps: In place of an observable, for the derivative of a `hitting_time`.

    The other arguments are those of `expectation` and `rate_gradient`.

    >>> from jbea import bea
    >>> walk = bea.random_walk(bea.normal_target, 2.0)
    >>> found = expectation_gradient(walk, 0.0, "accepted", key=0, wrt="scale")
    >>> round(found.gradient["scale"].value, 2)
    -0.16
    """
    refuse_tracing("expectation_gradient", "differentiable_expectation", kernel, observable, key)
    sample_size = as_sample_size(chains, steps, precision, max_burn_in)
    estimand = measure_of(
        kernel, start, observable, starts, moment=moment, until=until, max_steps=max_steps
    )
    return _gradient(estimand, wrt, sample_size, key, dtype)


def _gradient(
    estimand: Average,
    wrt: str | Sequence[str] | None,
    sample_size: SampleSize,
    key: Key,
    dtype: DType,
) -> Gradient:
    chosen, x = choose(estimand.kernel, wrt)
    lines = lines_of(estimand, chosen, x)
    sample_size = estimand.filled(
        sample_size, lines.chains(CHAINS), dtype, 1 + VALUES * lines.number
    )
    settings = estimand.settings() | sample_size._asdict() | {"seed": seed_of(key)}
    settings |= {"wrt": list(chosen.names), "dtype": dtype and float_type(dtype)}
    known: Document = {"constants": chosen.named(x), "settings": settings}
    precision = sample_size.precision or PRECISION
    found = slopes_at(estimand, chosen, x, sample_size, precision, key=key, dtype=dtype, patience=2)
    if found.nominal.fault:
        return Gradient(**found.nominal.fault._asdict(), **known)

    known |= {estimand.name: found.nominal.found, "bias": found.nominal.bias}
    for entry, fault in found.faults.items():
        message = f"The {estimand.name} has no derivative in {chosen.each(chosen.names)[entry]}."
        return Gradient(
            status=fault.status, message=f"{message} At a small change: {fault.message}", **known
        )
    errors, freedom = chosen.named(found.stderr), (sample_size.chains or 2) - 1
    gradient = {n: with_error(v, errors[n], freedom) for n, v in chosen.named(found.slope).items()}
    idle = [name for name, each in gradient.items() if not np.any(each.stderr)]
    message = f"No chain changes with {', '.join(idle)} near here. " if idle else ""
    message += f"{estimand.remark(key)} {found.nominal.remark}"
    step = chosen.named(found.step)
    return Gradient(gradient=gradient, step=step, message=message.strip(), **known)
