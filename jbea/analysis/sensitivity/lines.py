"""The lines along which constants are moved: each entry alone, or many in random directions."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.survey import Average
from jbea.analysis.sensitivity.chosen import Chosen
from jbea.analysis.sensitivity.differences import (
    MANY,
    OFFSETS,
    PLAIN,
    STEP,
    WIDEST,
    Trial,
    along_an_entry,
    along_directions,
    first_steps,
    longest_step,
    side_of,
    widths,
)
from jbea.analysis.sensitivity.step_search import Search
from jbea.core import limits
from jbea.core.draws import Key
from jbea.core.streams import round_of
from jbea.engine.varying import Scatter
from jbea.results import Fault, InputError
from jbea.results.memory import require_memory

_MOST_SCATTERED = 4096  # chains that are taken by default, for a regression on many entries
_WHOLE = 60  # times the precision: the error of a whole gradient, as a share of its length
_TINY = 1e-3  # a lone number below this may have a scale of its own, and gets a step of its own
_BYTES = 24  # for each entry in each chain, with its copies on the way to the device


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


def scattered(
    chosen: Chosen, entries: np.ndarray, moves: np.ndarray, factors: np.ndarray
) -> Scatter:
    """Returns the scatter in which the k-th chains move these entries by the k-th row."""
    offsets = np.zeros((len(moves), sum(chosen.sizes)), moves.dtype)
    offsets[:, entries] = moves
    return Scatter(tuple(chosen.split(offsets)), factors)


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


class Alone(_Line):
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


class Together(_Line):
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
