"""The constants that are best for a rate, a mean or a time, on one problem or on several."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from jbea.analysis.density.bias import Bias
from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import (
    PRECISION,
    SampleSize,
    as_sample_size,
    refuse_tracing,
    within,
)
from jbea.analysis.driver.survey import Average, survey
from jbea.analysis.sensitivity.arguments import Problems, estimands_of
from jbea.analysis.sensitivity.ascent import Optimizer
from jbea.analysis.sensitivity.chosen import Chosen, choose
from jbea.analysis.sensitivity.tuner import Tuner
from jbea.core import limits
from jbea.core.adapters.probing import unwrapped
from jbea.core.draws import Key, seed_of
from jbea.core.kernel import Kernel
from jbea.core.precision import DType, float_type
from jbea.core.strategy import Strategy
from jbea.core.streams import round_of
from jbea.engine.questions import question
from jbea.results import UNSAVED, Estimate, InputError, Result, Status, count, mean_of, result
from jbea.results.aliases import Document, Function, PyTree

_FINAL_CHAINS = 1024


@dataclass(frozen=True, kw_only=True)
class Gain:
    """One problem. Its status is that of the tuned constants. What has no number is None."""

    settings: Document
    held_out: bool
    status: Status = Status.OK
    message: str = ""
    tuned: Estimate | None = None
    initial: Estimate | None = None
    gain: Estimate | None = None


@result
class Tuning(Result):
    """Tuned constants, measured on fresh chains so that the choice does not flatter them.

    The status is `ok` if their slopes cannot be told from 0, or point out of the domain. It is
    `unconverged` if they are only the best so far.

    Attributes:
        constants: By name; None if no constants with a value were found.
        algorithm: The strategy or kernel with them, for the first problem.
        rate, mean, runtime: What was tuned for, on the first problem; the others are None.
        initial: The same at the constants given; None if they have no such number.
        gain: The difference of the two.
        problems: The same for each problem, those that were held out last.
        history: A rough `value` at each iteration, with the `constants` if there are at most 128.
        bias: Of a sampler that is biased by design, at the tuned constants.
    """

    question = "tune"

    constants: Document | None = None
    algorithm: PyTree = field(default=None, metadata=UNSAVED)
    rate: Estimate | None = None
    mean: Estimate | None = None
    runtime: Estimate | None = None
    initial: Estimate | None = None
    gain: Estimate | None = None
    problems: list[Gain] = field(default_factory=list)
    history: list[Document] = field(default_factory=list)
    bias: Bias | None = None


@question("tune", reduce=False)
def tune(
    algorithm: Strategy | Kernel | Function,
    *problem: PyTree,
    key: Key,
    wrt: str | Sequence[str] | None = None,
    held_out: Problems = (),
    optimizer: Optimizer | None = None,
    iterations: int = 48,
    chains: int | None = None,
    steps: int | None = None,
    reduce: bool | None = None,
    max_burn_in: int | None = None,
    dtype: DType = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
    **options: PyTree,
) -> Tuning:
    """Maximizes `tune(strategy, f, ...)` or `tune(kernel, start, observable, ...)`.

    The observable `"ess_per_gradient"` aims at a sampler's efficiency, and `"mixing_time"` at the
    shortest such time. `"lyapunov_exponent"` aims at the least exponent, or with `moment=p` at
    the least of that moment. `until=` aims at the shortest `hitting_time`, and `targets=` at the
    shortest `runtime` to the lowest target.

    `f` and `dim` may be lists, for every function in every dimension. An entry of the list of
    functions may also be a pair (function, dimension). Each problem then counts by its relative
    gain.

    Args:
        algorithm: A strategy or a kernel, or a function that makes one from `dim`.
        wrt: As in `rate_gradient`, but a temperature is tuned only if it is named.
        held_out: Further problems, which are measured and not tuned on: functions, dimensions, or
            pairs of both.
        optimizer: Any optax optimizer that needs only gradients; by default Adam, with a step
            that falls to 0. It is given the gradient relative to the value.
        iterations: Of the optimizer in one ascent, whose result is the average of its last quarter.
            For up to 16 numbers, two more ascents follow if that is no optimum yet.
        chains, steps: For each perturbed value in each iteration.
        reduce, options: The rest of the problem, as in `convergence_rate`, `runtime` or
            `expectation`.
    """
    refuse_tracing("tune", "differentiable_rate", algorithm, problem, key)
    sample_size = as_sample_size(chains, steps, None, max_burn_in)
    iterations = count("iterations", iterations, most=limits.ITERATIONS)
    if not isinstance(optimizer, Optimizer | None):
        raise InputError("optimizer must be an optax optimizer, such as optax.adam(0.1)")
    tuned_on, others = estimands_of(algorithm, problem, options | {"reduce": reduce}, held_out)
    first, estimands = tuned_on[0], [*tuned_on, *others]
    chosen, given = choose(first.kernel, wrt, skip="temperature")
    givens = [_given(estimand, chosen) for estimand in estimands]
    settings = first.settings() | sample_size._asdict() | {"seed": seed_of(key)}
    settings |= {"dtype": dtype and float_type(dtype), "wrt": list(chosen.names)}
    settings["iterations"] = iterations
    settings["optimizer"] = "default" if optimizer is None else {"name": "the user's optimizer"}

    tuner = Tuner(tuned_on, chosen, sample_size, round_of(key, 0), dtype)
    best = tuner.footing(given)
    best = best if best.fault else tuner.best(best, optimizer, iterations)
    known: Document = {"history": tuner.history, "settings": settings}
    if best.fault:
        return Tuning(**best.fault._asdict(), **known)

    x, final = best.on_the_edge(chosen), SampleSize(None, None, None, sample_size.max_burn_in)
    pairs = [
        survey(
            estimand,
            chosen.grid(np.array([x, own])),
            estimand.filled(final, _FINAL_CHAINS, dtype, 2),
            within(PRECISION),
            key=round_of(key, 1),
            dtype=dtype,
            patience=1 / len(estimands),
        )
        for estimand, own in zip(estimands, givens, strict=True)
    ]
    gains = [
        _gain(each, each in others, *pair) for each, pair in zip(estimands, pairs, strict=True)
    ]
    if failed := next((gain for gain in gains[: len(tuned_on)] if not gain.tuned), None):
        return Tuning(status=failed.status, message=failed.message, problems=gains, **known)

    doubt, tuned = best.doubt(chosen, first.name), pairs[0][0]
    remarks = [doubt and f"These are the best constants so far. {doubt}", first.remark(key)]
    if idle := dict.fromkeys(chosen.each(chosen.names)[best.idle]):
        remarks.append(f"No chain changes with {', '.join(idle)} near here.")
    remarks += [tuned.remark, _losses(gains, first.sense)]
    known[first.name] = gains[0].tuned
    kernel = chosen.grid(x[None]).kernel_at(first.kernel, 0)
    return Tuning(
        status=Status.UNCONVERGED if doubt else Status.OK,
        message=" ".join(filter(None, remarks)),
        constants=chosen.named(x),
        algorithm=unwrapped(first.algorithm_in(kernel)),
        initial=gains[0].initial,
        gain=gains[0].gain,
        problems=gains,
        bias=tuned.bias,
        **known,
    )


def _given(estimand: Average, chosen: Chosen) -> np.ndarray:
    """Returns a problem's own values of the constants, whose defaults may follow its dimension."""
    own, values = choose(estimand.kernel, chosen.names)
    for name, shape, wanted in zip(chosen.names, own.shapes, chosen.shapes, strict=True):
        if shape != wanted:
            raise InputError(
                f"{name} has the shape {wanted} in one problem and {shape} in another, so no one "
                "value can serve both"
            )
    return values


def _gain(estimand: Average, held_out: bool, tuned: Reading, initial: Reading) -> Gain:
    gain = Gain(settings=estimand.settings(), held_out=held_out, initial=initial.found)
    if tuned.fault:
        return replace(gain, **tuned.fault._asdict())
    change = None if initial.fault else mean_of(tuned.samples - initial.samples)
    return replace(gain, tuned=tuned.found, gain=change, message=tuned.remark)


def _losses(gains: list[Gain], sense: int) -> str:
    worse = sum(
        bool(each.initial) and (not each.gain or max(sense * end for end in each.gain.interval) < 0)
        for each in gains
    )
    if len(gains) == 1 or not worse:
        return ""
    return f"On {worse} of the {len(gains)} problems, the constants given are better."
