"""The slopes of an estimand: in one entry at a time, or in many by random directions."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import Samples, SampleSize
from jbea.analysis.driver.survey import LEAST_CHAINS, Average, SelfRead, survey
from jbea.analysis.sensitivity.chosen import Chosen
from jbea.analysis.sensitivity.differences import (
    OFFSETS,
    too_fine,
)
from jbea.analysis.sensitivity.lines import Alone, Together, lines_of, random_signs, scattered
from jbea.analysis.sensitivity.step_search import ROUNDS
from jbea.core.draws import Key
from jbea.core.precision import DType, float_type
from jbea.core.streams import round_of
from jbea.engine.varying import Grid
from jbea.results import Fault, Status

VALUES = 4  # at which each line is measured
_SLOWER = 16  # times as long as at the constants given, a burn-in may take at a later step
_SIGNS, _FIRST = ROUNDS, ROUNDS + 1  # the streams beside those of the rounds
_ROUNDED = Fault(
    Status.IMPRECISE,
    "A constant is so large, for the step that its effect needs, that float32 would round "
    "the step. Use dtype float64.",
)
_JUMPS = Fault(
    Status.UNCONVERGED,
    "The differences of two orders disagree at every step that was tried, as they do at a jump.",
)


class Slopes(NamedTuple):
    """An entry that has no slope has a fault. If `nominal` has one, nothing else is known."""

    nominal: Reading
    slope: np.ndarray
    stderr: np.ndarray
    step: np.ndarray
    faults: dict[int, Fault]


def slopes_at(
    estimand: Average,
    chosen: Chosen,
    x: np.ndarray,
    sample_size: SampleSize,
    precision: float,
    *,
    key: Key,
    dtype: DType,
    patience: float,
    verified: bool = True,
) -> Slopes:
    """Measures in rounds. In each, the lines whose step is not yet found try another."""
    lines, chains = lines_of(estimand, chosen, x), sample_size.chains or LEAST_CHAINS
    searches: list[Alone | Together] = [Alone(chosen, x, entry) for entry in lines.alone]
    if lines.together.size:
        signs = random_signs(round_of(key, _SIGNS), chains, lines.together.size)
        searches.append(Together(chosen, x, lines.together, signs))
    slope, stderr, step = np.zeros((3, x.size))
    slopes = Slopes(Reading(None), slope, stderr, step, {})
    read = functools.partial(survey, estimand, dtype=dtype, patience=patience)
    first = None
    if not isinstance(estimand, SelfRead):
        # A step that is far too large may never settle, so the constants given set the patience.
        brief, centre = sample_size._replace(precision=None), chosen.grid(x[None])
        (first,) = read(
            centre, brief, lambda samples: 0, key=round_of(key, _FIRST), reported=int(verified)
        )
        if first.fault and first.fault.status != Status.HEAVY_TAILED:  # more steps may mend that
            return slopes._replace(nominal=first)
        if first.burn_in and not sample_size.max_burn_in:
            sample_size = sample_size._replace(max_burn_in=_SLOWER * first.burn_in)
    for number in range(ROUNDS):
        if not (going := [each for each in searches if not each.search.done]):
            break
        unverified = verified and not number and (first is None or bool(first.fault))
        grid, excess = _grid(chosen, x, going), _Excess(going, precision)
        rounded = any(
            too_fine(e.search.step * e.unit, x[e.entries], "float32").any() for e in going
        )
        if rounded and dtype is not None and float_type(dtype) == "float32":
            return slopes._replace(nominal=Reading(_ROUNDED))
        nominal, *around = read(
            grid,
            sample_size,
            excess,
            key=round_of(key, number),
            dtype="float64" if rounded else dtype,
            reported=int(unverified),
        )
        if not number:
            if nominal.fault:
                return slopes._replace(nominal=nominal)
            if first and not unverified:
                remark = first.remark or nominal.remark
                nominal = nominal._replace(bias=first.bias, remark=remark)
            slopes = slopes._replace(nominal=nominal)
        for index, each in enumerate(going):
            points = around[VALUES * index : VALUES * (index + 1)]
            each.take(slopes.nominal, [nominal, *points])

    for each in searches:
        best = each.search
        found = best.slope, best.stderr, best.taken * each.unit
        for whole, part in zip((slope, stderr, step), found, strict=True):
            whole[each.entries] = part
        jumps = best.jumps or too_fine(best.taken * each.unit, x[each.entries], "float64").any()
        if fault := _JUMPS if jumps else None if best.found else each.fault:
            slopes.faults.update(dict.fromkeys(each.entries.tolist(), fault))
    return slopes


def _points(index: int) -> range:
    return range(1 + VALUES * index, 1 + VALUES * (index + 1))


def _grid(chosen: Chosen, x: np.ndarray, lines: list[Alone | Together]) -> Grid:
    """The constants given, then the points of each line."""
    vectors = np.tile(x, (1 + VALUES * len(lines), 1))
    factors, scatter = np.zeros(len(vectors)), None
    for index, line in enumerate(lines):
        if isinstance(line, Alone):
            vectors[_points(index), line.entries[0]] += line.offsets
        else:
            factors[_points(index)] = OFFSETS[0] * line.search.step
            scatter = scattered(chosen, line.entries, line.signs * np.float32(line.unit), factors)
    return chosen.grid(vectors)._replace(scatter=scatter)


@dataclass(frozen=True)
class _Excess:
    """A step that is too small or too large will be tried again, so no precision is spent on it."""

    lines: list[Alone | Together]
    precision: float

    def __call__(self, samples: Samples) -> float:
        level, found = max(abs(each.mean()) for each in samples.values()), [0.0]
        for index, line in enumerate(self.lines):
            if all(point in samples for point in (0, *_points(index))):
                around = np.array([samples[point] for point in _points(index)])
                trial = line.trial(samples[0], around, "float64")
                later = line.search.after(trial, np.True_, line.longest, line.plain)
                if (later.done or later.confirming) and not line.search.confirming:
                    found.append(line.excess(trial, level, self.precision))
        return max(found)
