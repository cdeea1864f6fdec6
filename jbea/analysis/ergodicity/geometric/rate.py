"""The geometric rate, between a limit from below and one from above."""

from dataclasses import field, replace
from pathlib import Path

import numpy as np

from jbea.analysis.density.bias import Bias
from jbea.analysis.ergodicity.criteria import CRITERIA
from jbea.analysis.ergodicity.criteria.cases import KernelCase
from jbea.analysis.ergodicity.criteria.criterion import Proves, judge
from jbea.analysis.ergodicity.criteria.samplers import stays_finite
from jbea.analysis.ergodicity.geometric.lower_bound import lower_bound
from jbea.analysis.ergodicity.geometric.upper_bound import upper_bounds
from jbea.analysis.rate.problem import evolves, problem_of
from jbea.analysis.target import Target
from jbea.core.adapters.adoption import as_homogeneous
from jbea.core.draws import Key
from jbea.core.kernel import Kernel
from jbea.engine.questions import question
from jbea.results import Estimate, Fault, PyTree, Result, Status, result

_CONTRADICTION = 4  # standard errors by which the lower side may exceed the upper by chance

_ROUGH = (
    0.05  # of its distance from 1: the error that an estimate with no interval is taken to have
)
# Coupled pairs from far starts will show more than the check of forgetting does.
_DECISIVE = [
    each
    for each in CRITERIA
    if each.proves not in (Proves.NOTHING, Proves.CONFIRMS) and each is not stays_finite
]


@result
class GeometricRate(Result):
    """The factor r in R V(x) r^t, the bound on the distance from the target after t steps.

    The bracket runs from the low end of `at_least`'s interval to the high end of `at_most`'s.

    Attributes:
        at_least: The autocorrelation, for one step, of the slowest function that was found. If
            that is no bound, `nature` is `"estimate"`, its error is infinite and its interval runs
            from 0 to 1.
        at_most: The greatest of `limits`; None where that cannot be trusted: see `message`.
        reversible: Whether the chain was seen to be. If not, `at_least` is a bound only if its
            function is seen to be an eigenfunction.
        limits: What holds the rate from above, by name.
        bias: Of a sampler that is biased by design. The rate is that of its own distribution.
    """

    question = "geometric_rate"

    at_least: Estimate | None = None
    at_most: Estimate | None = None
    reversible: bool | None = None
    limits: dict[str, Estimate] = field(default_factory=dict)
    bias: Bias | None = None


def bracket_of(case: KernelCase, doubt: str | None) -> GeometricRate:
    """`doubt` is why the chain is not known to be geometric, if it is not."""
    target, settings = case.target, case.target.settings()
    if fault := target.pilot().fault or case.density.fault:
        return GeometricRate(**fault._asdict(), settings=settings)
    # Selection is not reversible, however little of that a test on a strategy's chain sees.
    floor = lower_bound(
        target, may_be_reversible=not evolves(target.kernel, target.starts(1).point)
    )
    limits = doubt or upper_bounds(case, floor.lag)
    low, high = floor.rate, None
    if isinstance(limits, dict):
        high = max(limits.values(), key=lambda limit: limit.value)
        error = low.stderr if floor.bound else _ROUGH * (1 - low.value)
        if low.value - high.value > _CONTRADICTION * (error + high.stderr):
            limits, high = "A function was found that is slower than coupled pairs had shown.", None
        elif not floor.bound:
            low = replace(low, value=min(low.value, high.value))
        elif low.value > high.value:  # by chance, so the noisier one gives way
            noisier = low.stderr > high.stderr
            low, high = (
                (_moved(low, high.value), high) if noisier else (low, _moved(high, low.value))
            )
    said = [f"There is no upper side. {limits}"] if isinstance(limits, str) else []
    if not floor.bound:
        said.append(
            "The chain is not reversible, so the lower side is a rough estimate. It is no bound, "
            "and has no interval."
        )
    said += filter(None, [case.density.remark])
    return GeometricRate(
        at_least=low,
        at_most=high,
        reversible=floor.reversible,
        limits=limits if isinstance(limits, dict) else {},
        bias=case.density.bias,
        nature="bound" if floor.bound else "estimate",
        message=" ".join([*said, target.unseen]),
        settings=settings | {"lag": floor.lag, "pairs": floor.pairs},
    )


def _deeper_fault(case: KernelCase) -> Fault | None:
    """What would make a verdict be about no distribution, or about another than is declared."""
    if case.target.pilot().collapsed:
        return case.target.pilot().fault
    fault = case.density.fault
    return fault if fault and fault.status == Status.WRONG_TARGET else None


def _moved(side: Estimate, value: float) -> Estimate:
    low, high = np.clip(np.add(side.interval, value - side.value), 0, 1).tolist()
    return Estimate(value, side.stderr, (low, high))


@question("geometric_rate")
def geometric_rate(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    starts: PyTree = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> GeometricRate:
    """Brackets the factor by which each step shrinks the distance from the target, in the limit.

    A chain that is found not to be geometric has the status `not_geometric`, and no number.

    Args:
        kernel: Any time-homogeneous kernel. For a strategy give `es.normalized(strategy, f)`,
            which has only the lower side.
        start, starts: As in `jbea.run`.

    >>> import jax, jbea
    >>> ar1 = jbea.kernel(lambda x, key: -0.8 * x + jax.random.normal(key))
    >>> found = geometric_rate(ar1, 0.0, key=0)
    >>> round(found.at_least.value, 2), round(found.at_most.value, 2)
    (0.8, 0.8)
    """
    if starts is None and (problem := problem_of(as_homogeneous(kernel), start)):
        case = KernelCase(Target(problem.kernel, problem.start, None, key))
        return bracket_of(case, "Pairs of a strategy's chains are not coupled.")
    case = KernelCase(target := Target(kernel, start, starts, key))
    if frozen := target.frozen():
        return GeometricRate(**frozen._asdict(), settings=target.settings())
    if fault := _deeper_fault(case):
        return GeometricRate(**fault._asdict(), settings=target.settings())
    verdict, reason, _, _ = judge(case, _DECISIVE)
    if verdict == "not_geometric":
        return GeometricRate(
            status=Status.NOT_GEOMETRIC, message=reason, settings=target.settings()
        )
    return bracket_of(case, None if verdict == "geometric" else reason)
