"""What can go wrong with a normalized chain."""

import numpy as np

from jbea.analysis.estimation.settling import CALM, Columns
from jbea.analysis.rate.problem import Problem
from jbea.engine.window import Window
from jbea.results import Fault, PyTree, Status, score

FAR = 23  # ln|Z| at 1,000 times what float32 resolves
TIES = 5e-4  # the chance of a tie that biases a rate by about the same share
_GONE = 7  # ln 1,000
_SWINGS = 32  # median deviations, which an exponential tail passes once in 10 million
_SUMMING = 16  # roundings of one term: twice the bias in a chunk's mean of a two-valued ln eta
_GRAIN = 0.01  # rounding of the candidates, in steps, at which it begins to turn ranks


def gone(last: Columns, mean: Columns, far: float = FAR) -> PyTree:
    """Which chains have left for good, by the last and the mean ln|Z| of a stretch.

    Under a violent step-size rule all chains swing widely, and one that is far out soon returns.
    """
    middle = last.__array_namespace__().median
    swing = middle(abs(last - middle(last)))
    return (last > far) & ((mean > far) | (last > middle(last) + _SWINGS * swing))


def runaway(problem: Problem, window: Window) -> Fault | None:
    """Whether Z has left for good: 1,000 times past both its start and what float32 resolves."""
    norms = window.moments["log_norm"]
    if (far := gone(norms.last, norms.mean, max(problem.log_distance + _GONE, FAR))).any():
        fall = -window.moments["log_eta"].mean[far].mean()
        seen = f"Z = X / sigma runs away in {far.mean():.1%} of the chains: ln sigma "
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
    if window.health["undone"].any():
        return Fault(
            Status.UNSTABLE,
            "The strategy's update gave NaN or overflowed in "
            f"{(window.health['undone'] > 0).mean():.1%} of the chains. Check its constants.",
        )
    return None


def blurred(problem: Problem, window: Window, dtype: str) -> Fault | None:
    """Whether rounding, and not the objective, decides enough ranks to bias a rate."""
    moments = window.moments["log_norm"]
    ties = window.health["ties"].mean() / (moments.steps * max(problem.candidates - 1, 1))
    offset = np.abs(problem.centre).max() / problem.kernel.radius
    grain = np.finfo(dtype).eps * (1 + offset) * np.exp(np.median(moments.mean))
    if ties < TIES and grain < _GRAIN:
        return None
    seen = f"Candidates tie in {ties:.2%} of comparisons, at |Z| = "
    seen += f"{np.exp(np.median(moments.mean)):.3g}"
    if dtype == "float32":
        return Fault(
            Status.IMPRECISE, f"{seen}: float32 is too coarse to rank them. Use dtype float64."
        )
    return Fault(
        Status.STUCK,
        f"{seen}: the objective is flat there, or rounding hides its slope. Remove any large "
        "offset from it, and start with a sigma nearer to the distance from the optimum.",
    )


def swamped(window: Window, samples: np.ndarray) -> Fault | None:
    """Whether the rounding of sums, which all chains share, rivals the error of their mean."""
    bias = _SUMMING * np.finfo(window.dtype).eps * np.sqrt(window.moments["log_eta"].variance)
    if window.dtype == "float64" or not samples.std() / len(samples) ** 0.5 < bias:
        return None
    return Fault(
        Status.IMPRECISE,
        f"The standard error has fallen below {bias:.2g}, which sums of ln eta in float32 may be "
        "off by. Use dtype float64.",
    )


def unsettled(steps: int, earlier: Window, later: Window) -> Fault:
    before, after = (window.moments["log_norm"].mean for window in (earlier, later))
    if abs(score(after - before)) > CALM:
        seen = f"the mean of ln|Z| still moved from {before.mean():.3g} to {after.mean():.3g}"
    else:
        seen = "the chains had not forgotten where they had been"
    return Fault(
        Status.UNCONVERGED,
        f"After {steps:,} generations {seen}. The chain is slow or unstable, and this run cannot "
        "tell which. Raise max_burn_in.",
    )
