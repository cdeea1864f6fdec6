"""Derivatives in an algorithm's constants, by differences with common random numbers."""

import math
from collections.abc import Sequence
from dataclasses import field
from pathlib import Path

import numpy as np

from jbea.analysis.density.bias import Bias
from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import SampleSize, as_sample_size, refuse_tracing
from jbea.analysis.driver.survey import Average, survey
from jbea.analysis.mean import Observable
from jbea.analysis.rate.simplification import UNSTATED, rate_of
from jbea.analysis.sensitivity.differences import COARSE, FINE, OFFSETS, STEP, Chosen, choose
from jbea.analysis.sensitivity.measures import measure_of
from jbea.core.draws import Key, seed_of
from jbea.core.kernel import Kernel
from jbea.core.precision import DType, float_type
from jbea.core.strategy import Strategy
from jbea.core.streams import round_of
from jbea.engine.questions import question
from jbea.es.objectives import sphere
from jbea.results import Estimate, Fault, Result, mean_of, result, with_error
from jbea.results.aliases import Document, Function, PyTree

CHAINS = 512
_VALUES = 4  # at which each number is measured
PRECISION = 0.0025
_HALVINGS = 3
_BIASED = 2  # standard errors of bias, at which halving the step pays: it doubles the noise


@result
class Gradient(Result):
    """Partial derivatives, with all other constants held fixed.

    Attributes:
        gradient: By name; None unless the status is `ok`. Each error includes the bias of the
            step, taken as the gap between differences of two orders.
        rate, mean: What was differentiated; the other is None.
        constants: Where.
        step: The step in each constant.
        bias: Of a sampler that is biased by design. The mean is that of its own distribution.
    """

    question = "gradient"

    gradient: dict[str, Estimate] | None = None
    rate: Estimate | None = None
    mean: Estimate | None = None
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
    max_burn_in: int | None = None,
    dtype: DType = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Gradient:
    """The derivative of the convergence rate in constants of the strategy or of the objective.

    Args:
        wrt: Their names; by default all that are single numbers. The strategy divides `weights`
            by their sum, so the derivative along the weights themselves is 0.
        chains: For each perturbed value; by default 512.
        precision: In place of `steps`: the standard error of c dCR/dc to reach, as a share of
            CR. By default 0.0025, if some seconds of work reach it.

    The other arguments are those of `convergence_rate`.
    """
    refuse_tracing("rate_gradient", "differentiable_rate", strategy, f, key)
    sample_size = as_sample_size(chains, steps, precision, max_burn_in)
    estimand = rate_of(
        strategy, f, start=start, sigma=sigma, optimum=optimum, dim=dim, local=local, reduce=reduce
    )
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
    sample_size = estimand.filled(sample_size, CHAINS, dtype, 1 + _VALUES * x.size)
    settings = estimand.settings() | sample_size._asdict() | {"seed": seed_of(key)}
    settings |= {"wrt": list(chosen.names), "dtype": dtype and float_type(dtype)}
    known: Document = {"constants": chosen.named(x), "settings": settings}
    value, stderr, step = np.zeros((3, x.size))
    stderr += math.inf
    entries, faults = list(range(x.size)), {}
    for halving in range(_HALVINGS + 1):
        trial = _Trial(chosen, x, entries, STEP / 2**halving, sample_size.precision or PRECISION)
        readings = survey(
            estimand,
            trial.grid,
            sample_size,
            trial.excess,
            key=round_of(key, halving),
            dtype=dtype,
            patience=2,
            reported=0 if halving else 1,
        )
        if readings[0].fault:
            return Gradient(**readings[0].fault._asdict(), **known)
        if not halving:
            known |= {estimand.name: mean_of(readings[0].samples), "bias": readings[0].bias}
            remark = readings[0].remark
        again = []
        for index, entry in enumerate(entries):
            found = trial.derivative(index, readings)
            if isinstance(found, Fault):
                faults[entry] = found
                if math.isinf(stderr[entry]):  # no larger step has given a derivative
                    again.append(entry)
                continue
            slope, bias = found
            if (error := math.hypot(slope.stderr, bias)) < stderr[entry]:
                value[entry], stderr[entry], step[entry] = slope.value, error, trial.step[entry]
            if bias > _BIASED * slope.stderr:
                again.append(entry)
        if not (entries := again):
            break

    names = chosen.each(chosen.names)
    for entry in np.flatnonzero(stderr == math.inf).tolist():
        message = f"A small change of {names[entry]} leaves no {estimand.name}. "
        return Gradient(
            status=faults[entry].status, message=message + faults[entry].message, **known
        )
    errors, freedom = chosen.named(stderr), (sample_size.chains or 2) - 1
    gradient = {n: with_error(v, errors[n], freedom) for n, v in chosen.named(value).items()}
    idle = [name for name, found in gradient.items() if not np.any(found.stderr)]
    message = f"The step does not read {', '.join(idle)}. " if idle else ""
    message += f"{estimand.remark(key)} {remark}"
    return Gradient(gradient=gradient, step=chosen.named(step), message=message.strip(), **known)


class _Trial:
    """The nominal point, then four points for each entry."""

    def __init__(
        self, chosen: Chosen, x: np.ndarray, entries: list[int], share: float, precision: float
    ) -> None:
        self.entries, self.share, self.precision = entries, share, precision
        self.side, self.step = chosen.stencils(x, share)
        shifts = (OFFSETS[self.side] * self.step[:, None])[..., None] * np.eye(x.size)[:, None]
        self.grid = chosen.grid(x + np.vstack([0 * x, *shifts[entries]]))

    @staticmethod
    def _points(index: int) -> range:
        return range(1 + 4 * index, 5 + 4 * index)

    def excess(self, samples: dict[int, np.ndarray]) -> float:
        errors = [
            mean_of(FINE[self.side[entry]] @ [samples[p] for p in self._points(index)]).stderr
            for index, entry in enumerate(self.entries)
            if all(point in samples for point in self._points(index))
        ]
        size = max(abs(each.mean()) for each in samples.values())
        return float(max(errors, default=0) / (self.share * self.precision * size + 1e-300))

    def derivative(self, index: int, readings: list[Reading]) -> tuple[Estimate, float] | Fault:
        """The estimate, and a bound on its bias: how far the coarser difference is from it."""
        entry, around = self.entries[index], [readings[point] for point in self._points(index)]
        for reading in around:
            if reading.fault:
                return reading.fault
        samples = np.array([r.samples - around[0].samples for r in around]) / self.step[entry]
        fine, coarse = (weights[self.side[entry]] @ samples for weights in (FINE, COARSE))
        return mean_of(fine), abs(np.mean(fine - coarse))
