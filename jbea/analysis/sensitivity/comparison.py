"""Several algorithms on one problem, with simultaneous intervals on their ratios."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import scipy

from jbea.analysis.density.bias import Bias
from jbea.analysis.driver.sample_size import SampleSize, as_sample_size, refuse_tracing, within
from jbea.analysis.driver.survey import Average, survey
from jbea.analysis.runtime.expected import pseudo_values
from jbea.analysis.runtime.runtime import RuntimeProblem, measure_runtime, runtime_problem
from jbea.analysis.sensitivity.arguments import called, estimand_of
from jbea.core import limits
from jbea.core.adapters.naming import name_of
from jbea.core.draws import Key, seed_of
from jbea.core.kernel import Kernel
from jbea.core.precision import DType, float_type
from jbea.core.strategy import Strategy
from jbea.engine.questions import question
from jbea.engine.varying import Grid
from jbea.results import Estimate, InputError, Result, Status, mean_of, one_of, result
from jbea.results.aliases import Document, PyTree

T = TypeVar("T")

CHAINS = 1024
PRECISION = 0.002
_ALARM = 0.05  # the chance that any of the intervals misses
_FIRM = 10  # standard errors from 0, from which a ratio's logarithm is close to normal


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One algorithm. It has a `rate`, a `mean` or a `runtime` only if its status is `ok`."""

    name: str
    status: Status = Status.OK
    message: str = ""
    rate: Estimate | None = None
    mean: Estimate | None = None
    runtime: Estimate | None = None  # the expected evaluations to the lowest target
    success: Estimate | None = None  # the share of runs that reached it
    biased: bool = False  # by design, so that it does not do the job of an exact sampler
    bias: Bias | None = None
    evaluations: int  # in each generation
    settings: Document


@dataclass(frozen=True)
class Ratio:
    """Of a better entry to a worse one. `ratio` is None unless both are surely of one sign."""

    first: str
    second: str
    ratio: Estimate | None
    distinct: bool  # whether the two can be told apart


@result
class Comparison(Result):
    """The status is `ok` if any algorithm has a number.

    Attributes:
        quantity: `"rate"`, `"mean"` or `"runtime"`.
        entries: Best first. Samplers that are biased by design follow the exact ones, and those
            that have no number come last, each with its reason.
        ratios: For each two that have a number, unless only one is biased. All their intervals
            hold together, in 95% of runs.
    """

    question = "compare"

    quantity: str
    entries: list[Entry]
    ratios: list[Ratio]


@question("compare", reduce=False)
def compare(
    algorithms: Sequence[Strategy | Kernel] | Mapping[str, Strategy | Kernel],
    *problem: PyTree,
    key: Key,
    per: str = "generation",
    chains: int | None = None,
    steps: int | None = None,
    precision: float | None = None,
    reduce: bool | None = None,
    max_burn_in: int | None = None,
    dtype: DType = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
    **options: PyTree,
) -> Comparison:
    """Ranks `compare(strategies, f, ...)` or `compare(kernels, start, observable, ...)`.

    The k-th chains of all algorithms share their key, and the ratios are taken over those pairs.
    With `targets` or a `budget`, strategies are ranked by their expected evaluations to the lowest
    target, and the problem is given as to `runtime`. With `until`, kernels are ranked by their
    `hitting_time`.

    Args:
        algorithms: A list, or a dict by name.
        per: `"generation"` or `"evaluation"`: the unit of a rate.
        chains: For each algorithm; by default 1,024, or 2,048 runs.

    The other arguments are those of `sweep`.

    >>> from jbea import es
    >>> found = compare([es.csa(10), es.xnes(10)], es.sphere, key=0)
    >>> [entry.name for entry in found.entries], round(found.ratios[0].ratio.value, 1)
    (['xnes', 'csa'], 1.8)
    """
    refuse_tracing("compare", "differentiable_rate", algorithms, problem, key)
    sample_size = as_sample_size(chains, steps, precision, max_burn_in)
    per = one_of("per", per, ("generation", "evaluation"))
    if "targets" in options or "budget" in options:
        if steps or precision or max_burn_in or reduce:
            raise InputError(
                "runtimes take no steps, precision, max_burn_in or reduce: give chains"
            )
        quantity, sense, options = "runtime", -1.0, options | {"chains": chains}
        problems = _named(
            algorithms, lambda each: called(runtime_problem, each, *problem, **options)
        )
        found = [_timed(name, race, key, dtype) for name, race in problems.items()]
        settings = found[0][0].settings
    else:
        made = _named(
            algorithms, lambda each: estimand_of(each, *problem, reduce=reduce, **options)
        )
        first = next(iter(made.values()))
        if any(each.name != first.name for each in made.values()):
            raise InputError("compare takes either strategies or kernels, and not some of each")
        sizes_needed = (each.filled(sample_size, CHAINS, dtype) for each in made.values())
        sample_size = min(sizes_needed, key=lambda each: each.chains or 0)
        quantity, sense, settings = (
            first.name,
            first.sense,
            first.settings() | sample_size._asdict(),
        )
        found = [_averaged(name, each, sample_size, per, key, dtype) for name, each in made.items()]

    ranked = sorted(
        (f for f in found if len(f[1])), key=lambda f: (f[0].biased, -sense * f[1].mean())
    )
    pairs = [(a, b) for a, b in itertools.combinations(ranked, 2) if a[0].biased == b[0].biased]
    ratios = [
        Ratio(a.name, b.name, *_ratio(x, y, len(pairs), (a.runtime, b.runtime)))
        for (a, x), (b, y) in pairs
    ]
    remarks = [f"{r.first} and {r.second} cannot be told apart." for r in ratios if not r.distinct]
    remarks += [
        f"{entry.name} is biased by design, so it is ranked after any exact sampler"
        + (f": {entry.bias}." if entry.bias else ".")
        for entry, _ in ranked
        if entry.biased
    ]
    failed = [entry for entry, samples in found if not len(samples)]
    remarks += [f"{entry.name} has no {quantity}: {entry.message}" for entry in failed]
    asked = {
        "seed": seed_of(key),
        "dtype": dtype and float_type(dtype),
        "per": per,
        "names": [e.name for e, _ in found],
    }
    return Comparison(
        status=Status.OK if ranked else failed[0].status,
        message=" ".join(remarks),
        quantity=quantity,
        entries=[*(entry for entry, _ in ranked), *failed],
        ratios=ratios,
        settings=settings | asked,
    )


