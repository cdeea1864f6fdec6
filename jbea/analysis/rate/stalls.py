"""Runs that stall for ever, as a population does once it has lost its diversity.

They are counted apart, and never averaged into a rate.
"""

from dataclasses import dataclass

import numpy as np

from jbea.analysis.checks.check import Check
from jbea.analysis.runtime.expected import wilson
from jbea.engine.window import Window
from jbea.es.rescaled_chain import PAUSE
from jbea.numerics.convergence import CALM
from jbea.results import Estimate, Fault, PyTree, Status, mean_of, score

RARE = 0.05  # the share of stalled runs up to which the others have a rate of the strategy
_ENOUGH = 16  # runs that go on, for their slope to be told


def stalled(window: Window) -> PyTree:
    """Returns which runs are stalled at the end of a window.

    If half as many have gone on after a pause in it, these are pauses too, and belong to the rate.
    """
    paused = window.moments["paused"].last > 0
    resumed = (window.health["resumed"] > 0) & ~paused
    return paused & (2 * resumed.sum() < paused.sum())


def of_the_others(samples: PyTree, left_out: PyTree) -> PyTree:
    """Returns a number for each run, with the mean and the error of those that are not left out.

    So the runs of two strategies or constants can still be taken in pairs.
    """
    xp, share = samples.__array_namespace__(), 1 - left_out.mean()
    share = xp.where(share > 0, share, 1)
    mean = xp.where(left_out, 0, samples).mean() / share
    return mean + xp.where(left_out, 0, samples - mean) / share


def share_of(flags: np.ndarray) -> Estimate:
    return wilson(int(flags.sum()), len(flags))


def told(flags: np.ndarray) -> str:
    share = share_of(flags)
    low, high = (f"{100 * end:.3g}%" for end in share.interval)
    return f"{100 * share.value:.3g}% of {len(flags):,} runs (95%: {low} to {high})"


@dataclass(frozen=True)
class FewStall(Check):
    """No more than the share `allowed` of the runs may have stalled."""

    allowed: float

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return stalled(window).mean() > self.allowed

    def fault(self, window: Window) -> Fault:
        flags = stalled(window)
        message = (
            f"{told(flags)} have stalled: they have kept their distance from the optimum "
            f"for at least {PAUSE} generations."
        )
        if np.sum(~flags) >= _ENOUGH:
            slope = mean_of(window.moments["fall"].mean[~flags])
            message += (
                f" The others fell by {slope.value:.3g} +- {slope.stderr:.1g} in each of the last "
                f"{window.steps:,} generations, but may stall in their turn."
            )
        advice = "Their steps have become too short in some direction. Try a larger population."
        return Fault(Status.UNSTABLE, f"{message} {advice}")

    def lasts(self, earlier: Window, later: Window) -> bool:
        """Unless their steps are still growing, as after a start with far too small a sigma."""
        flags = stalled(later)
        growth = later.moments["log_eta"].mean[flags]
        return later.steps >= 4 * PAUSE and not (
            len(growth) > 1 and score(growth) > CALM and growth.mean() * later.steps > 1
        )
