"""The Lyapunov exponent of a kernel, the exponents of its moments, and its tail index."""

import math
from collections.abc import Sequence
from dataclasses import field, replace
from pathlib import Path

import numpy as np

from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import (
    PRECISION,
    Excess,
    Samples,
    SampleSize,
    about_precision,
    as_sample_size,
    refuse_tracing,
)
from jbea.analysis.driver.survey import survey
from jbea.analysis.exponents.exponent import ExponentOf
from jbea.analysis.exponents.moments import allows_moments, as_orders
from jbea.analysis.exponents.resampler import ISLANDS, Resampler
from jbea.analysis.exponents.shared_term import LEAST_ERROR, shared_growth
from jbea.analysis.exponents.tail_index import TailIndex, tail_index
from jbea.core.constants import switch
from jbea.core.draws import Key, seed_of
from jbea.core.kernel import Kernel
from jbea.core.precision import DType, float_type
from jbea.core.streams import Stream, stream
from jbea.engine.questions import question
from jbea.engine.varying import Grid
from jbea.results import (
    Document,
    Estimate,
    Fault,
    PyTree,
    Result,
    Status,
    mean_of,
    result,
    with_error,
)

CHAINS = 256
_COARSER = 5  # times the default precision will do for moments and the tail index, which cost more
_USUAL = 1 / 16  # of a budget of work, unless a precision is asked for: an exponent may be 0
_DISTINCT = 5  # standard errors between the exponents of two starts
_SMALLEST = 750  # factors of e, from the smallest float to 1


@result
class LyapunovExponent(Result):
    """How fast the size of the state grows. The status is `ok` if all that was asked for is known.

    Attributes:
        exponent: lim (1/t) ln|x_t|, which is negative if paths shrink.
        moments: lim (1/t) ln E|x_t|^p for each order p that was given, or None if it has no number.
        tail_index: The positive p at which that is 0. None if there is none, or none was found.
        tail_resolved: Whether it was found, or seen not to exist.
        burn_in: The steps that were discarded for the exponent.
    """

    question = "lyapunov_exponent"

    exponent: Estimate | None = None
    moments: dict[float, Estimate | None] = field(default_factory=dict)
    tail_index: Estimate | None = None
    tail_resolved: bool = False
    burn_in: int | None = None


