"""Is a chain geometrically ergodic? All the conditions, and a verdict."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jbea.analysis.evidence import Condition, Findings
from jbea.analysis.sampler_verdict import judge_sampler
from jbea.analysis.stationary import problem_of
from jbea.analysis.strategy_verdict import judge_strategy
from jbea.analysis.subject import Subject, as_homogeneous
from jbea.engine.draws import seed_of
from jbea.engine.kernel import Kernel
from jbea.engine.progress import showing
from jbea.engine.pytree import PyTree
from jbea.engine.resumable import resumable
from jbea.results.errors import InputError
from jbea.results.result import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Ergodicity(Result):
    """Evidence from simulation, which is never proof.

    Attributes:
        verdict: `"geometric"`, `"not_geometric"` or `"inconclusive"`; `message` says why.
        evidence: Each condition, with its `name`, whether it `held`, its `figure` and a `note`.
        parts: The results behind them, by the name of the function that gives each.
    """

    question = "ergodicity"

    verdict: str
    evidence: list[Condition]
    parts: dict[str, Result]


@resumable
def ergodicity(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Any,
    starts: Any = None,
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
    kernel, found = as_homogeneous(kernel), Findings()
    with showing(progress):
        if hasattr(kernel, "strategy"):
            if starts is not None:
                raise InputError("a strategy takes one start, not starts")
            problem = problem_of(kernel, start)
            settings = problem.settings() | {"seed": seed_of(key)}
            verdict, reason = judge_strategy(problem, key, found)
            if hasattr(kernel.strategy, "isotropic"):
                reason += (
                    " The criteria of growth and drift are proven only for isotropic strategies, "
                    "and V ignores the covariance."
                )
        else:
            subject = Subject(kernel, start, starts, key)
            settings = subject.settings()
            verdict, reason = judge_sampler(subject, found)
    return Ergodicity(
        verdict=verdict,
        evidence=found.evidence,
        parts=found.parts,
        message=f"{reason} This is evidence from simulation, not proof.",
        settings=settings,
    )
