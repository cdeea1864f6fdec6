"""What can go wrong with a normalized chain. Its window holds `log_eta` and `log_norm`, ln|Z|."""

from dataclasses import dataclass

import numpy as np

from jbea.analysis.checks.check import Check
from jbea.analysis.checks.floats import NoStepUndone
from jbea.analysis.rate.problem import Problem
from jbea.analysis.rate.stalls import told
from jbea.engine.window import Window
from jbea.numerics.convergence import DRIFTING
from jbea.results import Fault, PyTree, Status, score

_FAR = 23  # ln|Z| at 1,000 times what float32 resolves
_TIES = 5e-4  # the chance of a tie that biases a rate by about the same share
_GONE = 7  # ln 1,000
_SWINGS = 32  # median deviations, which an exponential tail passes once in 10 million
_SUMMING = 16  # roundings of one term: twice the bias in a chunk's mean of a two-valued ln eta
_GRAIN = 0.01  # rounding of the candidates, in steps, at which it begins to turn ranks
_FAR_START = 128  # generations in a stretch, within which a far start may still blur the ranks


def checks_of(problem: Problem) -> list[Check]:
    """Ranks that rounding decides let sigma wander, so in float32 a runaway proves nothing."""
    comparisons = max(problem.candidates - 1, 1)
    offset = float(np.abs(problem.centre).max() / problem.kernel.radius)
    return [
        RanksResolved("float32", comparisons, offset),
        stays_near(problem),
        UpdateFinite(),
        RanksResolved("float64", comparisons, offset),
        SumsResolved(),
    ]


def stays_near(problem: Problem) -> "StaysNear":
    return StaysNear(max(problem.log_distance + _GONE, _FAR))


@dataclass(frozen=True)
class StaysNear(Check):
    """Z must not leave for good, past the ln|Z| that is `far`."""

    far: float

    def gone(self, window: Window) -> PyTree:
        """Under a violent step-size rule all chains swing widely, and one that is far returns."""
        last, mean = window.moments["log_norm"].last, window.moments["log_norm"].mean
        median = last.__array_namespace__().median
        swing = median(abs(last - median(last)))
        return (last > self.far) & ((mean > self.far) | (last > median(last) + _SWINGS * swing))

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return self.gone(window).any()

    def fault(self, window: Window) -> Fault:
        gone = self.gone(window)
        fall = -window.moments["log_eta"].mean[gone].mean()
        seen = f"Z = X / sigma runs away in {told(gone)}: ln sigma "
        if fall < 0:
            seen += f"rises by {-fall:.3g} per generation there, and |X| grows faster still."
            return Fault(
                Status.UNSTABLE, f"{seen} The mean diverges in a way that sigma does not follow."
            )
        return Fault(
            Status.UNSTABLE,
            f"{seen}falls by {fall:.3g} per generation there, but |X| does not follow, so that is "
            "no convergence rate. The mean stalls, as it does on a ridge, where the optimum is not "
            "one point, or where a sigma that has become too small hardly grows again.",
        )

    def lasts(self, earlier: Window, later: Window) -> bool:
        return True


class UpdateFinite(NoStepUndone):
    """A strategy has no scale, so its update does not overflow for being far from the optimum."""

    def lasts(self, earlier: Window, later: Window) -> bool:
        return True


@dataclass(frozen=True)
class RanksResolved(Check):
    """In `dtype`, the objective and not rounding must decide the ranks.

    Attributes:
        comparisons: Of neighbouring candidates, in one generation.
        offset: The optimum's distance from 0, in units of the distance from the optimum.
    """

    dtype: str
    comparisons: int
    offset: float

    def _ties_and_norm(self, window: Window) -> tuple[PyTree, PyTree]:
        logs = window.moments["log_norm"].mean
        xp = logs.__array_namespace__()
        ties = window.health["ties"].mean() / window.steps / self.comparisons
        return ties, xp.exp(xp.median(logs))

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        ties, norm = self._ties_and_norm(window)
        grain = float(np.finfo(self.dtype).eps) * (1 + self.offset) * norm
        return window.dtype == self.dtype and ~((ties < _TIES) & (grain < _GRAIN))

    def fault(self, window: Window) -> Fault:
        ties, norm = self._ties_and_norm(window)
        seen = f"Candidates tie in {ties:.2%} of comparisons, at |Z| = {norm:.3g}"
        if self.dtype == "float32":
            return Fault(
                Status.IMPRECISE, f"{seen}: float32 is too coarse to rank them. Use dtype float64."
            )
        return Fault(
            Status.STUCK,
            f"{seen}: the objective is flat there, or rounding hides its slope. Remove any large "
            "offset from it, and start with a sigma nearer to the distance from the optimum.",
        )

    def lasts(self, earlier: Window, later: Window) -> bool:
        """Unless the chains are still on their way in from a far start."""
        change = later.moments["log_norm"].last - earlier.moments["log_norm"].last
        return later.steps > _FAR_START and not score(change) < -DRIFTING


class SumsResolved(Check):
    """The rounding of sums, which all chains share, must not rival the error of their mean."""

    of_the_error = True

    def _bias(self, window: Window) -> PyTree:
        return (
            _SUMMING * float(np.finfo(np.float32).eps) * window.moments["log_eta"].variance ** 0.5
        )

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return window.dtype == "float32" and samples.std() / len(samples) ** 0.5 < self._bias(
            window
        )

    def fault(self, window: Window) -> Fault:
        return Fault(
            Status.IMPRECISE,
            f"The standard error has fallen below {self._bias(window):.2g}, which sums of ln eta "
            "in float32 may be off by. Use dtype float64.",
        )
