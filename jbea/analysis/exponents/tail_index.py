"""The tail index: the positive order at which the exponent of a moment, L(p), is 0.

L is convex with L(0) = 0, so L(p) / p rises from the Lyapunov exponent, and about linearly. A rough
look at many orders brackets its root. Two orders close to that root are then measured in full.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jbea.analysis.driver.sample_size import Samples
from jbea.analysis.exponents.products import Products
from jbea.analysis.exponents.resampler import BATCH, ISLANDS, SIZES, Attempt, Resampler
from jbea.core.streams import Stream, round_of, stream
from jbea.engine.varying import Grid
from jbea.results import Estimate, mean_of, with_error

ORDERS = 2.0 ** np.arange(-2, 7)  # of the rough look
_ROUGH_ISLANDS, _ROUGH_BATCHES = 4, 8
_SURE = 4  # standard errors by which an exponent must be below 0
_APART = 0.06  # the share by which the two orders lie on either side of the guess
_FIRM = 6  # standard errors from 0, from which a slope may divide
_ROUNDS = 4
_CHAINS, _LONGEST = 256, 8192  # plain chains and their steps, in which one that grows is looked for


class TailIndex(NamedTuple):
    """The index if one was found, whether it is known if there is one, and what to say."""

    found: Estimate | None = None
    resolved: bool = True
    remark: str = ""


def tail_index(resampler: Resampler, exponent: Estimate | None, precision: float) -> TailIndex:
    """`exponent` is None if it is minus infinity. Only paths that shrink have a stationary law."""
    if exponent and exponent.value > _SURE * exponent.stderr:
        return TailIndex()
    if exponent and exponent.value >= -_SURE * exponent.stderr:
        return _unknown("the exponent cannot be told from 0.")
    estimand, key = resampler.exponent, stream(resampler.key, Stream.GROWTH)
    plain = Grid().ensemble(
        estimand.kernel, estimand.starts(_CHAINS), None, key=key, dtype=resampler.dtype
    )
    steps = min(max(plain.budget.times(1 / 64).over(_CHAINS), _CHAINS), _LONGEST)
    if not plain.advance(steps, label="seeking the tail index").health["grew"].any():
        seen = f"None of {_CHAINS * steps:,} steps made the state larger"
        return TailIndex(remark=f"{seen}, so there is no tail index, unless rarer steps do.")
    if (
        not resampler.sample_size.precision
        and plain.budget.chain_steps < _ROUNDS * ISLANDS * Attempt().work
    ):
        return _unknown("the search would take long for so large a state. Ask for a precision.")
    if (rough := _rough(resampler)) is None:
        return TailIndex()
    slopes = [each.samples.mean() / p for p, each in zip(ORDERS, rough, strict=True)]
    known = [(0.0, exponent.value)] if exponent else []
    known += zip(ORDERS.tolist(), slopes, strict=True)
    past = next((index for index, (_, slope) in enumerate(known) if slope > 0), None)
    if past is None:
        return _unknown("no moment was seen to grow, but rarer steps decide those of high order.")
    if past == 0:
        return _refined(resampler, ORDERS[0] / 2, None, precision)
    (low, under), (high, over) = known[past - 1 : past + 1]
    guess = low + (high - low) * under / (under - over)
    return _refined(resampler, guess, exponent, precision)


def _rough(resampler: Resampler) -> list[Products] | None:
    """For each of `ORDERS`. None if no path lasts."""
    few = resampler.sample_size._replace(chains=_ROUGH_ISLANDS)
    resampler = replace(resampler, sample_size=few, key=stream(resampler.key, Stream.PRELIMINARY))
    ensemble = resampler.ensemble(resampler.grid(ORDERS), SIZES[0])
    window = ensemble.advance((2 + _ROUGH_BATCHES) * BATCH, thin=1, label="seeking the tail index")
    if window.health["extinct"].mean() > 1:
        return None
    traces = np.split(window.trace[:, 2 * BATCH :].astype(float), len(ORDERS))
    return [Products(trace, SIZES[0], BATCH) for trace in traces]


def _refined(
    resampler: Resampler, guess: float, exponent: Estimate | None, precision: float
) -> TailIndex:
    apart = _APART
    for number in range(_ROUNDS):
        orders = guess * np.array([1 - apart, 1 + apart])
        own = replace(resampler, key=round_of(stream(resampler.key, Stream.TAIL_INDEX), number))

        def excess(samples: Samples, orders: np.ndarray = orders) -> float:
            root = _root(orders, [samples[0], samples[1]]) if len(samples) == 2 else None
            return (
                mean_of(root).stderr / (precision * orders.mean())
                if root is not None and _between(root, orders)
                else 0
            )

        readings = own.read(own.grid(orders), excess)
        if fault := readings[0].fault or readings[1].fault:
            return _unknown(f"it may be near {guess:.2g}. {fault.message}")
        if (root := _root(orders, [reading.samples for reading in readings])) is None:
            apart = min(4 * apart, 0.9)
        elif _between(root, orders):
            found = mean_of(root)
            bend = _bend(orders, [r.samples.mean() for r in readings], exponent, found.value)
            return TailIndex(with_error(found.value, math.hypot(found.stderr, bend), len(root) - 1))
        else:
            guess = float(np.clip(root.mean(), guess / 2, 2 * guess))
    return _unknown("the exponents of the moments change too little to place their root.")


def _root(orders: np.ndarray, samples: list[np.ndarray]) -> np.ndarray | None:
    """Where the line through the two values of L(p) / p is 0, with a sample for each island."""
    first, second = (each / order for each, order in zip(samples, orders, strict=True))
    rise = mean_of(second - first)
    if rise.value <= _FIRM * rise.stderr:
        return None
    share = -first.mean() / rise.value
    there = first + share * (second - first)
    return np.asarray(orders[0] + np.ptp(orders) * (share - there / rise.value))


def _between(root: np.ndarray, orders: np.ndarray) -> bool:
    """Or so little outside that the line still holds."""
    return bool(abs(root.mean() - orders.mean()) < 0.75 * np.ptp(orders) and root.mean() > 0)


def _bend(orders: np.ndarray, values: list[float], exponent: Estimate | None, root: float) -> float:
    """By how much a parabola through the Lyapunov exponent too would move the root."""
    first, second = np.divide(values, orders)
    slope = (second - first) / np.ptp(orders)
    # Where paths vanish, L(p) / p has a pole at 0, and bends as -1 / p does.
    curvature = (
        (slope - (first - exponent.value) / orders[0]) / orders[1] if exponent else slope / root
    )
    return float(abs(curvature * np.prod(root - orders) / slope))


def _unknown(cause: str) -> TailIndex:
    return TailIndex(None, False, f"No tail index was found, although there may be one: {cause}")
