"""Normalized chains, watched as they run: the course of X and sigma, for a result's figure."""

import functools
import math

import numpy as np

from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import Goal
from jbea.analysis.rate.estimand import RateDriver, RateOf
from jbea.engine.deadline import Interrupted
from jbea.engine.ensemble import Ensemble
from jbea.engine.progress import spanning
from jbea.engine.window import Window
from jbea.results import Fault, Json, PyTree, Status

_MARKS = 4  # points of the course in each stretch
_BAND = (0.05, 0.5, 0.95)


class TrajectoryDriver(RateDriver):
    """Drives one point, and keeps the `course` and the `health` that a `Rate` has."""

    def __init__(self, estimand: RateOf, chains: int, **options: PyTree) -> None:
        super().__init__(Ensemble(estimand.kernel, estimand.starts(chains), **options), estimand)
        self.health: dict[str, int] = {}
        self.course: dict[str, list[Json]] = {"generation": [], "log_distance": [], "log_sigma": []}
        self._measured: Window | None = None  # all generations since the last measurement began
        self._log_sigma = np.full(chains, math.log(estimand.kernel.sigma))
        self._mark(np.full(chains, estimand.problem.log_distance))

    @property
    def latest(self) -> Window | None:
        """The measurement, or else the last stretch of the burn-in."""
        return self.measured.get(0) or self.last.get(0)

    def _mark(self, log_norm: np.ndarray) -> None:
        self.course["generation"].append(self.ensemble.steps)
        with np.errstate(invalid="ignore"):
            for name, values in (("log_distance", log_norm), ("log_sigma", 0)):
                self.course[name].append(np.quantile(values + self._log_sigma, _BAND).tolist())

    def _follow(self, window: Window) -> None:
        self._log_sigma += window.steps * window.moments["log_eta"].mean
        self._mark(window.moments["log_norm"].last)
        self._measured = self._measured.then(window) if self._measured else window
        for name, counts in window.health.items():
            self.health[name] = self.health.get(name, 0) + int(counts.sum())

    def advance(self, points: list[int], steps: int, label: str) -> dict[int, Window]:
        parts = []
        with spanning(steps):
            for size in np.diff(np.unique(np.linspace(0, steps, _MARKS + 1).astype(int))).tolist():
                parts.append(super().advance(points, size, label)[0])
                self._follow(parts[-1])
        return {0: functools.reduce(Window.then, parts)}

    def measure(self, points: list[int], goal: Goal, latest: int) -> None:
        """On Ctrl-C the reading holds the generations so far, if they are sound."""
        burn_in, self._measured = self.ensemble.steps, None
        try:
            super().measure(points, goal, latest)
        except Interrupted as stop:
            if stop.window:
                self._follow(stop.window)
            self.readings[0] = Reading(fault := Fault(Status.INCOMPLETE, stop.message))
            if (window := self._measured) and not self.fault(window):
                self.readings[0] = Reading(fault, self.samples(window, goal), burn_in, window.steps)
