"""The steps that a kernel takes until a condition first holds."""

import math
from dataclasses import field
from pathlib import Path

import numpy as np

from jbea.analysis.driver.sample_size import (
    Goal,
    about_precision,
    as_sample_size,
    refuse_tracing,
    within,
)
from jbea.analysis.hitting.runs import (
    FIRST_RUNS,
    LONGER,
    MOST_RUNS,
    HittingTimeOf,
    Runs,
    enough_runs,
)
from jbea.analysis.runtime.expected import quantiles_of, wilson
from jbea.core.draws import Key, seed_of
from jbea.core.kernel import Kernel
from jbea.core.precision import DType
from jbea.engine.questions import filled, question
from jbea.engine.varying import Grid
from jbea.results import (
    UNSAVED,
    Document,
    Estimate,
    Function,
    InputError,
    PyTree,
    Result,
    Status,
    mean_of,
    result,
    with_error,
)

CHAINS = 16_384
_MOST_PRECISE = 2**22  # runs, for a precision that was asked for
_POINTS = 200  # of the distribution that are kept
_SURE = 4.5  # standard errors, within which the rank of a quantile lies
_LEAST_KNOWN = 16  # steps before any run broke, from which the hits within them are worth telling


@result
class HittingTime(Result):
    """The number of steps until the first hit. It is 0 for a start that has hit already.

    Attributes:
        steps: The mean. None unless the status is `ok`, for which every run must have hit.
        at_least: A lower bound on the mean, which holds in 97.5% of measurements. For it, a run
            that was cut off counts with `max_steps`.
        success: The share of runs that hit within `max_steps`, with Wilson's interval.
        quantiles: By their share of all runs, such as `"0.5"`; None where too few have hit.
        distribution: The `share` of all runs that had hit within so many `steps`.
        times: Of each run, with infinity if it did not hit. Not saved.
    """

    question = "hitting_time"

    steps: Estimate | None = None
    at_least: float | None = None
    success: Estimate | None = None
    quantiles: dict[str, Estimate | None] = field(default_factory=dict)
    distribution: dict[str, list[float]] = field(default_factory=dict)
    times: np.ndarray = field(metadata=UNSAVED)


