"""How soon a chain has mixed, by the bounds that lagged pairs of chains give."""

import math
from collections.abc import Callable
from dataclasses import field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jbea.analysis.density.bias import Bias
from jbea.analysis.density.check import DensityCheck, density_check, prepare_density_check
from jbea.analysis.mixing.choice import first_contact, prepare_pairs
from jbea.analysis.mixing.lagged import by_distances, by_meetings
from jbea.analysis.mixing.meetings import (
    CHAINS,
    OUTLIER,
    Meetings,
    Pairing,
)
from jbea.analysis.mixing.pairs import GROUPS, PairDistances
from jbea.analysis.periodicity import period_of
from jbea.analysis.pilot import Pilot
from jbea.analysis.target import Target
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
    Result,
    Status,
    count,
    one_of,
    result,
)
from jbea.results.aliases import PyTree

THRESHOLD = 0.01
_DISTANCES = ("total_variation", "wasserstein")
_MET = 0.99  # twice this quantile of the meeting times is a lag that leaves the bound tight
_MOSTLY_MET = 0.75  # a lag by which so many have met makes the bound a third larger at most
_FEWEST = 2048  # pairs, however long the lag
_COARSE = 2**8  # roundings that the spread of a position must span
_CONTRACTING = 8192  # pairs whose distance is followed


@result
class Mixing(Result):
    """An upper bound on the distance from the stationary distribution.

    Attributes:
        total_variation: The bound's `Estimate` at each step from 0; empty unless all pairs met.
        wasserstein: In its place, if pairs can only contract: the same for the Wasserstein
            distance W1, in the position's own units. Pairs that meet by a common key give both.
        unit: With `wasserstein`: the least standard deviation of a coordinate that varies. It is
            None if the chains contract to one point.
        mixing_time: The step from which the bound on the total variation is below the threshold.
            Without one, it is that of `wasserstein`, with the threshold times any `unit`.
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
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Mixing:
    """Bounds any kernel's distance from its stationary distribution at each step.

    The distance is the total variation if pairs meet: by the kernel's coupling or, on a finite set,
    by a common key. Else it is Wasserstein's. If pairs do not even contract there is no bound.

    Pairs from one start would all meet inside one mode. So chains are first coupled with others
    from overdispersed starts, and must meet those too. If the kernel has a density, some of those
    starts lie in each mode that a search of it finds. Each side of a user's coupling is tested
    against `step`.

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


def mixing_of(target: Target, request: Request, check: Callable[[Target], DensityCheck]) -> Mixing:
    threshold, lag, dtype = request.threshold, request.lag, float_type(request.dtype)
    target.chains.require_memory(4 * (request.chains or _FEWEST))
    settings = target.settings() | {"threshold": threshold, "dtype": dtype}
    settings |= {"distance": request.distance} if request.distance else {}

    def without_bound(fault: Fault, unmet: int = 0) -> Mixing:
        return Mixing(**fault._asdict(), unmet=unmet, lag=lag, nature="bound", settings=settings)

    prepare_density_check(target)
    prepare_pairs(target, request.distance, dtype)
    pilot = target.pilot()
    if pilot.fault and (pilot.escaped or (not pilot.moving and target.frozen())):
        return without_bound(pilot.fault)
    if pilot.settled and within_roundings(pilot.spread, pilot.centre, dtype, _COARSE).any():
        return without_bound(too_coarse(dtype))
    if (density := check(target)).fault:
        return without_bound(density.fault)
    if (period := period_of(target)).sure and period.length > 1:
        return without_bound(Fault(Status.NOT_GEOMETRIC, period.message))
    pairing, first, remark = first_contact(target, request.distance, dtype, request.steps)
    if first.fault:
        message = f"{first.fault.message} {target.modes.remark}".strip()
        return without_bound(first.fault._replace(message=message), first.unmet)

    fewest = request.chains or max(_FEWEST, 8 * _fewest(threshold))
    lag = lag or _lag(first, fewest)
    most = filled(CHAINS if pairing.meets else _CONTRACTING, request.dtype, dim=target.dim)
    size = request.chains or max(min(most, first.budget.chains_for(2 * lag)), fewest)
    target.chains.require_memory(4 * size)
    settings["chains"] = size
    leaders = pairing.own(size, Stream.LAGGED_STARTS)
    followers = target.random(Stream.LAGGED_STARTS).permutation(leaders)  # independent of them
    steps = request.steps or OUTLIER * int(first.waits.max())
    measure = by_meetings if pairing.meets else by_distances
    found = measure(pairing, leaders, followers, lag, steps)
    if found.fault:
        return without_bound(found.fault, found.unmet)

    wasserstein = [] if pairing.meets else found.bounds
    if pairing.meets and not (pairing.kernel.coupling().meets or request.distance):
        wasserstein = _also_in_coordinates(pairing, leaders, followers, lag, steps)
    unit = _unit(pilot) if wasserstein and not pilot.collapsed else None
    level = threshold if pairing.meets else threshold * (unit or 1)
    above = [each.value >= level for each in found.bounds]
    time = None if above[-1] else int(np.flatnonzero(above).max(initial=-1)) + 1
    return Mixing(
        total_variation=found.bounds if pairing.meets else [],
        wasserstein=wasserstein,
        unit=unit,
        mixing_time=time,
        bias=density.bias,
        lag=lag,
        course=found.distances,
        message=_message(pairing, first, f"{remark} {density.remark}".strip()),
        nature="bound",
        settings=settings,
    )


def _also_in_coordinates(
    pairing: Pairing, x: np.ndarray, y: np.ndarray, lag: int, steps: int
) -> list[Estimate]:
    """The Wasserstein bound that a common key gives any kernel. It is empty if there is none."""
    if len(x) < GROUPS:
        return []
    return by_distances(pairing, x[:_CONTRACTING], y[:_CONTRACTING], lag, steps).bounds


def _unit(pilot: Pilot) -> float:
    return float(pilot.deviations.min(initial=np.inf, where=pilot.deviations > 0))


def _lag(first: Meetings, pairs: int) -> int:
    """Any lag gives a bound. A long one gives the tightest, and is cut if it is dear."""
    most, nearly_all = np.quantile(first.waits, (_MOSTLY_MET, _MET)).astype(int).tolist()
    return int(max(min(max(first.budget.over(2 * pairs), most), 2 * nearly_all), 1))


def _message(pairing: Pairing, first: Meetings, remark: str) -> str:
    said = ["An upper bound, from coupled chains.", remark]
    if not pairing.meets:
        space = ", in the unconstrained coordinates" if pairing.target.chart else ""
        said.append(f"It is on the Wasserstein distance{space}, and not on the total variation.")
    elif not pairing.kernel.coupling().meets:
        said.append("They share their random numbers, and become equal in their whole state.")
    if pairing.target.pilot().collapsed and not pairing.meets:
        said.append(
            "The chains contract to one point, so the threshold is in the position's units."
        )
    if len(first.frozen):
        said.append(
            f"It holds for this start only: from {len(first.frozen):,} far starts the chain "
            "froze, where another sampler finds no mass."
        )
    return " ".join(filter(None, [*said, pairing.target.unseen]))