def _averaged(
    name: str, estimand: Average, sample_size: SampleSize, per: str, key: Key, dtype: DType
) -> tuple[Entry, np.ndarray]:
    """The entry, and a sample from each chain if it has a number."""
    goal = within(sample_size.precision or PRECISION)
    (reading,) = survey(estimand, Grid(), sample_size, goal, key=key, dtype=dtype)
    entry = Entry(
        name=name,
        biased=estimand.kernel.biased,
        evaluations=estimand.evaluations,
        settings=estimand.settings(),
    )
    if reading.fault:
        return replace(entry, **reading.fault._asdict()), np.zeros(0)
    samples = reading.samples / (estimand.evaluations if per == "evaluation" else 1)
    found: Document = {estimand.name: mean_of(samples), "bias": reading.bias}
    return replace(
        entry, message=f"{estimand.remark(key)} {reading.remark}".strip(), **found
    ), samples


def _timed(name: str, race: RuntimeProblem, key: Key, dtype: DType) -> tuple[Entry, np.ndarray]:
    found, last = measure_runtime(race, key, dtype), int(np.argmin(race.settings["targets"]))
    target, budget = found.targets[last], race.settings["budget"]
    entry = Entry(
        name=name,
        status=Status.OK if target.evaluations else Status.NOT_REACHED,
        message=found.message,
        runtime=target.evaluations,
        success=target.success,
        evaluations=race.evaluations,
        settings=race.settings,
    )
    return entry, pseudo_values(found.times[:, last], budget) if entry.runtime else np.zeros(0)


def _named(algorithms: object, make: Callable[[object], T]) -> dict[str, T]:
    listed = isinstance(algorithms, Mapping | list | tuple)
    if not (listed and 2 <= len(algorithms) <= limits.ALGORITHMS):  # type: ignore[arg-type]
        raise InputError(
            f"compare takes a list, or a dict by name, of 2 to {limits.ALGORITHMS} algorithms"
        )
    if isinstance(algorithms, Mapping):
        return {str(name): make(each) for name, each in algorithms.items()}
    assert isinstance(algorithms, list | tuple)
    made, names = list(map(make, algorithms)), list(map(name_of, algorithms))
    times = Counter(names)
    return {
        name if times[name] == 1 else f"{name} ({number})": each
        for number, (name, each) in enumerate(zip(names, made, strict=True), 1)
    }


def _ratio(
    a: np.ndarray, b: np.ndarray, pairs: int, runtimes: tuple[Estimate | None, ...]
) -> tuple[Estimate | None, bool]:
    """By Bonferroni's rule, and whether the two differ.

    The interval of a running time leaves room for failures too rare to have been seen, and so
    does that of their ratio.
    """
    reach = float(scipy.special.stdtrit(len(a) - 1, 1 - _ALARM / (2 * pairs)))
    first, second, gap = mean_of(a), mean_of(b), mean_of(a - b)
    firm = all(runtimes) or all(abs(each.value) > _FIRM * each.stderr for each in (first, second))
    if not firm or first.value * second.value <= 0:
        return None, bool(abs(gap.value) > reach * gap.stderr)
    value, relative = first.value / second.value, mean_of(a / first.value - b / second.value).stderr
    up, down = (
        max(float(np.exp(reach * relative)), time.interval[1] / time.value if time else 1)
        for time in runtimes
    )
    low, high = sorted((value / down, value * up))
    return Estimate(value, value * relative, (low, high)), not low <= 1 <= high
