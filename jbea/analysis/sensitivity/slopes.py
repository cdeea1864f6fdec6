"""The slopes of an estimand: in one entry at a time, or in many by random directions."""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import Samples, SampleSize
from jbea.analysis.driver.survey import LEAST_CHAINS, Average, SelfRead, survey
from jbea.analysis.sensitivity.chosen import Chosen
from jbea.analysis.sensitivity.differences import (
    MANY,
    OFFSETS,
    PLAIN,
    ROUNDS,
    STEP,
    WIDEST,
    Search,
    Trial,
    along_an_entry,
    along_directions,
    first_steps,
    longest_step,
    side_of,
    widths,
)
from jbea.core import limits
from jbea.core.draws import Key
from jbea.core.precision import DType
from jbea.core.streams import round_of
from jbea.engine.varying import Grid, Scatter
from jbea.results import Fault, InputError, Status
from jbea.results.memory import require_memory

VALUES = 4  # at which each line is measured
_MOST_SCATTERED = 4096  # chains that are taken by default, for a regression on many entries
_WHOLE = 60  # times the precision: the error of a whole gradient, as a share of its length
_SLOWER = 16  # times as long as at the constants given, a burn-in may take at a later step
_TINY = 1e-3  # a lone number below this may have a scale of its own, and gets a step of its own
_BYTES = 24  # for each entry in each chain, with its copies on the way to the device
_SIGNS, _FIRST = ROUNDS, ROUNDS + 1  # the streams beside those of the rounds
_JUMPS = Fault(
    Status.UNCONVERGED,
    "The differences of two orders disagree at every step that was tried, as they do at a jump.",
)


class Lines(NamedTuple):
    """The entries that move `alone`, and those that move `together`, in random directions."""

    alone: np.ndarray
    together: np.ndarray

    @property
    def number(self) -> int:
        return self.alone.size + bool(self.together.size)

    def chains(self, usual: int) -> int:
        """The default at each point: enough for a regression, unless that takes too many."""
        wanted = 1 << (4 * self.together.size).bit_length()
        return max(usual, wanted) if wanted <= _MOST_SCATTERED else usual


def lines_of(estimand: Average, chosen: Chosen, x: np.ndarray) -> Lines:
    """An entry at the edge of its domain can only be moved to one side, and so alone."""
    low, high = chosen.bounds
    lone = (chosen.each(chosen.sizes) == 1) & (x != 0) & (np.abs(x) < _TINY)
    together = (np.minimum(x - low, high - x) > 2.5 * widths(chosen, x)) & ~lone
    if together.sum() <= MANY or not estimand.scatters(chosen.paths):
        together[:] = False
    if (alone := np.flatnonzero(~together)).size > limits.VARIED_ALONE:
        raise InputError(
            f"{alone.size:,} numbers would have to vary one at a time, since they lie at the edge "
            f"of their domain or the observable needs it, and at most {limits.VARIED_ALONE} can"
        )
    return Lines(alone, np.flatnonzero(together))


def random_signs(key: Key, chains: int, size: int) -> np.ndarray:
    require_memory(
        _BYTES * 5 * chains * size, f"{size:,} constants in each chain", "use fewer chains"
    )
    random = np.random.default_rng(round_of(key, 0))
    return 2 * random.integers(2, size=(chains, size), dtype=np.int8).astype(np.float32) - 1


