"""How soon a chain has mixed: the L-lag coupling bound of Biswas, Jacob and Vanetti (2019).

X runs L steps ahead of Y, and then both move by a coupled step until they meet at time tau:
TV(t) <= E max(0, ceil((tau - L - t) / L)).
"""

import math
from dataclasses import field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jbea.analysis.estimation.controller import until_stopped
from jbea.analysis.estimation.pilot import PILOT, Pilot
from jbea.analysis.mixing.marginals import marginal_fault
from jbea.analysis.mixing.pairs import lagged
from jbea.core.border.kernels import ForeignKernel
from jbea.core.border.naming import name_of
from jbea.core.constants import PROBABILITY, constant
from jbea.core.draws import Key, branch
from jbea.core.kernel import Kernel
from jbea.core.precision import DType
from jbea.core.vectors import flat
from jbea.engine.backends.cost import Budget
from jbea.engine.checkpoint.resumable import resumable
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.results import (
    Document,
    Estimate,
    Fault,
    InputError,
    PyTree,
    Result,
    count,
    result,
    with_error,
)

CHAINS = 32768
_WIDEST = 30  # how much more widely than the chains the dispersed starts are spread
_MET = 0.99  # twice this quantile of the meeting times is a lag that leaves the bound tight
_FEWEST = 2048  # pairs, however long the lag
_BUDGETS, _LEAST_WAIT = 4, 1024  # after so many budgets, and steps, the first pairs are given up
_OUTLIER = 16  # times the longest of their waits, after which a later pair is
_OUTSIDE = (
    " Or those starts are no states of the chain: give the kernel a log_density that is -inf "
    "outside its space, or an integer start if that space is finite."
)


@result
class Mixing(Result):
    """An upper bound on the total variation distance from the stationary distribution.

    Attributes:
        total_variation: The bound's `Estimate` at each step from 0; empty unless all pairs met.
        mixing_time: The first step at which it is below the threshold.
        lag: L.
        unmet: Pairs that had not met when the run ended.
    """

    question = "mixing"

    total_variation: list[Estimate] = field(default_factory=list)
    mixing_time: int | None = None
    lag: int | None = None
    unmet: int = 0


