"""Checks that neither the range nor the rounding of floating point decides a number."""

import numpy as np

from jbea.analysis.checks.check import Check
from jbea.engine.run import ROUNDED
from jbea.engine.window import Window
from jbea.numerics.convergence import shifted
from jbea.results import Fault, PyTree, Status

_LINGERING = 256  # steps after which an observable that is not finite is no effect of the start
_GRAIN = 2 * float(np.finfo(np.float32).eps)  # of a mean: rounding moves it by a quarter of this


class Finite(Check):
    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return ~(abs(samples) < np.inf).all()

    def fault(self, window: Window) -> Fault:
        return Fault(Status.NOT_FINITE, "The observable is NaN or infinite where the chains go.")

    def lasts(self, earlier: Window, later: Window) -> bool:
        return later.steps > _LINGERING


class NoStepUndone(Check):
    """The engine takes back a step that gives NaN, which changes the kernel."""

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return window.health["undone"].any()

    def fault(self, window: Window) -> Fault:
        share = np.mean(window.health["undone"] > 0)
        seen = f"The step gave NaN or overflowed in {share:.1%} of the chains."
        return Fault(Status.UNSTABLE, f"{seen} Check the algorithm and its constants.")


class AcceptanceResolved(Check):
    """A log density may be so large that its rounding decides the Metropolis test."""

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        counts = window.health.get("rounding")
        return counts is not None and counts.mean() > ROUNDED * window.steps

    def fault(self, window: Window) -> Fault:
        return Fault(Status.IMPRECISE, f"Rounding decides what is accepted, in {window.dtype}.")


class MeanResolved(Check):
    """All chains share the rounding of the kernel's constants, so their spread cannot show it."""

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        means = window.means
        varied, stderrs = (means != means[0]).any(0), means.std(0) / len(means) ** 0.5
        return (
            window.dtype == "float32" and (varied & (stderrs < _GRAIN * abs(means.mean(0)))).any()
        )

    def fault(self, window: Window) -> Fault:
        return Fault(
            Status.IMPRECISE,
            "The position or the observable is so far from 0, for its spread, that the rounding "
            "of float32 would outweigh the standard error. Use dtype float64.",
        )

    def lasts(self, earlier: Window, later: Window) -> bool:
        """Once the means stay where they are. Rounding may keep all else from settling."""
        return not shifted(earlier.means, later.means)