class Slopes(NamedTuple):
    """An entry that has no slope has a `fault`. If `nominal` has one, nothing else is known.

    Attributes:
        curvature: 0 for entries that move together.
    """

    nominal: Reading
    slope: np.ndarray
    stderr: np.ndarray
    step: np.ndarray
    curvature: np.ndarray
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
    searches: list[_Alone | _Together] = [_Alone(chosen, x, entry) for entry in lines.alone]
    if lines.together.size:
        signs = random_signs(round_of(key, _SIGNS), chains, lines.together.size)
        searches.append(_Together(chosen, x, lines.together, signs))
    slope, stderr, step, curvature = np.zeros((4, x.size))
    slopes = Slopes(Reading(None), slope, stderr, step, curvature, {})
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
        nominal, *around = read(
            grid, sample_size, excess, key=round_of(key, number), reported=int(unverified)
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
        found = best.slope, best.stderr, best.taken * each.unit, best.curvature
        for whole, part in zip((slope, stderr, step, curvature), found, strict=True):
            whole[each.entries] = part
        if fault := _JUMPS if best.jumps else None if best.found else each.fault:
            slopes.faults.update(dict.fromkeys(each.entries.tolist(), fault))
    return slopes


class _Line(ABC):
    """A step moves its entries by `unit` times that step."""

    entries: np.ndarray
    unit: np.ndarray
    search: Search
    longest: float
    plain: float
    fault: Fault | None = None

    @abstractmethod
    def trial(self, nominal: np.ndarray, around: np.ndarray, dtype: str) -> Trial: ...

    def take(self, first: Reading, readings: list[Reading]) -> None:
        """Of the constants given and the points around. `first` stands in if one has no value."""
        faults = [reading.fault for reading in readings if reading.fault]
        self.fault = faults[0] if faults else self.fault
        samples = np.array([(first if faults else reading).samples for reading in readings])
        trial = self.trial(samples[0], samples[1:], first.dtype or "float64")
        self.search = self.search.after(trial, np.bool_(not faults), self.longest, self.plain)


class _Alone(_Line):
    plain = PLAIN

    def __init__(self, chosen: Chosen, x: np.ndarray, entry: int) -> None:
        low, high = chosen.bounds
        self.entries, self.unit = np.array([entry]), np.ones(1)
        self.room = x[entry] - low[entry], high[entry] - x[entry]
        self.search = Search.starting(first_steps(chosen, x)[entry], 1)
        self.longest = longest_step(*self.room)

    @property
    def offsets(self) -> np.ndarray:
        return np.asarray(OFFSETS[side_of(self.search.step, *self.room)] * self.search.step)

    def trial(self, nominal: np.ndarray, around: np.ndarray, dtype: str) -> Trial:
        step = self.search.step
        return along_an_entry(nominal, around, side_of(step, *self.room), step, dtype)

    def excess(self, trial: Trial, level: float, precision: float) -> float:
        return float(trial.stderr[0] * self.search.step / (STEP * precision * level + 1e-300))


class _Together(_Line):
    plain = 1.0

    def __init__(
        self, chosen: Chosen, x: np.ndarray, entries: np.ndarray, signs: np.ndarray
    ) -> None:
        low, high = chosen.bounds
        self.entries, self.signs, self.unit = entries, signs, widths(chosen, x)[entries]
        self.search = Search.starting(np.float64(1), entries.size)
        room = np.minimum(x - low, high - x)[entries]
        self.longest = min(WIDEST, float((room / self.unit).min()) / 2.2)

    def trial(self, nominal: np.ndarray, around: np.ndarray, dtype: str) -> Trial:
        around = around.astype(float)
        signs = self.signs.astype(float) if len(self.signs) >= 2 * self.unit.size else self.signs
        return along_directions(nominal, around, signs, self.search.step * self.unit)

    def excess(self, trial: Trial, level: float, precision: float) -> float:
        """More steps do not lessen the noise that the entries make for each other."""
        if len(self.signs) < 2 * self.unit.size:
            return 0.0
        error, length = (np.linalg.norm(each * self.unit) for each in (trial.stderr, trial.slope))
        # At an optimum the length is 0, and the error is held against the value.
        return float(
            error / (precision * max(_WHOLE * length, STEP * level / self.search.step) + 1e-300)
        )


def _points(index: int) -> range:
    return range(1 + VALUES * index, 1 + VALUES * (index + 1))


def _grid(chosen: Chosen, x: np.ndarray, lines: "list[_Alone | _Together]") -> Grid:
    """The constants given, then the points of each line."""
    vectors = np.tile(x, (1 + VALUES * len(lines), 1))
    factors, scatter = np.zeros(len(vectors)), None
    for index, line in enumerate(lines):
        if isinstance(line, _Alone):
            vectors[_points(index), line.entries[0]] += line.offsets
        else:
            factors[_points(index)] = OFFSETS[0] * line.search.step
            scatter = scattered(chosen, line.entries, line.signs * np.float32(line.unit), factors)
    return chosen.grid(vectors)._replace(scatter=scatter)


def scattered(
    chosen: Chosen, entries: np.ndarray, moves: np.ndarray, factors: np.ndarray
) -> Scatter:
    """Returns the scatter in which the k-th chains move these entries by the k-th row."""
    offsets = np.zeros((len(moves), sum(chosen.sizes)), moves.dtype)
    offsets[:, entries] = moves
    return Scatter(tuple(chosen.split(offsets)), factors)


@dataclass(frozen=True)
class _Excess:
    """A step that is too small or too large will be tried again, so no precision is spent on it."""

    lines: "list[_Alone | _Together]"
    precision: float

    def __call__(self, samples: Samples) -> float:
        level, found = max(abs(each.mean()) for each in samples.values()), [0.0]
        for index, line in enumerate(self.lines):
            if all(point in samples for point in (0, *_points(index))):
                around = np.array([samples[point] for point in _points(index)])
                trial = line.trial(samples[0], around, "float64")
                if line.search.after(trial, np.True_, line.longest, line.plain).done:
                    found.append(line.excess(trial, level, self.precision))
        return max(found)
