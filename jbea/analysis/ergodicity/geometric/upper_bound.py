"""The geometric rate from above: the slowest of three ways in which a chain can remember its start.

Coupled pairs come together no faster than the rate allows. But their decay over the times that can
be seen misses what is rare: a slow return from the far tail, and a point at which the chain sticks.
"""

import numpy as np

from jbea.analysis.ergodicity.criteria.cases import KernelCase
from jbea.analysis.ergodicity.spectrum import finite_chain
from jbea.analysis.mixing.choice import first_contact
from jbea.analysis.mixing.meetings import AROUND_THE_TARGET, BURN_INS, OUTLIER, Pairing
from jbea.analysis.mixing.pairs import GROUPS, ROUNDINGS, PairDistances, of_distances, of_waits
from jbea.analysis.target import COPIES, Target
from jbea.core.proposal import FiniteMoves, IndependentDraws
from jbea.core.streams import Stream
from jbea.results import Estimate, with_error

_PAIRS, _FEWEST = 2**15, 2**12
_LEAST_WAIT = 2048  # steps that overdispersed pairs may take, however dear they are
_WIDEST = 2  # how much more widely than the chains the followers start
_LEAST_KISH_ESS = 100  # pairs, below which a mean distance is no longer trusted
_FALLEN = 16  # the factor by which it must have fallen by then
_CONTRACTED = 1e-12  # of a coordinate's spread
_CLEAR = 1e4  # times that, a mean distance is free of the pairs that were let go
_BENDING = 1.5  # of the change between two slopes is still to come, if the cause is a power of t
_NOISE = 3  # standard errors, over which chance spreads a course about its chord
_SLACK = 1e-3  # of the logarithm of a rate, for rounding, where pairs show no noise
_POINTS, _TRIED = 32, 128  # at which the chance of staying is compared, and steps from each


def upper_bounds(case: KernelCase, lag: int) -> dict[str, Estimate] | str:
    """The limits by name, or why there is none. The verdict must be `geometric`."""
    target, limits = case.target, {}
    if case.proposes(IndependentDraws):
        exact = case.independence_rate
        return {"the exact rate": exact.rate} if exact.rate else exact.message
    if case.proposes(FiniteMoves):
        return {"the exact rate": with_error(finite_chain(target.kernel).second_eigenvalue(), 0.0)}
    if not (case.on_a_lattice and case.finite):
        if not (drift := case.drift).holds:
            return "No drift was seen that limits how slowly the chain returns from far out."
        if ratios := list(filter(None, drift.ratios)):
            limits["the return from far out"] = _root(ratios[-1], drift.steps)
    if case.local:  # on a lattice a state has mass, so pairs would show it if it held them long
        limits["the chance of staying put"] = _holding(case)
    pairs = _coming_together(target, lag)
    return pairs if isinstance(pairs, str) else {"coupled pairs": pairs} | limits


def _root(ratio: Estimate, steps: int) -> Estimate:
    value, low, high = np.clip([ratio.value, *ratio.interval], 0, 1) ** (1 / steps)
    stderr = value * ratio.stderr / max(steps * ratio.value, 1e-300)
    return Estimate(float(value), float(stderr), (float(low), float(high)))


def _holding(case: KernelCase) -> Estimate:
    """At the stickiest of the mode, some points around it, and the probes of the drift."""
    target = case.target
    x = target.dispersed(_POINTS, 2 * _WIDEST, Stream.HOLDING)
    x = np.vstack([x, case.tails.mode if case.tails else target.pilot().centre])
    x = x[target.inside(x)]
    moves = target.walked(x, _TRIED, 1, Stream.HOLDING).moves.reshape(len(x), -1).mean(1)
    worst = x[np.argsort(moves)[:2]]
    shares = target.walked(worst, COPIES, 1, Stream.STICKIEST).moves.reshape(len(worst), -1).mean(1)
    stays = 1 - shares.min()
    return with_error(stays, (stays * (1 - stays) / COPIES) ** 0.5)


