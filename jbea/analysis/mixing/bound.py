"""How soon a chain has mixed: the L-lag coupling bounds of Biswas, Jacob and Vanetti (2019).

X runs L steps ahead of Y, and then both move by a coupled step. If they meet, at time tau,
TV(t) <= E max(0, ceil((tau - L - t) / L)). If they only contract,
W1(t) <= the sum over j >= 1 of E |X(t + jL) - Y(t + (j - 1) L)|.
"""

import math
from collections.abc import Callable
from dataclasses import field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jbea.analysis.checks.spread import LEAST_SHARING
from jbea.analysis.density.bias import Bias
from jbea.analysis.density.check import DensityCheck, density_check
from jbea.analysis.mixing.meetings import (
    CHAINS,
    CONTRACTED,
    FROM_THE_START,
    OUTLIER,
    Meetings,
    Pairing,
)
from jbea.analysis.mixing.pairs import GROUPS, PairDistances, of_distances, of_waits, with_rounding
from jbea.analysis.pilot import Pilot
from jbea.analysis.target import Target
from jbea.core.adapters.naming import name_of
from jbea.core.constants import PROBABILITY, constant
from jbea.core.draws import Key
from jbea.core.kernel import Kernel
from jbea.core.precision import DType, float_type
from jbea.core.streams import Stream
from jbea.engine.questions import filled, question
from jbea.engine.rounding import too_coarse
from jbea.numerics.rounding import within_roundings
from jbea.results import (
    UNSAVED,
    Estimate,
    Fault,
    InputError,
    Result,
    Status,
    count,
    one_of,
    result,
    with_error,
)
from jbea.results.aliases import PyTree

THRESHOLD = 0.01
_DISTANCES = ("total_variation", "wasserstein")
_MET = 0.99  # twice this quantile of the meeting times is a lag that leaves the bound tight
_MOSTLY_MET = 0.75  # a lag by which so many have met makes the bound a third larger at most
_FEWEST = 2048  # pairs, however long the lag
_COARSE = 2**8  # roundings that the spread of a position must span
_APART = 12  # standard deviations, by which two settled chains with light tails hardly ever differ
_RARE_PAIRS = Fault(
    Status.HEAVY_TAILED,
    "A few pairs that stay far apart carry the mean distance, so its estimate is no bound. The "
    "stationary distribution may have a heavy tail, or the start is so far out that rare paths "
    "decide: start nearer, or supply a coupled_step for a bound on the total variation.",
)
_CONTRACTING = 8192  # pairs whose distance is followed


@result
class Mixing(Result):
    """An upper bound on the distance from the stationary distribution.

    Attributes:
        total_variation: The bound's `Estimate` at each step from 0; empty unless all pairs met.
        wasserstein: In its place, if pairs can only contract: the same for the Wasserstein
            distance W1, in the position's own units.
        unit: With `wasserstein`: the least standard deviation of a coordinate that varies. It is
            None if the chains contract to one point.
        mixing_time: The step from which the bound is below the threshold, times any `unit`.
        lag: L.
        unmet: Pairs that had not met when the run ended.
        bias: Of a sampler that is biased by design. The bounds are then on the distance from its
            own stationary distribution, and not from its target.
        course: The mean distance in the pairs at each step, by groups of pairs. It is not saved.
    """

    question = "mixing"

    total_variation: list[Estimate] = field(default_factory=list)
    wasserstein: list[Estimate] = field(default_factory=list)
    unit: float | None = None
    mixing_time: int | None = None
    lag: int | None = None
    unmet: int = 0
    bias: Bias | None = None
    course: PairDistances | None = field(default=None, metadata=UNSAVED)


class _Bounds(NamedTuple):
    """What lagged pairs show: a bound at each step, or else a fault."""

    bounds: list[Estimate]
    distances: PairDistances | None = None
    fault: Fault | None = None
    unmet: int = 0


class Request(NamedTuple):
    """The checked arguments of `mixing`."""

    threshold: float = THRESHOLD
    lag: int | None = None
    chains: int | None = None
    steps: int | None = None
    dtype: DType = "float64"
    distance: str | None = None