@question("hitting_time")
def hitting_time(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    until: Function,
    starts: PyTree = None,
    max_steps: int | None = None,
    chains: int | None = None,
    precision: float | None = None,
    dtype: DType = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> HittingTime:
    """Counts the steps until `until(position)` is first true, over many runs.

    Args:
        kernel: Any kernel, on any states. It may change with time.
        start, starts: As in `jbea.run`.
        until: Returns true or false. If a position will not do for it, it is given the state.
        max_steps: After which a run is cut off. By default, as many as some seconds of work allow.
        chains: The number of runs. By default 16,384, or fewer if they are long, or more if
            their tail is. At least 64 are made, so that the tail can be judged.
        precision: In place of `chains`: the standard error to reach, as a share of the mean.
        dtype: By default float64.

    >>> import jax, jbea
    >>> walk = jbea.kernel(lambda n, key: n + jax.random.rademacher(key, ()))
    >>> found = hitting_time(walk, 0, key=0, until=lambda n: abs(n) == 5)
    >>> round(found.steps.value), found.success.value
    (25, 1.0)
    """
    refuse_tracing("hitting_time", "expectation_gradient", kernel, start, until, key)
    sample_size = as_sample_size(chains, None, precision)
    if chains is not None and precision is not None:
        raise InputError("give either chains or precision, not both")
    estimand = HittingTimeOf(kernel, start, starts, until, max_steps)
    where = estimand.given_starts(sample_size.chains)
    listed = where.chains if where.points is not None else None
    asked = (each := sample_size.chains or listed) and enough_runs(each, listed or 1)
    runs = Runs(estimand, Grid(), key, dtype, asked or FIRST_RUNS)
    _fill(runs, asked, filled(CHAINS, runs.dtype, dim=where.dim))

    missed = False
    if sample_size.precision:
        goal = Goal(sample_size, within(sample_size.precision), runs.affordable([0], 1))
        _refine(runs, goal, listed or 1)
        missed = not runs.fault(0) and goal.excess({0: runs.times[0]}) > 1
    while not asked and (fault := runs.fault(0)) and fault.status == Status.HEAVY_TAILED:
        if (
            total := min(4 * runs.made, runs.affordable([0], 1))
        ) < 2 * runs.made or total > MOST_RUNS:
            break
        runs.add([0], total)  # a long tail may be seen to end

    settings = estimand.settings() | {
        "max_steps": int(runs.limits[0] + bool(runs.broken[0])),
        "chains": runs.made,
    }
    settings |= {"precision": precision, "seed": seed_of(key), "dtype": runs.dtype}
    del settings["observable"]
    return _answer(runs, settings, about_precision("chains") if missed else "")


def _fill(runs: Runs, asked: int | None, usual: int) -> None:
    """Makes the runs that were asked for, or as many of the usual number as the budget allows."""
    times, limit = runs.times[0], None
    if runs.broken[0] or (not asked and not runs.estimand.max_steps and np.isinf(times).all()):
        return
    if np.isinf(times).any() and not runs.estimand.max_steps:
        # There will be no mean, so the rest of the work goes into the share that hits.
        paid = runs.budget.over(asked or usual)
        limit = min(max(LONGER * runs.longest([0]), paid), int(runs.limits[0]))
    runs.add([0], asked or min(runs.affordable([0], 1, limit or math.inf), usual), limit)


def _refine(runs: Runs, goal: Goal, multiple: int) -> None:
    """Adds runs until the goal is reached. Their number stays a `multiple` of the listed starts."""
    while runs.complete() and runs.made < _MOST_PRECISE:
        if not (more := goal.more({0: runs.times[0]}, runs.made)):
            return
        runs.add([0], math.ceil(min(runs.made + more, _MOST_PRECISE) / multiple) * multiple)


def _answer(runs: Runs, settings: Document, remark: str) -> HittingTime:
    times, limit, fault = runs.times[0], int(runs.limits[0]), runs.fault(0)
    known: Document = {"times": times, "settings": settings}
    known |= fault._asdict() if fault else {"message": remark}
    if runs.broken[0] and limit < _LEAST_KNOWN:
        return HittingTime(**known)
    ordered, cut = np.sort(times), np.minimum(times, limit)
    mean = mean_of(cut)
    if not mean.stderr and not fault and runs.estimand.is_random(mean.value > 0):
        # Runs of another length may have a chance of 3 in so many, and not have been met.
        mean = with_error(mean.value, 1.5 / len(times))
    return HittingTime(
        steps=None if fault else mean,
        at_least=max(mean.interval[0], float(cut.min())) if fault else mean.interval[0],
        success=wilson(int(np.isfinite(times).sum()), len(times)),
        quantiles={
            share: found and _in_whole_steps(found, np.minimum(ordered, limit), float(share))
            for share, found in quantiles_of(times).items()
        },
        distribution=_distribution(ordered, limit),
        **known,
    )


def _in_whole_steps(quantile: Estimate, ordered: np.ndarray, share: float) -> Estimate:
    """Many runs take equally long, so an interval may be one number while the next is possible."""
    size = len(ordered)
    reach = _SURE * math.sqrt(size * share * (1 - share))
    ranks = np.clip(np.round([size * share - reach, size * share + reach]), 0, size - 1)
    stderr = float(np.abs(ordered[ranks.astype(int)] - quantile.value).max()) / _SURE
    return Estimate(quantile.value, max(quantile.stderr, stderr), quantile.interval)


def _distribution(ordered: np.ndarray, limit: int) -> dict[str, list[float]]:
    """At evenly spaced shares, at shares that close in on the last hit, and at the cut-off."""
    hits = ordered[np.isfinite(ordered)]
    steps = [] if len(hits) == len(ordered) else [limit]
    if len(hits):
        shares = np.r_[
            np.linspace(0, 1, _POINTS // 2), 1 - np.geomspace(1 / len(hits), 1, _POINTS // 2)
        ]
        steps += np.quantile(hits, shares, method="inverted_cdf").tolist()
    grid = np.unique(np.array(steps, float))
    within_grid = np.searchsorted(ordered, grid, side="right") / len(ordered)
    return {"steps": grid.tolist(), "share": within_grid.tolist()}
