"""Normalized chains, watched as they run: the course of X and sigma."""

import functools
import math

import numpy as np

from jbea.analysis.estimation.controller import Controller, Reading
from jbea.analysis.estimation.sample_size import Goal
from jbea.analysis.rate.estimand import RateOf
from jbea.engine.checkpoint.journal import Interrupted
from jbea.engine.ensemble import Ensemble
from jbea.engine.progress import spanning
from jbea.engine.window import Window
from jbea.results import Fault, Json, PyTree, Status

_MARKS = 4  # points of the course in each stretch
_BAND = (0.05, 0.5, 0.95)


class TrajectoryController(Controller):
    """Attributes:
    measured: The generations since the burn-in, while they are being measured.
    """

    def __init__(self, estimand: RateOf, chains: int, **options: PyTree) -> None:
        super().__init__(Ensemble(estimand.kernel, estimand.starts(chains), **options), estimand)
        self.measured: list[Window] | None = None
        self.health: dict[str, int] = {}
        self.course: dict[str, list[Json]] = {"generation": [], "log_distance": [], "log_sigma": []}
        self._log_sigma = np.full(chains, math.log(estimand.kernel.sigma))
        self._mark(np.full(chains, estimand.problem.log_distance))

    def _mark(self, log_norm: np.ndarray) -> None:
        self.course["generation"].append(self.ensemble.steps)
        with np.errstate(invalid="ignore"):
            for name, values in (("log_distance", log_norm), ("log_sigma", 0)):
                self.course[name].append(np.quantile(values + self._log_sigma, _BAND).tolist())

    def _follow(self, window: Window) -> None:
        log_eta = window.moments["log_eta"]
        self._log_sigma += log_eta.steps * log_eta.mean
        self._mark(window.moments["log_norm"].last)
        if self.measured is not None:
            self.measured = [functools.reduce(Window.then, [*self.measured, window])]

    def advance(self, points: list[int], steps: int, label: str) -> Window:
        with spanning(steps):
            return self._in_parts(points, steps, label)

    def _in_parts(self, points: list[int], steps: int, label: str) -> Window:
        parts = []
        for size in np.diff(np.unique(np.linspace(0, steps, _MARKS + 1).astype(int))).tolist():
            try:
                parts.append(super().advance(points, size, label))
            except Interrupted as stop:
                if stop.window:
                    self._follow(stop.window)
                raise
            self._follow(parts[-1])
        window = functools.reduce(Window.then, parts)
        for name, counts in window.health.items():
            self.health[name] = self.health.get(name, 0) + int(counts.sum())
        return window

    def measure(self, points: list[int], goal: Goal, latest: int) -> None:
        """On Ctrl-C the reading holds the generations so far, if they are sound."""
        burn_in, self.measured = self.ensemble.steps, []
        try:
            super().measure(points, goal, latest)
        except Interrupted as stop:
            self.readings[0] = Reading(fault := Fault(Status.INCOMPLETE, stop.message))
            if self.measured and not self.estimand.fault(self.measured[0], self.ensemble.dtype):
                samples = self.estimand.samples(self.measured[0])[: goal.sample_size.chains]
                self.readings[0] = Reading(fault, samples, burn_in, self.ensemble.steps - burn_in)
        self.measured = None
