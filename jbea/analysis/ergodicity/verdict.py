"""Is a chain geometrically ergodic? All the conditions, and a verdict."""

from pathlib import Path

from jbea.analysis.ergodicity.case import Case, Condition, KernelCase, StrategyCase
from jbea.analysis.ergodicity.criteria.order import CRITERIA
from jbea.analysis.ergodicity.criterion import judge
from jbea.analysis.ergodicity.drift import Drift
from jbea.analysis.ergodicity.geometric.rate import bracket_of
from jbea.analysis.estimation.mean import as_homogeneous
from jbea.analysis.estimation.pilot import Pilot
from jbea.analysis.rate.problem import problem_of
from jbea.core.draws import Key, seed_of
from jbea.core.kernel import Kernel
from jbea.engine.checkpoint.resumable import resumable
from jbea.results import InputError, PyTree, Result, Status, result


@result
class Ergodicity(Result):
    """Evidence from simulation, which is never proof.

    Attributes:
        verdict: `"geometric"`, `"not_geometric"` or `"inconclusive"`; `message` says why.
        evidence: Each condition, with its `name`, whether it `held`, its `figure` and a `note`.
        parts: The results behind them, by the name of the function that gives each. A sampler that
            is geometric has the bracket on its rate there, as `geometric_rate`.
    """

    question = "ergodicity"

    verdict: str
    evidence: list[Condition]
    parts: dict[str, Result]


@resumable("ergodicity")
def ergodicity(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    starts: PyTree = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Ergodicity:
    """Checks the conditions under which the theory proves geometric ergodicity.

    Args:
        kernel: `es.normalized(strategy, f)`, a sampler, or any time-homogeneous kernel.
        start, starts: As in `jbea.run`. A strategy and a model with a prior need neither.

    >>> from jbea import es
    >>> ergodicity(es.normalized(es.emna(10), es.sphere), key=0).verdict
    'not_geometric'
    """
    case: Case
    if problem := problem_of(as_homogeneous(kernel), start):
        if starts is not None:
            raise InputError("a strategy takes one start, not starts")
        case, settings = StrategyCase(problem, key), problem.settings() | {"seed": seed_of(key)}
    else:
        case = KernelCase(pilot := Pilot(kernel, start, starts, key))
        settings = pilot.settings()
    (verdict, reason), status = judge(case, CRITERIA), Status.OK
    if isinstance(case, KernelCase) and (frozen := case.pilot.frozen):
        status, refuted = frozen.status, verdict == "not_geometric"
        verdict = verdict if refuted else "inconclusive"
        reason = f"{frozen.message} {reason * refuted}".strip()
    elif isinstance(case, KernelCase) and verdict == "geometric":
        case.keep(bracket_of(case, None))
    if problem and problem.kernel.rule.isotropic:
        reason += (
            " The criteria of growth and drift are proven only for isotropic strategies, and V "
            "ignores the covariance."
        )
    if isinstance(drift := case.parts.get("drift"), Drift) and drift.steps and drift.message:
        reason += f" {drift.message}"
    return Ergodicity(
        status=status,
        verdict=verdict,
        evidence=case.evidence,
        parts=case.parts,
        message=f"{reason} This is evidence from simulation, not proof.",
        settings=settings,
    )
