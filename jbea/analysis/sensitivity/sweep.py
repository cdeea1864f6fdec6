"""A rate or an expectation over a grid of constants and sizes."""

import copy
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import chex
import numpy as np

from jbea.analysis.density.bias import Bias
from jbea.analysis.driver.sample_size import as_sample_size, refuse_tracing, within
from jbea.analysis.driver.survey import Average, survey
from jbea.analysis.sensitivity.arguments import sized
from jbea.analysis.sensitivity.chosen import owner_of
from jbea.core import limits
from jbea.core.adapters.functions import expecting
from jbea.core.constants import REAL, SIZES, Numbers, Whole, constant
from jbea.core.draws import Key, seed_of
from jbea.core.kernel import Kernel
from jbea.core.precision import DType, float_type
from jbea.core.strategy import Strategy
from jbea.engine.questions import question
from jbea.engine.varying import Grid
from jbea.results import Estimate, InputError, Result, Status, count, one_of, result
from jbea.results.aliases import Document, Function, Json, PyTree

CHAINS = 256
PRECISION = 0.002
_BIASED = (
    "The sampler is biased by design, so each mean is that of its own distribution. Each point has "
    "its measured bias."
)


@dataclass(frozen=True, kw_only=True)
class Point:
    """One point of a sweep. It has a `rate`, a `mean` or a `runtime` only if its status is `ok`."""

    constants: Document
    status: Status = Status.OK
    message: str = ""
    rate: Estimate | None = None
    mean: Estimate | None = None
    runtime: Estimate | None = None  # the expected evaluations to the lowest target
    evaluations: int
    burn_in: int | None = None
    steps: int | None = None
    bias: Bias | None = None  # of a sampler that is biased by design


@result
class Sweep(Result):
    """A table of measurements. The status is `ok` if any point has a number.

    Attributes:
        quantity: `"rate"`, `"mean"` or `"runtime"`.
        points: With the last name of `over` changing fastest.
    """

    question = "sweep"

    quantity: str
    points: list[Point]

    def columns(self) -> dict[str, list[Json]]:
        """The tidy table, as `pandas.DataFrame` takes it. NaN stands where there is no number."""
        rows = []
        for point in self.points:
            found = point.rate or point.mean or point.runtime
            numbers = (found.value, found.stderr, *found.interval) if found else [math.nan] * 4
            row = dict(zip((self.quantity, "stderr", "low", "high"), numbers, strict=True))
            if self.quantity == "rate":
                row["evaluations"] = point.evaluations
                row["rate_per_evaluation"] = numbers[0] / point.evaluations
                row["stderr_per_evaluation"] = numbers[1] / point.evaluations
            row["status"] = point.status
            rows.append({f"{n}_" if n in row else n: v for n, v in point.constants.items()} | row)
        return {name: [row[name] for row in rows] for name in rows[0]}


