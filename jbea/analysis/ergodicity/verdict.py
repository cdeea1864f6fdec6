"""Is a chain geometrically ergodic? All the conditions, and a verdict."""

from pathlib import Path

from jbea.analysis.density.bias import Bias
from jbea.analysis.density.check import DensityCheck
from jbea.analysis.ergodicity.criteria import CRITERIA
from jbea.analysis.ergodicity.criteria.cases import KernelCase, StrategyCase
from jbea.analysis.ergodicity.criteria.criterion import Condition, Judgement, judge
from jbea.analysis.ergodicity.drift_search import Drift
from jbea.analysis.ergodicity.geometric.rate import bracket_of
from jbea.analysis.rate.problem import Problem, problem_of
from jbea.analysis.target import Target
from jbea.core.adapters.adoption import as_homogeneous
from jbea.core.draws import Key, seed_of
from jbea.core.kernel import Kernel
from jbea.engine.questions import question
from jbea.results import InputError, PyTree, Result, Status, result


@result
class Ergodicity(Result):
    """Evidence from simulation, which is never proof.

    Attributes:
        verdict: `"geometric"`, `"not_geometric"` or `"inconclusive"`; `message` says why.
        evidence: Each condition, with its `name`, whether it `held`, its `figure` and a `note`.
        parts: The results behind them, by the name of the function that gives each. A sampler that
            is geometric has the bracket on its rate there, as `geometric_rate`.
        bias: Of a sampler that is biased by design. The verdict is about its own distribution.
    """

    question = "ergodicity"

    verdict: str
    evidence: list[Condition]
    parts: dict[str, Result]
    bias: Bias | None = None


@question("ergodicity")
def ergodicity(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    starts: PyTree = None,
    time_limit: float | None = None,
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
    if problem := problem_of(as_homogeneous(kernel), start):
        if starts is not None:
            raise InputError("a strategy takes one start, not starts")
        status, found, density = Status.OK, _of_strategy(problem, key), DensityCheck()
        settings = problem.settings() | {"seed": seed_of(key)}
    else:
        case = KernelCase(Target(kernel, start, starts, key))
        (status, found), density, settings = _of_kernel(case), case.density, case.target.settings()
    drift = found.parts.get("drift")
    limit = drift.message if isinstance(drift, Drift) and drift.steps else ""
    said = found.reason, limit, density.remark, "This is evidence from simulation, not proof."
    return Ergodicity(
        status=status,
        verdict=found.verdict,
        evidence=found.evidence,
        parts=found.parts,
        bias=density.bias,
        message=" ".join(filter(None, said)),
        settings=settings,
    )


def _of_strategy(problem: Problem, key: Key) -> Judgement:
    found = judge(StrategyCase(problem, key), CRITERIA)
    if not problem.kernel.rule.isotropic:  # which only a strategy that learns a shape has
        return found
    return found._replace(
        reason=f"{found.reason} The criteria of growth and drift are proven only for isotropic "
        "strategies, and V ignores the covariance."
    )


def _of_kernel(case: KernelCase) -> tuple[Status, Judgement]:
    """A chain that is frozen at its start is never called geometric."""
    if (fault := case.density.fault) and fault.status == Status.WRONG_TARGET:
        failed = Condition("the kernel keeps its density", False)
        return fault.status, Judgement("inconclusive", fault.message, [failed], {})
    found = judge(case, CRITERIA)
    if fault and found.verdict != "not_geometric":
        return fault.status, found._replace(verdict="inconclusive", reason=fault.message)
    if frozen := case.target.frozen():
        if found.verdict == "not_geometric":
            return frozen.status, found._replace(reason=f"{frozen.message} {found.reason}")
        return frozen.status, found._replace(verdict="inconclusive", reason=frozen.message)
    if found.verdict == "geometric":
        found = found._replace(parts=found.parts | {"geometric_rate": bracket_of(case, None)})
    if found.verdict != "not_geometric" and (remark := (modes := case.target.modes).remark):
        missed = Condition("the chains reach every mode", False, modes.lacks, "the mass they lack")
        found = found._replace(
            reason=f"{found.reason} {remark}", evidence=[*found.evidence, missed]
        )
    return Status.OK, found