@question("mixing")
def mixing(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    starts: PyTree = None,
    threshold: float = 0.01,
    distance: str | None = None,
    lag: int | None = None,
    chains: int | None = None,
    steps: int | None = None,
    dtype: DType = "float64",
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Mixing:
    """Bounds any kernel's distance from its stationary distribution at each step.

    The distance is the total variation if pairs can meet, and else Wasserstein's, from pairs with
    a common key. If those do not contract there is no bound.

    Pairs from one start would all meet inside one mode. So chains are first coupled with others
    from overdispersed starts, and must meet those too. A mode that no start reaches stays unseen.
    Each side of a user's coupling is tested against `step`.

    Args:
        start, starts: As in `jbea.run`; several starts stand for their mixture.
        threshold: The distance that counts as mixed; for Wasserstein's, in standard deviations.
        distance: `"total_variation"` or `"wasserstein"`, to insist on one.
        lag: L; by default twice the time by which 99% of those first pairs have met.
        chains: Pairs; by default 32,768, or fewer if the lag is long or they cannot meet.
        steps: After which to give up on a pair; by default, some seconds of work.

    >>> from jbea import bea
    >>> 25 <= mixing(bea.random_walk(bea.normal_target, 2.4), 10.0, key=0).mixing_time < 35
    True
    """
    threshold = constant("threshold", threshold, PROBABILITY)
    lag, steps = (
        None if n is None else count(name, n) for name, n in (("lag", lag), ("steps", steps))
    )
    chains = None if chains is None else count("chains", chains, _fewest(threshold), 10**30)
    if distance is not None:
        distance = one_of("distance", str(distance).replace("-", "_"), _DISTANCES)
    request = Request(threshold, lag, chains, steps, dtype, distance)
    return mixing_of(Target(kernel, start, starts, key), request, density_check)


def _fewest(threshold: float) -> int:
    """The fewest pairs whose bound could be seen to fall below the threshold."""
    return math.ceil(4 / threshold)


def _pairing(target: Target, request: Request) -> tuple[Pairing, str]:
    """Returns the coupling, and a note if it couples a modified kernel."""
    kernel, remark = target.kernel, ""
    if request.distance != "wasserstein" and (form := kernel.meeting_form()):
        kernel, remark = form[0], f"The bound is for {form[1]}."
    meets = kernel.coupling().meets and request.distance != "wasserstein"
    if request.distance == "total_variation" and not meets:
        raise InputError(
            f"`{name_of(kernel)}` has no coupled_step(first, second, key), so its pairs cannot "
            "meet: supply one, or leave distance out for a Wasserstein bound"
        )
    return Pairing(target, kernel, meets, request.dtype), remark


def mixing_of(target: Target, request: Request, check: Callable[[Target], DensityCheck]) -> Mixing:
    pairing, remark = _pairing(target, request)
    threshold, lag = request.threshold, request.lag
    target.chains.require_memory(4 * (request.chains or _FEWEST))
    settings = target.settings() | {"threshold": threshold, "dtype": float_type(request.dtype)}
    settings |= {"distance": request.distance} if request.distance else {}

    def without_bound(fault: Fault, unmet: int = 0) -> Mixing:
        return Mixing(**fault._asdict(), unmet=unmet, lag=lag, nature="bound", settings=settings)

    pilot = target.pilot()
    if pilot.fault and (pilot.escaped or (not pilot.moving and target.frozen())):
        return without_bound(pilot.fault)
    if (
        pilot.settled
        and within_roundings(pilot.spread, pilot.centre, settings["dtype"], _COARSE).any()
    ):
        return without_bound(too_coarse(settings["dtype"]))
    if (density := check(target)).fault:
        return without_bound(density.fault)
    first = pairing.contact(request.steps)
    if first.fault:
        return without_bound(first.fault, first.unmet)

    fewest = request.chains or max(_FEWEST, 8 * _fewest(threshold))
    lag = lag or _lag(first, fewest)
    most = filled(CHAINS if pairing.meets else _CONTRACTING, request.dtype, dim=target.dim)
    size = request.chains or max(min(most, first.budget.chains_for(2 * lag)), fewest)
    target.chains.require_memory(4 * size)
    settings["chains"] = size
    leaders = pairing.own(size, Stream.LAGGED_STARTS)
    followers = target.random(Stream.LAGGED_STARTS).permutation(leaders)  # independent of them
    steps = request.steps or OUTLIER * int(first.waits.max())
    measure = _total_variation if pairing.meets else _wasserstein
    found = measure(pairing, leaders, followers, lag, steps)
    if found.fault:
        return without_bound(found.fault, found.unmet)

    unit = None if pairing.meets or pilot.collapsed else _unit(pilot)
    above = [each.value >= threshold * (unit or 1) for each in found.bounds]
    time = None if above[-1] else int(np.flatnonzero(above).max(initial=-1)) + 1
    if found.distances and not pairing.meets and _carried_by_few(found.distances, size, pilot):
        return without_bound(_RARE_PAIRS)
    return Mixing(
        total_variation=found.bounds if pairing.meets else [],
        wasserstein=[] if pairing.meets else found.bounds,
        unit=unit,
        mixing_time=time,
        bias=density.bias,
        lag=lag,
        course=found.distances,
        message=_message(pairing, first, f"{remark} {density.remark}".strip()),
        nature="bound",
        settings=settings,
    )


def _unit(pilot: Pilot) -> float:
    return float(pilot.deviations.min(initial=np.inf, where=pilot.deviations > 0))


def _carried_by_few(distances: PairDistances, pairs: int, pilot: Pilot) -> bool:
    """Whether at some step a few pairs carry the mean, further apart than settled chains are.

    Pairs too rare to have been drawn may then carry far more.
    """
    few = (distances.kish_ess > 0) & (distances.kish_ess < LEAST_SHARING)
    apart = pairs * distances.mean[few] / distances.kish_ess[few]
    return bool((apart > _APART * np.linalg.norm(np.maximum(pilot.spread, pilot.deviations))).any())


def _lag(first: Meetings, pairs: int) -> int:
    """Any lag gives a bound. A long one gives the tightest, and is cut if it is dear."""
    most, nearly_all = np.quantile(first.waits, (_MOSTLY_MET, _MET)).astype(int).tolist()
    return int(max(min(max(first.budget.over(2 * pairs), most), 2 * nearly_all), 1))


def _message(pairing: Pairing, first: Meetings, remark: str) -> str:
    said = ["An upper bound, from coupled chains.", remark]
    if not pairing.meets:
        space = ", in the unconstrained coordinates" if pairing.target.chart else ""
        said.append(f"It is on the Wasserstein distance{space}, and not on the total variation.")
    if pairing.target.pilot().collapsed:
        said.append(
            "The chains contract to one point, so the threshold is in the position's units."
        )
    if len(first.frozen):
        said.append(
            f"It holds for this start only: from {len(first.frozen):,} far starts the chain "
            "froze, where another sampler finds no mass."
        )
    return " ".join(filter(None, [*said, "A mode that no start reaches cannot be seen."]))


def _total_variation(
    pairing: Pairing, x: np.ndarray, y: np.ndarray, lag: int, most: int
) -> _Bounds:
    pairs = pairing.meet(x, y, lag, most, FROM_THE_START)
    if pairs.fault:
        return _Bounds([], fault=pairs.fault, unmet=pairs.unmet)
    distances = of_waits(pairs.waits) if len(x) >= GROUPS else None
    return _Bounds(total_variation_bounds(pairs.waits, lag), distances)


def _wasserstein(pairing: Pairing, x: np.ndarray, y: np.ndarray, lag: int, most: int) -> _Bounds:
    if len(x) < GROUPS:
        raise InputError(f"chains must be at least {GROUPS} for a Wasserstein bound")
    spread = pairing.target.pilot().spread
    within = np.full_like(spread, CONTRACTED * spread.min())
    ensemble = pairing.distant(x, y, lag, FROM_THE_START, within, np.ones_like(spread))
    course, unmet = of_distances(ensemble, lag, most, 1, lambda course: False)
    if unmet:
        return _Bounds([], fault=pairing.unmet(unmet, len(x), most, FROM_THE_START), unmet=unmet)
    sums = course.bounds(lag)[:, : np.flatnonzero(course.mean).max(initial=-1) + 2]
    let_go = with_rounding(within, pairing.target.pilot().centre, float_type(pairing.dtype))
    values = sums.mean(0) + np.linalg.norm(let_go)
    # Two pairs more than were seen may have been thrown apart.
    unseen = 2**0.5 * np.linalg.norm(spread) / len(x)
    stderrs = np.hypot(sums.std(0, ddof=1) / GROUPS**0.5, unseen)
    low, high = with_error(values, stderrs, GROUPS - 1).interval
    rows = np.array([values, stderrs, np.maximum(low, 0), high]).T.tolist()
    bounds = [Estimate(value, stderr, (low, high)) for value, stderr, low, high in rows]
    return _Bounds(bounds, course)


def total_variation_bounds(waits: np.ndarray, lag: int) -> list[Estimate]:
    """The bound at each step from 0, given tau - L for each pair."""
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
