"""The status and the message of a minimization, from its reason for stopping."""

import math

from jbea.inference.minimizing.evaluation_log import SETTLED, EvaluationLog
from jbea.inference.minimizing.stages import Stages
from jbea.results import Status

_FAILURES = {
    "budget": (
        Status.UNCONVERGED,
        "The budget ran out before the best run had converged. Raise it.",
    ),
    "diverged": (Status.UNBOUNDED, "The value falls without end. Check the sign, or give bounds."),
    "breakdown": (Status.UNSTABLE, "The strategy's update gave NaN. Check its constants."),
    "flat": (
        Status.FLAT,
        "Every point tried has the same value. Start elsewhere, or change sigma.",
    ),
    "not_finite": (Status.NOT_FINITE, "No point tried has a finite value. Start elsewhere."),
    "stalled": (Status.STUCK, "The steps have collapsed on a slope. Try another strategy."),
    "ridge": (
        Status.STUCK,
        "The runs stall on a kink or a narrow ridge, and the best point is not shown to be a "
        "minimum: runs that began beside it ended lower, and did not come back to one point. "
        "If the ridge is a penalty, lower its weight, or remove the "
        "constraint by a change of variables.",
    ),
    "hidden": (
        Status.UNCONVERGED,
        "Noise hides any difference between the points tried. Raise the budget, or change sigma.",
    ),
    "heavy_tailed": (
        Status.HEAVY_TAILED,
        "A few evaluations carry the variance at the last point, so the mean has no standard error "
        "and may not exist. Bound the function, or average it yourself if they are rare events.",
    ),
    "sometimes_not_finite": (
        Status.NOT_FINITE,
        "Some evaluations at the last point are not finite, so it has no mean. Return a finite "
        "cost for a failure.",
    ),
    "drifting": (
        Status.UNCONVERGED,
        "The values at one point drift from call to call, so they have no one mean. Reset the "
        "function's state in each call.",
    ),
    "interrupted": (Status.INCOMPLETE, "Interrupted."),
}


def verdict(
    stop: str, error: str, log: EvaluationLog, stages: Stages | None, *, goal: float, replaced: bool
) -> tuple[Status, str]:
    """Returns the status and the message.

    Args:
        error: What the function raised, if anything.
        stages: The search that ran if the function is noisy.
        replaced: Whether that search uses another kind of strategy than was given.
    """
    status, message = (Status.FAILED, error) if error else _FAILURES.get(stop, (Status.OK, ""))
    if stages:
        message += " " + _about_noise(stages, stop, replaced=replaced)
    elif stop in SETTLED:
        message = _about_agreement(log)
    if status == Status.OK and log.value > goal > -math.inf:
        message += " It misses the goal."
    if log.nan:
        message += f" The objective was NaN {log.nan:,} times."
    return status, message.strip()


def _about_agreement(log: EvaluationLog) -> str:
    agreeing, runs = len(log.agreeing()), len(log.runs)
    message = f"{agreeing} of {runs} runs reached this value."
    if agreeing < 2:
        return f"{message} A lower one may exist."
    if agreeing < runs:
        return f"{message} That shows it is easy to find, not that none is lower."
    return message


def _about_noise(stages: Stages, stop: str, *, replaced: bool) -> str:
    message = "The function is noisy, so its mean was minimized"
    message += ", by CMA-ES in place of your strategy." if replaced else "."
    if stages.mean:
        message += " The value is the mean of fresh evaluations at the position."
    if stop == "noise_level":
        message += (
            f" The search told apart means that differ by about {stages.resolved:.2g}; a larger "
            "budget resolves finer differences. A lower minimum may lie elsewhere."
        )
    return message