@question("lyapunov_exponent")
def lyapunov_exponent(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    moments: float | Sequence[float] = (),
    tail: bool = True,
    starts: PyTree = None,
    chains: int | None = None,
    steps: int | None = None,
    precision: float | None = None,
    max_burn_in: int | None = None,
    dtype: DType = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> LyapunovExponent:
    """Measures the growth of a kernel with step(a x) = a step(x), or that has this far from 0.

    Which parts of the state scale, and with which power, is found by test.

    Args:
        start, starts: As in `jbea.run`. Only the direction of a start matters.
        moments: The orders p, which may be negative or fractions.
        tail: False saves the search for the tail index.
        chains, steps: For the exponent; by default 256 chains, for as long as the precision needs.
        precision: In place of `steps`: the standard error to reach, as a share of each number. By
            default 0.001 for the exponent and 0.005 for the others, if a second or so reaches it.
        max_burn_in: As in `convergence_rate`.
        dtype: By default float64.

    >>> import jax, jbea
    >>> sgd = jbea.kernel(lambda x, key: (1 - 0.5 * jax.random.normal(key) ** 2) * x)
    >>> found = lyapunov_exponent(sgd, 1.0, key=0, moments=[2], tail=False)
    >>> round(found.exponent.value, 1), round(found.moments[2].value, 1)
    (-0.5, -0.3)
    """
    refuse_tracing("lyapunov_exponent", "expectation_gradient", kernel, start, key)
    sample_size = as_sample_size(chains, steps, precision, max_burn_in)
    orders, tail = as_orders("moments", moments), switch("tail", tail)
    estimand = ExponentOf(kernel, start, starts)
    sample_size, dtype = estimand.filled(sample_size, CHAINS, dtype), float_type(dtype or "float64")
    settings = estimand.settings() | sample_size._asdict() | {"moments": orders, "tail": tail}
    settings |= {"seed": seed_of(key), "dtype": dtype}
    del settings["observable"]

    reading, of_the_start = _exponent(estimand, sample_size, key, dtype)
    exponent = None if reading.fault else mean_of(reading.samples)
    known: Document = {"exponent": exponent, "burn_in": reading.burn_in, "settings": settings}
    if reading.fault and not allows_moments(reading):
        return LyapunovExponent(**reading.fault._asdict(), moments=dict.fromkeys(orders), **known)

    share, patience = precision or _COARSER * PRECISION, 1 if precision else _USUAL
    islands = SampleSize(ISLANDS, None, sample_size.precision, None)
    resampler = Resampler(
        estimand,
        islands,
        stream(key, Stream.MOMENTS),
        dtype,
        patience,
        reading.burn_in or 0,
        shared_growth(reading),
    )
    if exponent and _is_certain(estimand, reading):
        found = {order: Reading(None, order * reading.samples) for order in orders}
        index = TailIndex()
    else:
        found = {order: _moment(resampler, order, share) for order in orders}
        index = tail_index(resampler, exponent, share) if tail else TailIndex(resolved=False)
        found = _convex(found, exponent, index.found)

    readings = [reading, *found.values()]
    faults = [each.fault for each in readings if each.fault]
    missed = precision and any(
        _goal(precision)({0: r.samples}) > 1 for r in readings if not r.fault
    )
    remarks = [fault.message for fault in faults]
    remarks += [index.remark, of_the_start, estimand.remark(key)]
    remarks += [about_precision("steps")] if missed else []
    return LyapunovExponent(
        status=faults[0].status if faults else Status.OK,
        message=" ".join(filter(None, remarks)),
        moments={order: None if r.fault else mean_of(r.samples) for order, r in found.items()},
        tail_index=index.found,
        tail_resolved=index.resolved,
        **known,
    )


def _convex(
    found: dict[float, Reading], exponent: Estimate | None, root: Estimate | None
) -> dict[float, Reading]:
    """L(p) / p rises with p. Resampling can only miss growth, so what breaks this is too low."""
    known = {
        order: mean_of(r.samples / order) for order, r in found.items() if order and not r.fault
    }
    known |= {0.0: exponent} if exponent else {}
    known |= {root.interval[1]: with_error(0.0, 0.0)} if root else {}

    def too_low(order: float, slope: Estimate) -> bool:
        nearer = (each for other, each in known.items() if 0 <= other / order < 1)
        return any(
            np.sign(order) * (each.value - slope.value)
            > _DISTINCT * math.hypot(each.stderr, slope.stderr) + LEAST_ERROR
            for each in nearer
        )

    message = (
        "The moment of order {:g} came out lower than those nearer to 0 allow, so the islands have "
        "lost the paths that carry it."
    )
    return {
        order: Reading(Fault(Status.REDUCIBLE, message.format(order)))
        if order and not reading.fault and too_low(order, known[order])
        else reading
        for order, reading in found.items()
    }


def _goal(share: float) -> Excess:
    """A relative precision, which asks for no less than the least error that there can be."""

    def excess(samples: Samples) -> float:
        found = mean_of(samples[0])
        return float(found.stderr / max(share * abs(found.value), 2 * LEAST_ERROR))

    return excess


def _exponent(
    estimand: ExponentOf, sample_size: SampleSize, key: Key, dtype: str
) -> tuple[Reading, str]:
    """The reading, and a remark if starts close by have another exponent."""

    def read(estimand: ExponentOf, size: SampleSize, share: float) -> Reading:
        patience = 1 if size.precision or estimand.least_burn_in else _USUAL
        return survey(
            estimand, Grid(), size, _goal(share), key=key, dtype=dtype, patience=patience
        )[0]

    reading = read(estimand, sample_size, sample_size.precision or PRECISION)
    if reading.fault or reading.remark:  # which says that all blocks have been measured
        return reading, reading.remark
    plain = sample_size._replace(steps=None, precision=None)
    nudged = read(estimand.of(replace(estimand.kernel, nudge=1.0)), plain, math.inf)
    if nudged.fault or not (gap := _gap(reading, nudged)):
        return reading, ""
    outside = f"Starts outside it have the exponent {mean_of(nudged.samples)}."
    if (reading.burn_in or 0) < (needed := math.ceil(_SMALLEST / gap)):
        # The start may only be close to a subspace, which it then leaves late.
        patient = estimand.of(estimand.kernel)
        patient.least_burn_in = needed
        reading = read(patient, sample_size, sample_size.precision or PRECISION)
        if reading.fault or not _gap(reading, nudged):
            return reading, ""
        if (reading.burn_in or 0) < needed:
            seen = "The start lies in an invariant subspace, or so near one that it leaves it late."
            remedy = f"Take one of those, or raise max_burn_in to {2 * needed:,}."
            return Reading(Fault(Status.UNCONVERGED, f"{seen} {outside} {remedy}")), ""
    seen = "The start lies in an invariant subspace, and these numbers hold only there."
    return reading, f"{seen} {outside}"


def _gap(reading: Reading, nudged: Reading) -> float:
    """0 unless it is sure."""
    own, other = mean_of(reading.samples), mean_of(nudged.samples)
    gap: float = other.value - own.value
    return gap if abs(gap) > _DISTINCT * math.hypot(own.stderr, other.stderr) else 0.0


def _is_certain(estimand: ExponentOf, reading: Reading) -> bool:
    """Whether all paths have the same size far out, so that L(p) is p times the exponent.

    Their samples then differ only by the signs with which errors were added.
    """
    distinct = np.unique((reading.samples - reading.samples.mean()).round(12))
    return not estimand.tested.scaling.random and len(distinct) <= 2


def _moment(resampler: Resampler, order: float, share: float) -> Reading:
    if order == 0:
        return Reading(None, np.zeros(ISLANDS))
    return resampler.read(resampler.grid(order), _goal(share))[0]