def _coming_together(target: Target, lag: int) -> Estimate | str:
    patience = max(target.chains.budget.over(COPIES), _LEAST_WAIT)
    patience = min(BURN_INS * target.chains.steps, patience)
    if target.kernel.has_couplings_to_try:
        pairing, first, _ = first_contact(target, None, "float64", patience)
    else:
        pairing = Pairing(target, target.kernel, target.kernel.coupling().meets, "float64")
        first = pairing.contact(patience)
    if first.fault or len(first.frozen):
        return first.fault.message if first.fault else "From some far starts the chain froze."
    size = max(min(_PAIRS, first.budget.chains_for(int(first.waits.max()))), _FEWEST)
    x, y = (
        target.random(Stream.STATIONARY_LEADERS).choice(target.pilot().cloud, size),
        target.dispersed(size, _WIDEST, Stream.DISPERSED_FOLLOWERS),
    )
    most = OUTLIER * int(first.waits.max())
    if pairing.meets:
        pairs = pairing.meet(x, y, 0, most, AROUND_THE_TARGET)
        return pairs.fault.message if pairs.fault else _decay(of_waits(pairs.waits), 1, 0.0)
    within = _CONTRACTED * target.pilot().spread
    rounding = ROUNDINGS * np.finfo(float).eps * np.abs(target.pilot().centre)
    floor = _CLEAR * float(np.linalg.norm((within + rounding) / target.pilot().spread))
    ensemble = pairing.distant(x, y, 0, AROUND_THE_TARGET, within, target.pilot().spread)
    distances, _ = of_distances(
        ensemble, 0, most, lag, lambda distances: not _trusted(distances, floor).all()
    )
    return (
        _decay(distances, lag, floor)
        if distances.mean.any()
        else _root(with_error(0, 1 / size), lag)
    )


def _trusted(distances: PairDistances, floor: float) -> np.ndarray:
    return np.asarray((distances.kish_ess >= _LEAST_KISH_ESS) & (distances.mean > floor))


def _decay(distances: PairDistances, thin: int, floor: float) -> Estimate | str:
    """The factor of a step over the last third of the trusted times, and what it may still gain."""
    end = int(np.logical_and.accumulate(_trusted(distances, floor)).sum()) - 1
    if end < 2 or distances.mean[end] > distances.mean[:end].max() / _FALLEN:
        return "The distance in coupled pairs could not be followed for long enough."
    third = max(end // 3, 1)
    sums = distances.groups[:, [end - 2 * third, end - third, end]]
    means = np.vstack([sums.mean(0), (sums.sum(0) - sums) / (GROUPS - 1)])  # then the jackknife's
    earlier, later = np.diff(np.log(means)).T / (third * thin)
    if later[0] > earlier[0]:
        later = later + _BENDING * (later - earlier)
    elif floor:  # a distance that falls ever faster may be on one side of a long swing
        later = earlier
    later = later + _swing(distances.groups[:, end - third : end + 1]) / (third * thin)
    if later[0] >= 0:
        return "Coupled pairs come together ever more slowly."
    stderr = np.hypot(((GROUPS - 1) * later[1:].var()) ** 0.5, _SLACK * later[0])
    rate = np.exp(later[0] * (1 - _SLACK))
    return _root(with_error(rate, rate * stderr, GROUPS - 1), 1)


def _swing(groups: np.ndarray) -> float:
    """How far the logarithm of the mean swings about its chord, beyond the noise.

    With a complex eigenvalue it does, and the slope between two times depends on their phases.
    """
    mean = groups.mean(0)
    gaps = np.log(mean) - np.linspace(np.log(mean[0]), np.log(mean[-1]), len(mean))
    shapes = groups / mean - groups[:, :1] / mean[0]
    return max(float(np.ptp(gaps) - _NOISE * shapes.std(0).max() / GROUPS**0.5), 0)
