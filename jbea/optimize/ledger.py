"""The books of a minimization: evaluations spent, the best point, and how each run ended."""

import math

import jax
import numpy as np

from jbea.engine.compile.once import compiled
from jbea.optimize.box import Box
from jbea.optimize.restart import STOPS
from jbea.optimize.rounds import Objective
from jbea.results import Document, PyTree

SETTLED = ("value_tolerance", "step_tolerance", "stagnation")
_SAME_VALUE = 1e-9  # relatively; two runs into one minimum end far closer
_SAME_POINT = 1e-7  # in first steps: the root of rounding, as well as a minimum can be placed
_NUDGE = 1e-6  # a relative step that is well above that


class Ledger:
    def __init__(self, objective: Objective, box: Box, start: np.ndarray, host: bool) -> None:
        self.objective, self.box, self.host = objective, box, host
        self.x, self.value, self.highest = start, math.inf, -math.inf
        self.evaluations = self.nan = 0
        self.history: dict[str, list[float]] = {"evaluations": [], "value": []}
        self.runs: list[Document] = []
        self._ends: list[np.ndarray] = []

    def offer(self, x: np.ndarray, value: float) -> None:
        if value < self.value:
            self.x, self.value = x.copy(), float(value)
            marks, values = self.history.values()
            if len(marks) > 1 and self.evaluations < 1.01 * marks[-2]:  # keeps the history short
                del marks[-1], values[-1]
            marks.append(self.evaluations)
            values.append(self.value)

    def evaluate(self, x: np.ndarray) -> float:
        if self.host:
            return self._count(x, self.objective.on_host(x))
        return self._count(x, float(_one(self.objective, x)))

    def _count(self, x: np.ndarray, value: float) -> float:
        self.evaluations += 1
        self.nan += math.isnan(value)
        self.highest = max(self.highest, math.inf if math.isnan(value) else value)
        self.offer(x, value)
        return value

    def absorb(self, before: PyTree, after: PyTree, population: int) -> None:
        """What compiled runs have done between two of their records."""
        self.evaluations += population * int(np.sum(after.generations - before.generations))
        self.nan += int(np.sum(after.nan - before.nan))
        self.highest = max(self.highest, after.highest.max())
        self.offer(after.x[after.value.argmin()], after.value.min())

    def close(self, record: PyTree, population: int) -> None:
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

    def agreeing(self) -> list[Document]:
        """The runs that ended at the best value or at the best point, the best first."""
        near = _SAME_POINT * self.box.unit
        found = [
            run
            for run, x in zip(self.runs, self._ends, strict=True)
            if math.isclose(run["value"], self.value, rel_tol=_SAME_VALUE)
            or (np.abs(x - self.x) < near).all()
        ]
        return sorted(found, key=lambda run: run["value"])

    def slopes(self) -> bool:
        """Whether a small step along some coordinate still lowers the value: 2 n evaluations."""
        x, value = self.x, self.value
        for index, sign in np.ndindex(len(x), 2):
            moved = x.copy()
            moved[index] += (2 * sign - 1) * _NUDGE * (abs(x[index]) + self.box.unit[index])
            self.evaluate(moved.clip(self.box.low, self.box.high))
        return self.value < value - _SAME_VALUE / 10 * abs(value)


@compiled
def _one(objective: Objective, x: jax.Array) -> jax.Array:
    return objective.traced(x[None])[0]
