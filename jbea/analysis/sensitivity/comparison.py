"""Several algorithms on one problem, with simultaneous intervals on their ratios."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from jbea.analysis.estimation.effort import as_effort, refuse_tracing, within
from jbea.analysis.estimation.estimand import Average
from jbea.analysis.estimation.survey import survey
from jbea.analysis.sensitivity.arguments import estimand_of
from jbea.analysis.sensitivity.differences import owner_of
from jbea.core.draws import Key, seed_of
from jbea.core.kernel import Kernel
from jbea.core.precision import DType
from jbea.core.strategy import Strategy
from jbea.engine.checkpoint.resumable import resumable
from jbea.engine.varying import Grid
from jbea.results import Estimate, InputError, Result, mean_of, one_of, result
from jbea.results.aliases import Document, PyTree

CHAINS = 1024
PRECISION = 0.002
_MOST = 64  # algorithms
_ALARM = 0.05  # the chance that any of the intervals misses
_FIRM = 10  # standard errors from 0, from which a ratio's logarithm is close to normal


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One algorithm. It has a `rate`, or a `mean`, only if its status is `ok`."""

    name: str
    status: str = "ok"
    message: str = ""
    rate: Estimate | None = None
    mean: Estimate | None = None
    evaluations: int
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
        quantity: `"rate"` or `"mean"`.
        entries: Best first, and then those that have no number, each with its reason.
        ratios: For each two that have one. All their intervals hold together, in 95% of runs.
    """

    question = "compare"

    quantity: str
    entries: list[Entry]
    ratios: list[Ratio]


@resumable("compare", reduce=False)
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
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
    **options: PyTree,
) -> Comparison:
    """Ranks `compare(strategies, f, ...)` or `compare(kernels, start, observable, ...)`.

    The k-th chains of all algorithms share their key, and the ratios are taken over those pairs.

    Args:
        algorithms: A list, or a dict by name.
        per: `"generation"` or `"evaluation"`: the unit of a rate.
        chains: For each algorithm; by default 1,024.

    The other arguments are those of `sweep`.

    >>> from jbea import es
    >>> found = compare([es.csa(10), es.xnes(10)], es.sphere, key=0)
    >>> [entry.name for entry in found.entries], round(found.ratios[0].ratio.value, 1)
    (['xnes', 'csa'], 1.8)
    """
    refuse_tracing("compare", "differentiable_rate", algorithms, problem, key)
    effort = as_effort(CHAINS if chains is None else chains, steps, precision, max_burn_in)
    per, estimands = (
        one_of("per", per, ("generation", "evaluation")),
        _named(algorithms, problem, options),
    )
    first = next(iter(estimands.values()))
    if any(each.name != first.name for each in estimands.values()):
        raise InputError("compare takes either strategies or kernels, and not some of each")
    samples, entries, remarks = {}, {}, []
    for name, estimand in estimands.items():
        goal = within(effort.precision or PRECISION)
        (reading,) = survey(estimand, Grid(), effort, goal, key=key, dtype=dtype)
        found: Document = reading.fault._asdict() if reading.fault else {}
        if not reading.fault:
            samples[name] = reading.samples / (estimand.evaluations if per == "evaluation" else 1)
            found = {estimand.name: estimand.pool(samples[name]), "message": estimand.remark(key)}
        entries[name] = Entry(
            name=name, evaluations=estimand.evaluations, settings=estimand.settings(), **found
        )
    order = sorted(samples, key=lambda name: -first.sense * samples[name].mean())
    pairs = list(itertools.combinations(order, 2))
    ratios = [Ratio(a, b, *_ratio(samples[a], samples[b], len(pairs))) for a, b in pairs]
    remarks += [f"{r.first} and {r.second} cannot be told apart." for r in ratios if not r.distinct]
    failed = [entry for entry in entries.values() if entry.name not in samples]
    remarks += [f"{entry.name} has no {first.name}: {entry.message}" for entry in failed]
    settings = first.settings() | effort._asdict() | {"seed": seed_of(key), "dtype": dtype}
    return Comparison(
        status="ok" if samples else failed[0].status,
        message=" ".join(remarks),
        quantity=first.name,
        entries=[*map(entries.__getitem__, order), *failed],
        ratios=ratios,
        settings=settings | {"per": per, "names": list(estimands)},
    )


def _named(algorithms: object, problem: PyTree, options: PyTree) -> dict[str, Average]:
    listed = isinstance(algorithms, Mapping | list | tuple)
    if not (listed and 2 <= len(algorithms) <= _MOST):  # type: ignore[arg-type]
        raise InputError(f"compare takes a list, or a dict by name, of 2 to {_MOST} algorithms")
    if isinstance(algorithms, Mapping):
        return {str(n): estimand_of(each, *problem, **options) for n, each in algorithms.items()}
    assert isinstance(algorithms, list | tuple)
    estimands = [estimand_of(each, *problem, **options) for each in algorithms]
    names = [owner_of(each.kernel) for each in estimands]
    times = Counter(names)
    return {
        name if times[name] == 1 else f"{name} ({number})": each
        for number, (name, each) in enumerate(zip(names, estimands, strict=True), 1)
    }


def _ratio(a: np.ndarray, b: np.ndarray, pairs: int) -> tuple[Estimate | None, bool]:
    """By Bonferroni's rule, and whether the two differ."""
    reach = float(stdtrit(len(a) - 1, 1 - _ALARM / (2 * pairs)))
    first, second, gap = mean_of(a), mean_of(b), mean_of(a - b)
    firm = all(abs(each.value) > _FIRM * each.stderr for each in (first, second))
    if not firm or first.value * second.value <= 0:
        return None, bool(abs(gap.value) > reach * gap.stderr)
    value, relative = first.value / second.value, mean_of(a / first.value - b / second.value).stderr
    low, high = (value * float(np.exp(sign * reach * relative)) for sign in (-1, 1))
    return Estimate(value, value * relative, (low, high)), not low <= 1 <= high