@resumable("mixing")
def mixing(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    starts: PyTree = None,
    threshold: float = 0.01,
    lag: int | None = None,
    chains: int | None = None,
    steps: int | None = None,
    dtype: DType = "float64",
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Mixing:
    """Bounds the total variation at each step, for a kernel with a `coupled_step`.

    Pairs from one start would all meet inside one mode. So chains are first coupled with others
    from overdispersed starts, and must meet those too. A mode that no start reaches stays unseen.
    Each side of a user's coupling is tested against `step`.

    Args:
        start, starts: As in `jbea.run`; several starts stand for their mixture.
        threshold: The total variation that counts as mixed.
        lag: L; by default twice the time by which 99% of those first pairs have met.
        chains: Pairs; by default 32,768, or fewer if the lag is long.
        steps: After which to give up on a pair; by default, some seconds of work.

    >>> from jbea import bea
    >>> 25 <= mixing(bea.random_walk(bea.normal_target, 2.4), 10.0, key=0).mixing_time < 35
    True
    """
    threshold = constant("threshold", threshold, PROBABILITY)
    lag, steps = (
        None if n is None else count(name, n) for name, n in (("lag", lag), ("steps", steps))
    )
    fewest = math.ceil(4 / threshold)  # or not even a bound of 0 would be below the threshold
    chains = None if chains is None else count("chains", chains, least=fewest, most=10**30)
    pilot = Pilot(kernel, start, starts, key)
    if not pilot.kernel.coupling().meets:
        raise InputError(
            f"`{name_of(pilot.kernel)}` has no coupled_step(first, second, key): supply one, "
            "or use jbea.decay, which needs none"
        )
    pilot.chains.require_memory(4 * (chains or _FEWEST))
    settings = pilot.settings() | {"threshold": threshold, "dtype": dtype}
    far = pilot.dispersed(2 * PILOT, _WIDEST, 8)
    first = _meet(pilot, _starts(pilot, 2 * PILOT, 9), far, 0, steps, dtype)
    if first.fault:
        unknown = not (pilot.density or pilot.discrete)
        return _void(first, "from overdispersed starts", lag, settings, _OUTSIDE * unknown)
    lag = lag or max(2 * int(np.quantile(first.waits, _MET)), 1)
    size = chains or max(min(CHAINS, first.budget.over(2 * lag)), _FEWEST, 8 * fewest)
    pilot.chains.require_memory(4 * size)
    own = _starts(pilot, size, 10)
    others = pilot.random(10).permutation(own)  # independent draws of the same start
    pairs = _meet(pilot, own, others, lag, steps or _OUTLIER * int(first.waits.max()), dtype)
    settings["chains"] = size
    if pairs.fault:
        return _void(pairs, "from the start", lag, settings)

    bounds = _bounds(pairs.waits, lag)
    return Mixing(
        total_variation=bounds,
        mixing_time=next(t for t, bound in enumerate(bounds) if bound.value < threshold),
        lag=lag,
        nature="bound",
        message="An upper bound, from coupled chains. A mode that no start reaches cannot be seen.",
        settings=settings,
    )


def _starts(pilot: Pilot, size: int, part: int) -> np.ndarray:
    return flat(pilot.kernel.position(pilot.ensemble(pilot.starts(size), part).state), 1)


class _Meetings(NamedTuple):
    waits: np.ndarray  # tau - L for each pair
    unmet: int
    budget: Budget  # for such pairs
    fault: Fault | None


def _meet(
    pilot: Pilot, x: np.ndarray, y: np.ndarray, lag: int, most: int | None, dtype: DType
) -> _Meetings:
    """Our own couplings carry their laws, and their states follow from their positions."""
    starts = Starts(None, (pilot.positions(x), pilot.positions(y)), None, len(x))
    foreign = isinstance(pilot.kernel, ForeignKernel)
    hidden = pilot.chains.plan.hidden if foreign else {}
    kernel, key = lagged(pilot.kernel, lag, tuple(hidden)), branch(pilot.seed, 11 + lag)
    ensemble = Ensemble(kernel, starts, key=key, dtype=dtype)
    most = most or max(_BUDGETS * ensemble.budget.over(len(x)), _LEAST_WAIT)
    pairs = until_stopped(ensemble, lag, lag + most, "coupling")
    waits, unmet, fault = np.asarray(pairs.steps) - lag, ~pairs.stopped, None
    if foreign:
        span = min(lag + int(waits.max()), max(ensemble.budget.over(CHAINS), _LEAST_WAIT))
        fault = marginal_fault(kernel, starts, span, key=branch(key, 0), dtype=dtype)
    if unmet.any() and not fault:
        ends = [flat(pilot.kernel.position(side), 1)[unmet] for side in pairs.inner]
        names = " or ".join(f"`{name}`" for name in hidden.values())
        fault = Fault(
            "stuck",
            f"Their positions are equal, but {names} is not, which the next steps read: "
            "coupled_step must make the whole states equal."
            if hidden and (ends[0] == ends[1]).all(1).mean() > 1 / 2
            else "The target may have modes that the chain does not cross between, or heavy "
            "tails. Try a larger scale, or more steps.",
        )
    return _Meetings(waits, int(unmet.sum()), ensemble.budget, fault)


def _void(
    pairs: _Meetings, which: str, lag: int | None, settings: Document, hint: str = ""
) -> Mixing:
    assert pairs.fault
    status, message = pairs.fault
    if status == "stuck":
        message = (
            f"{pairs.unmet:,} of {len(pairs.waits):,} pairs {which} had not met after "
            f"{pairs.waits.max():,} steps, which voids the bound. {message}{hint}"
        )
    return Mixing(
        status=status,
        message=message,
        unmet=pairs.unmet,
        lag=lag,
        nature="bound",
        settings=settings,
    )


def _bounds(waits: np.ndarray, lag: int) -> list[Estimate]:
    values, counts = np.unique(waits, return_counts=True)
    size, bounds = len(waits), []
    for step in range(int(values[-1]) + 1):
        terms = np.maximum(np.ceil((values - step) / lag), 0)
        mean = counts @ terms / size
        # Two pairs more than were seen, so that a mean of 0 keeps an interval.
        stderr = math.sqrt(counts @ (terms - mean) ** 2 + 2) / size
        low, high = with_error(mean, stderr).interval
        bounds.append(Estimate(min(mean, 1.0), stderr, (min(max(low, 0.0), 1.0), min(high, 1.0))))
    return bounds
