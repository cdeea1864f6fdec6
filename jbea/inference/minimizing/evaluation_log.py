"""The log of a minimization: evaluations spent, the best point, and how each run ended."""

import math

import jax
import numpy as np

from jbea.engine.batching.once import compiled
from jbea.engine.questions import costly
from jbea.es.stopping import FINEST
from jbea.inference.minimizing.box import Box
from jbea.inference.minimizing.objective import Objective
from jbea.inference.minimizing.runs import STOPS
from jbea.results import Document, PyTree

SETTLED = ("value_tolerance", "step_tolerance", "stagnation")
SAME_VALUE = 1e-9  # relatively; two runs into one minimum end far closer
_AGREEING_RUNS = 4  # if others end elsewhere: two land in the widest basin too easily
_SAME_POINT = 1e4  # times the finest step: the root of rounding, as well as a minimum can be placed
_FIRST_PROBE = 1e5  # times that: a step that is well above it
_DIGITS = 1e-12  # of a coordinate's own size, well above its rounding
_OWN_SHARE = 1e-3  # of that size, which a scale keeps: the rest may be an offset
_GROWTH, _MOST_GROWTH = 100, 1e40  # the factor from one trial step to the next, and to the last


class EvaluationLog:
    """Every evaluation is counted here, whether it is made on the host or in a compiled run.

    Attributes:
        x, value: The best point so far, and its value.
        highest: The worst value so far, in which NaN counts as infinity.
        spike: The point that rose most steeply above the best one of its time, and its value.
        resolution: The step in each coordinate that ends a run. A wide box or a far start says
            nothing of how finely the function varies, so neither raises it.
    """

    def __init__(self, objective: Objective, box: Box, start: np.ndarray, host: bool) -> None:
        self.objective, self.box, self.host = objective, box, host
        self.resolution = FINEST * np.minimum(box.unit, np.abs(start) + (start == 0)).clip(max=1)
        self.x, self.value, self.highest = start, math.inf, -math.inf
        self.evaluations = self.nan = 0
        self.spike: tuple[np.ndarray, float] | None = None
        self._steepest = 0.0
        self.history: dict[str, list[float]] = {"evaluations": [], "value": []}
        self.runs: list[Document] = []
        self._ends: list[np.ndarray] = []
        self.on_host = costly(objective.on_host, objective.function) if host else objective.on_host
        self._probed_value = math.nan  # the value at which no slope was found

    @property
    def scale(self) -> np.ndarray:
        """A length for each coordinate, far above the resolution and rounding."""
        return np.asarray(self.resolution / FINEST + _OWN_SHARE * np.abs(self.x))

    def offer(self, x: np.ndarray, value: float) -> None:
        if value < self.value:
            self.x, self.value = x.copy(), float(value)
            marks, values = self.history.values()
            if len(marks) > 1 and self.evaluations < 1.01 * marks[-2]:  # keeps the history short
                del marks[-1], values[-1]
            marks.append(self.evaluations)
            values.append(self.value)

    def evaluate(self, x: np.ndarray) -> float:
        value = self.on_host(x) if self.host else self.compiled_value(x)
        self.evaluations += 1
        self.nan += math.isnan(value)
        self.highest = max(self.highest, math.inf if math.isnan(value) else value)
        distance = float(np.abs((x - self.x) / self.scale).max())
        if distance and self._steepest < (slope := (value - self.value) / distance) < math.inf:
            self._steepest, self.spike = slope, (x.copy(), value)
        self.offer(x, value)
        return value

    def compiled_value(self, x: np.ndarray) -> float:
        return float(_one(self.objective, x))

    def count(self, values: np.ndarray) -> None:
        """Counts values that are only draws, and so cannot be the best."""
        self.evaluations += len(values)
        self.nan += int(np.isnan(values).sum())

    def forget_best(self) -> None:
        """Drops the best value and its history, which were luck if the function is noisy."""
        self.value, self.history = math.inf, {"evaluations": [], "value": []}

    def add_compiled(self, before: PyTree, after: PyTree, population: int) -> None:
        """Counts what compiled runs have done between two of their records."""
        self.evaluations += population * int(np.sum(after.generations - before.generations))
        self.nan += int(np.sum(after.nan - before.nan))
        self.highest = max(self.highest, after.highest.max())
        self.offer(after.x[after.value.argmin()], after.value.min())

    def add_runs(self, record: PyTree, population: int) -> None:
        for run in np.flatnonzero(record.generations):
            self._ends.append(record.x[run])
            self.runs.append(
                {
                    "population": population,
                    "evaluations": population * int(record.generations[run]),
                    "value": float(record.value[run]),
                    "stop": STOPS[record.stop[run]],
                }
            )

    def is_best(self, x: np.ndarray, value: float) -> bool:
        """Whether this is the best value or point, as nearly as runs end at one minimum."""
        near = _SAME_POINT * self.resolution + _DIGITS * np.abs(self.x)
        same_value = math.isclose(value, self.value, rel_tol=SAME_VALUE)
        return same_value or bool((np.abs(x - self.x) < near).all())

    def agreeing(self) -> list[Document]:
        """Returns the runs that ended at the best value or at the best point, the best first."""
        ends = zip(self.runs, self._ends, strict=True)
        found = [run for run, x in ends if self.is_best(x, run["value"])]
        return sorted(found, key=lambda run: run["value"])

    def agreed(self) -> bool:
        """Whether enough runs have settled at the best value: more, if others ended elsewhere."""
        here, anywhere = (
            sum(run["stop"] in SETTLED for run in runs) for runs in (self.agreeing(), self.runs)
        )
        return here >= (2 if here == anywhere else _AGREEING_RUNS)

    def probe_for_descent(self, budget: int) -> np.ndarray | None:
        """Returns a step size for each coordinate if a step along any still lowers the value.

        In each direction the step grows from the finest until the value rises.
        """
        if self.value == self._probed_value or not math.isfinite(self.value):
            return None
        value, sizes = self.value, _FIRST_PROBE * self.resolution + 10 * _DIGITS * np.abs(self.x)
        for index, finest in enumerate(sizes.copy()):
            sizes[index] = max(self._step_outward(index, sign * finest, budget) for sign in (-1, 1))
        if self.value < value - SAME_VALUE / 10 * abs(value):
            return np.asarray(sizes)
        self._probed_value = self.value
        return None

    def _step_outward(self, index: int, step: float, budget: int) -> float:
        """Returns the longest step that did not raise the value, or else the first."""
        x, least, longest, last = self.x.copy(), self.value, abs(step), _MOST_GROWTH * abs(step)
        origin, ends = x[index], (self.box.low[index], self.box.high[index])
        while self.evaluations < budget and abs(step) < last:
            x[index], before = np.clip(origin + step, *ends), x[index]
            if x[index] == before:
                break
            if not (value := self.evaluate(x)) <= least + SAME_VALUE / 10 * abs(least):
                break
            least, longest, step = min(least, value), abs(x[index] - origin), _GROWTH * step
        return float(longest)


@compiled
def _one(objective: Objective, x: jax.Array) -> jax.Array:
    return objective.traced(x[None])[0]
