"""Normalized chains, watched as they run: the course of X and sigma, and what can go wrong."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from jbea.analysis.problem import Problem
from jbea.analysis.settling import settled
from jbea.engine.ensemble import Ensemble
from jbea.engine.journal import Interrupted
from jbea.engine.starts import as_starts
from jbea.engine.window import Window
from jbea.results.estimate import score

_FIRST = 16  # generations in the first stretch
_MARKS = 4  # points of the course in each stretch
_BAND = (0.05, 0.5, 0.95)
FAR = 23  # ln|Z| at 1,000 times what float32 resolves
TIES = 5e-4  # the chance of a tie that biases a rate by about the same share


class Fault(NamedTuple):
    status: str
    message: str


def runaway(problem: Problem, window: Window, rows: Any = slice(None)) -> Fault | None:
    """Whether Z has left for good: 1,000 times past both its start and what float32 resolves."""
    far = window.moments["log_norm"].last[rows] > max(problem.log_distance + 7, FAR)
    if far.any():
        fall = -window.moments["log_eta"].mean[rows][far].mean()
        return Fault(
            "unstable",
            f"Z = X / sigma runs away in {far.mean():.1%} of the chains: ln sigma falls by "
            f"{fall:.3g} per generation there, but |X| does not follow, so that is no convergence "
            "rate. The mean stalls, as it does on a ridge, where the optimum is not one point, or "
            "where a sigma that has become too small hardly grows again.",
        )
    if window.health["undone"][rows].any():
        return Fault(
            "unstable",
            "The strategy's update gave NaN or overflowed in "
            f"{(window.health['undone'][rows] > 0).mean():.1%} of the chains. Check its constants.",
        )
    return None


def blurred(problem: Problem, window: Window, dtype: str, rows: Any = slice(None)) -> Fault | None:
    """Whether rounding, and not the objective, decides enough ranks to bias a rate."""
    moments = window.moments["log_norm"]
    ties = window.health["ties"][rows].mean() / (moments.steps * max(problem.candidates - 1, 1))
    offset = np.abs(problem.centre).max() / problem.kernel.radius
    grain = np.finfo(dtype).eps * (1 + offset) * np.exp(np.median(moments.mean[rows]))
    if ties < TIES and grain < 0.01:
        return None
    seen = f"Candidates tie in {ties:.2%} of comparisons, at |Z| = "
    seen += f"{np.exp(np.median(moments.mean[rows])):.3g}"
    if dtype == "float32":
        return Fault("imprecise", f"{seen}: float32 is too coarse to rank them. Use dtype float64.")
    return Fault(
        "stuck",
        f"{seen}: the objective is flat there, or rounding hides its slope. Remove any large "
        "offset from it, and start with a sigma nearer to the distance from the optimum.",
    )


def fault_in(problem: Problem, window: Window, dtype: str, rows: Any = slice(None)) -> Fault | None:
    lost, blur = runaway(problem, window, rows), blurred(problem, window, dtype, rows)
    # Ranks that rounding decides let sigma wander, so in float32 a runaway proves nothing.
    return blur or lost if dtype == "float32" else lost or blur


def hopeless(problem: Problem, earlier: Window, later: Window, rows: Any = slice(None)) -> bool:
    """Whether a fault in the burn-in is final. A far start blurs the ranks only for a while."""
    before, after = (window.moments["log_norm"] for window in (earlier, later))
    returning = score(after.last[rows] - before.last[rows]) < -4
    return bool(runaway(problem, later, rows)) or (after.steps > 128 and not returning)


class Descent:
    """An ensemble of one problem's normalized chains."""

    def __init__(self, problem: Problem, chains: int, **options: Any) -> None:
        self.problem = problem
        self.ensemble = Ensemble(problem.kernel, as_starts(problem.start, None, chains), **options)
        self.stretch: Window | None = None  # all generations since this was last set to None
        self.health: dict[str, int] = {}
        self.course: dict[str, list[Any]] = {"generation": [], "log_distance": [], "log_sigma": []}
        self._log_sigma = np.full(chains, math.log(problem.kernel.sigma))
        self._mark(np.full(chains, problem.log_distance))

    def _mark(self, log_norm: np.ndarray) -> None:
        self.course["generation"].append(self.ensemble.steps)
        with np.errstate(invalid="ignore"):
            for name, values in (("log_distance", log_norm), ("log_sigma", 0)):
                self.course[name].append(np.quantile(values + self._log_sigma, _BAND).tolist())

    def _follow(self, window: Window) -> None:
        log_eta = window.moments["log_eta"]
        self._log_sigma += log_eta.steps * log_eta.mean
        self._mark(window.moments["log_norm"].last)
        self.stretch = self.stretch.then(window) if self.stretch else window

    def advance(self, steps: int, label: str) -> Window:
        parts = []
        for size in np.diff(np.unique(np.linspace(0, steps, _MARKS + 1).astype(int))).tolist():
            try:
                parts.append(self.ensemble.advance(size, label=label))
            except Interrupted as stop:
                if stop.window:
                    self._follow(stop.window)
                raise
            self._follow(parts[-1])
        window = functools.reduce(Window.then, parts)
        for name, counts in window.health.items():
            self.health[name] = self.health.get(name, 0) + int(counts.sum())
        return window

    def fault(self, window: Window) -> Fault | None:
        return fault_in(self.problem, window, self.ensemble.dtype)

    def settle(self, most: int, least: int = 4 * _FIRST) -> Fault | None:
        """Doubles the generations so far, until the last two stretches agree."""
        ensemble = self.ensemble
        earlier = self.advance(max(ensemble.steps // 2, _FIRST), "burn-in")
        while True:
            later = self.advance(ensemble.steps, f"burn-in to {2 * ensemble.steps:,}")
            done = ensemble.steps >= least and settled(earlier, later)
            fault = self.fault(later) if done or hopeless(self.problem, earlier, later) else None
            if fault or done:
                return fault
            if 2 * ensemble.steps > most:
                return unsettled(ensemble.steps, earlier, later)
            earlier = later


def unsettled(steps: int, earlier: Window, later: Window, rows: Any = slice(None)) -> Fault:
    before, after = (window.moments["log_norm"].mean[rows] for window in (earlier, later))
    if abs(score(after - before)) > 3:
        seen = f"the mean of ln|Z| still moved from {before.mean():.3g} to {after.mean():.3g}"
    else:
        seen = "the chains had not forgotten where they had been"
    return Fault(
        "unconverged",
        f"After {steps:,} generations {seen}. The chain is slow or unstable, and this run cannot "
        "tell which. Raise max_burn_in.",
    )