@question("sweep", reduce=False)
def sweep(
    algorithm: Strategy | Kernel | Function,
    *problem: PyTree,
    key: Key,
    over: Mapping[str, Numbers],
    chains: int | None = None,
    steps: int | None = None,
    precision: float | None = None,
    per: str = "generation",
    reduce: bool | None = None,
    max_burn_in: int | None = None,
    dtype: DType = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
    **options: PyTree,
) -> Sweep:
    """Measures `sweep(strategy, f, ...)` or `sweep(kernel, start, observable, ...)` on a grid.

    All values of the constants run in one ensemble, with common random numbers. A constant that
    is not swept stays as it is, even if its default depends on one that is.

    Args:
        algorithm: A strategy or a kernel, or a function that makes one from the sizes in `over`.
        over: The values for each name. Each `dim`, `population` or `parents` compiles anew, and
            derives anew those constants of a built-in strategy that are at their defaults. A count,
            such as `leapfrog_steps`, compiles anew too.
        chains: At each point; by default 256.
        precision: In place of `steps`: the standard error to reach, as a share of the largest
            value among points of one size. By default 0.002, if some seconds of work reach it.
        per: `"generation"` or `"evaluation"`: the unit of a rate in the text and the figure.
        reduce, options: The rest of the problem, as in `convergence_rate` or `expectation`. With
            `targets` or a `budget` it is given as to `runtime`, and the lowest target counts.
            The observable `"lyapunov_exponent"` gives a map of stability, and with `moment=p`
            that of a moment. With `until`, and `max_steps`, it is a `hitting_time` that is swept.

    >>> from jbea import es
    >>> found = sweep(es.xnes(10), es.sphere, key=0, over={"c_sigma": [0.5, 1]})
    >>> [round(point.rate.value, 2) for point in found.points]
    [0.08, 0.13]
    """
    refuse_tracing("sweep", "differentiable_rate", algorithm, problem, key)
    sample_size = as_sample_size(chains, steps, precision, max_burn_in)
    axes, per = _axes(over), one_of("per", per, ("generation", "evaluation"))
    indices = list(itertools.product(*(range(len(values)) for values in axes.values())))
    rows = [{n: axes[n][i] for n, i in zip(axes, index, strict=True)} for index in indices]
    groups: dict[tuple[tuple[str, int], ...], list[int]] = {}
    for number, row in enumerate(rows):
        groups.setdefault(tuple((n, row[n]) for n in row if n in SIZES), []).append(number)

    plans = []  # all are checked before any runs
    for sizes, numbers in groups.items():
        estimand = sized(algorithm, dict(sizes), problem, options | {"reduce": reduce})
        for counted, some, counts in _by_counts(estimand, {n: rows[n] for n in numbers}):
            varying = [{k: v for k, v in rows[n].items() if k not in counts} for n in some]
            plans.append((counted, _grid(counted, varying), some))
    points: dict[int, Point] = {}
    sizes_needed = (
        estimand.filled(sample_size, CHAINS, dtype, grid.size) for estimand, grid, _ in plans
    )
    sample_size = min(sizes_needed, key=lambda each: each.chains or 0)
    for estimand, grid, numbers in plans:
        goal = within(sample_size.precision or PRECISION)
        readings = survey(estimand, grid, sample_size, goal, key=key, dtype=dtype)
        for number, reading in zip(numbers, readings, strict=True):
            found: Document = {"message": reading.remark, "bias": reading.bias}
            found |= reading.fault._asdict() if reading.fault else {estimand.name: reading.found}
            found |= {"burn_in": reading.burn_in, "steps": reading.steps}
            points[number] = Point(
                constants=rows[number], evaluations=estimand.evaluations, **found
            )

    remark = f"{estimand.remark(key)} {_BIASED if estimand.kernel.biased else ''}".strip()

    failed = [point for point in points.values() if point.status != Status.OK]
    status, message = Status.OK, ""
    if failed:
        status = failed[0].status if len(failed) == len(points) else Status.OK
        message = f"{len(failed)} of {len(points)} points have no {estimand.name}. At the first: "
        message += failed[0].message
    settings = (
        plans[0][0].settings()
        | sample_size._asdict()
        | {"seed": seed_of(key), "dtype": dtype and float_type(dtype)}
    )
    if "reduced" in settings:
        settings["reduced"] = any(plan[0].settings()["reduced"] for plan in plans)
    return Sweep(
        status=status,
        message=f"{message} {remark}".strip(),
        quantity=estimand.name,
        points=[points[number] for number in range(len(rows))],
        settings=settings | {"over": axes, "per": per},
    )


def _axes(over: object) -> dict[str, list[Json]]:
    if not isinstance(over, Mapping) or not over:
        raise InputError("over must give values by name, as in {'c_sigma': [0.5, 1]}")
    axes = {
        n: np.atleast_1d(constant(f"over[{n!r}]", v, REAL, array=True)) for n, v in over.items()
    }
    size = math.prod(map(len, axes.values()))
    if not 0 < size <= limits.POINTS:
        raise InputError(f"over must make 1 to {limits.POINTS:,} points, got {size:,}")
    return {
        name: list(dict.fromkeys(count(name, v) for v in values))
        if name in SIZES
        else values.tolist()
        for name, values in axes.items()
    }


def _by_counts(
    estimand: Average, rows: dict[int, Document]
) -> Iterator[tuple[Average, list[int], list[str]]]:
    """The estimand for each value of the constants that are counts, its rows, and their names."""
    known, first = estimand.kernel.constants(), next(iter(rows.values()))
    names = [name for name in first if name in known and isinstance(known[name].domain, Whole)]
    groups: dict[tuple[int, ...], list[int]] = {}
    for number, row in rows.items():
        row |= {name: int(constant(name, row[name], known[name].domain)) for name in names}
        groups.setdefault(tuple(row[name] for name in names), []).append(number)
    for counts, numbers in groups.items():
        counted = copy.copy(estimand) if names else estimand
        counted.kernel = estimand.kernel.with_constants([known[n].path for n in names], counts)
        yield counted, numbers, names


def _grid(estimand: Average, rows: list[Document]) -> Grid:
    known, paths, columns = estimand.kernel.constants(), [], []
    for name in (name for name in rows[0] if name not in SIZES):
        what = f"constant or size of {owner_of(estimand.kernel)}:"
        path, value, domain, *_ = known[one_of(what, name, [*known, *SIZES])]
        column = np.array([constant(name, row[name], domain, array=True) for row in rows])
        with expecting(f"each value of {name} must have the shape {np.shape(value)}"):
            chex.assert_shape(column, (None, *np.shape(value)))
        paths.append(path)
        columns.append(column)
    return Grid(tuple(paths), tuple(columns))
