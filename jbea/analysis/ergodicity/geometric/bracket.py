"""The geometric rate, between a limit from below and one from above."""

from dataclasses import field

import numpy as np

from jbea.analysis.ergodicity.case import KernelCase
from jbea.analysis.ergodicity.geometric.lower_bound import lower_bound
from jbea.analysis.ergodicity.geometric.upper_bound import upper_bounds
from jbea.results import Estimate, Result, result

_CONTRADICTION = 4  # standard errors by which the lower side may exceed the upper by chance


@result
class GeometricRate(Result):
    """The factor r in R V(x) r^t, the bound on the distance from the target after t steps.

    The bracket runs from the low end of `at_least`'s interval to the high end of `at_most`'s.

    Attributes:
        at_least: The autocorrelation, for one step, of the slowest function that was found.
        at_most: The greatest of `limits`; None where that cannot be trusted: see `message`.
        reversible: Whether the chain was seen to be. If not, `at_least` is an estimate of the rate
            and no bound, which `nature` says too.
        limits: What holds the rate from above, by name.
    """

    question = "geometric_rate"

    at_least: Estimate | None = None
    at_most: Estimate | None = None
    reversible: bool | None = None
    limits: dict[str, Estimate] = field(default_factory=dict)


def bracket_of(case: KernelCase, doubt: str | None) -> GeometricRate:
    """`doubt` is why the chain is not known to be geometric, if it is not."""
    pilot, settings = case.pilot, case.pilot.settings()
    if pilot.fault:
        return GeometricRate(**pilot.fault._asdict(), settings=settings)
    floor = lower_bound(pilot)
    limits = doubt or upper_bounds(case, floor.lag)
    low, high = floor.rate, None
    if isinstance(limits, dict):
        high = max(limits.values(), key=lambda limit: limit.value)
        if low.value - high.value > _CONTRADICTION * (low.stderr + high.stderr):
            limits, high = "A function was found that is slower than coupled pairs had shown.", None
        elif low.value > high.value:  # by chance, so the noisier one gives way
            noisier = low.stderr > high.stderr
            low, high = (
                (_moved(low, high.value), high) if noisier else (low, _moved(high, low.value))
            )
    said = [f"There is no upper side. {limits}"] if isinstance(limits, str) else []
    if not floor.reversible:
        said.append("The chain is not reversible, so the lower side is an estimate, and no bound.")
    return GeometricRate(
        at_least=low,
        at_most=high,
        reversible=floor.reversible,
        limits=limits if isinstance(limits, dict) else {},
        nature="bound" if floor.reversible else "estimate",
        message=" ".join([*said, "A mode that no start reaches cannot be seen."]),
        settings=settings | {"lag": floor.lag, "pairs": floor.pairs},
    )


def _moved(side: Estimate, value: float) -> Estimate:
    low, high = np.clip(np.add(side.interval, value - side.value), 0, 1).tolist()
    return Estimate(value, side.stderr, (low, high))
