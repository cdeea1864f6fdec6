"""`jbea.geometric_rate`."""

from pathlib import Path

from jbea.analysis.ergodicity.case import KernelCase
from jbea.analysis.ergodicity.criteria.forgetting import forgets_its_start
from jbea.analysis.ergodicity.criteria.order import CRITERIA
from jbea.analysis.ergodicity.criterion import Proves, judge
from jbea.analysis.ergodicity.geometric.bracket import GeometricRate, bracket_of
from jbea.analysis.estimation.mean import as_homogeneous
from jbea.analysis.estimation.pilot import Pilot
from jbea.analysis.rate.problem import problem_of
from jbea.core.draws import Key
from jbea.core.kernel import Kernel
from jbea.engine.checkpoint.resumable import resumable
from jbea.results import PyTree, Status

# Coupled pairs from far starts will show more than the check of forgetting does.
_DECISIVE = [c for c in CRITERIA if c.proves != Proves.NOTHING and c is not forgets_its_start]


@resumable("geometric_rate")
def geometric_rate(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    starts: PyTree = None,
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
        case = KernelCase(Pilot(problem.kernel, problem.start, None, key))
        return bracket_of(case, "Pairs of a strategy's chains are not coupled.")
    case = KernelCase(pilot := Pilot(kernel, start, starts, key))
    if frozen := pilot.frozen:
        return GeometricRate(**frozen._asdict(), settings=pilot.settings())
    verdict, reason = judge(case, _DECISIVE)
    if verdict == "not_geometric":
        return GeometricRate(status=Status.NOT_GEOMETRIC, message=reason, settings=pilot.settings())
    return bracket_of(case, None if verdict == "geometric" else reason)
