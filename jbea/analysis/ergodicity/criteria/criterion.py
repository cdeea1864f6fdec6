"""A criterion is one theorem. A verdict is what the criteria that apply prove together."""

import enum
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from jbea.results import Estimate, PyTree, Result

Case = TypeVar("Case")


@dataclass(frozen=True)
class Condition:
    """A line of the evidence. `held` is None for what is assumed, undecided or only measured."""

    name: str
    held: bool | None
    figure: Estimate | float | None = None
    note: str = ""


class Proves(enum.Flag):
    NOTHING = 0  # it only adds evidence
    NECESSARY = enum.auto()  # if it fails, the chain is not geometric
    SUFFICIENT = enum.auto()  # if it holds, the chain is
    PREMISE = enum.auto()  # the others need it: unless it holds, no more are tried
    CONFIRMS = enum.auto()  # a proof stands only if it holds too


class Finding(NamedTuple):
    """What a criterion has measured.

    Attributes:
        held: None if the measurement did not decide.
        reason: For the verdict's message, if this is what decides it.
        parts: The results behind the evidence.
    """

    held: bool | None
    reason: str = ""
    evidence: Sequence[Condition] = ()
    parts: Sequence[Result] = ()


@dataclass(frozen=True)
class Criterion:
    """`measure` returns None if it has nothing to say."""

    applies: Callable[[object], bool]
    measure: Callable[[PyTree], Finding | None]
    proves: Proves
    unless_refuted: bool


def criterion(
    kind: type[Case],
    proves: Proves,
    applies: Callable[[Case], object] = lambda case: True,
    *,
    unless_refuted: bool = False,
) -> Callable[[Callable[[Case], Finding | None]], Criterion]:
    """Makes a criterion of a measurement.

    Args:
        applies: The theorem's hypotheses.
        unless_refuted: Whether to spare the work once the chain is known not to be geometric.
    """
    return lambda measure: Criterion(
        lambda case: isinstance(case, kind) and bool(applies(case)), measure, proves, unless_refuted
    )


class Judgement(NamedTuple):
    verdict: str
    reason: str
    evidence: list[Condition]
    parts: dict[str, Result]


def judge(case: object, criteria: Iterable[Criterion]) -> Judgement:
    """Tries the criteria in turn. A refutation outweighs a proof, and the first reason counts."""
    reasons: dict[str, str] = {}
    evidence, parts = list[Condition](), dict[str, Result]()
    for each in criteria:
        spared = each.unless_refuted and "not_geometric" in reasons
        if spared or not (each.applies(case) and (found := each.measure(case))):
            continue
        evidence += found.evidence
        parts |= {part.question: part for part in found.parts}
        if found.held is False and Proves.NECESSARY in each.proves:
            reasons.setdefault("not_geometric", found.reason)
        elif Proves.SUFFICIENT in each.proves:
            reasons.setdefault("geometric" if found.held else "inconclusive", found.reason)
        withdraws = Proves.CONFIRMS in each.proves and "geometric" in reasons
        if not found.held and (withdraws or Proves.PREMISE in each.proves):
            reasons.pop("geometric", None)
            reasons["inconclusive"] = found.reason
            break
    verdict = next((v for v in ("not_geometric", "geometric") if v in reasons), "inconclusive")
    return Judgement(verdict, reasons.get(verdict, "No criterion applies."), evidence, parts)
