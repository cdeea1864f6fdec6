"""A criterion is one theorem. A verdict is what the criteria that apply prove together."""

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from jbea.analysis.ergodicity.case import Case

C = TypeVar("C", bound=Case)


class Proves(enum.Flag):
    NOTHING = 0  # it only adds evidence
    NECESSARY = enum.auto()  # if it fails, the chain is not geometric
    SUFFICIENT = enum.auto()  # if it holds, the chain is
    PREMISE = enum.auto()  # the others need it: unless it holds, the trial ends


class Outcome(NamedTuple):
    held: bool | None  # None if the measurement did not decide
    reason: str = ""


@dataclass(frozen=True)
class Criterion:
    """`measure` adds its evidence to the case, and returns None if it has nothing to say."""

    applies: Callable[[Case], bool]
    measure: Callable[..., Outcome | None]
    proves: Proves


def criterion(
    kind: type[C], proves: Proves, applies: Callable[[C], object] = lambda case: True
) -> Callable[[Callable[[C], Outcome | None]], Criterion]:
    """Makes a criterion of a measurement. `applies` states the theorem's hypotheses."""
    return lambda measure: Criterion(
        lambda c: isinstance(c, kind) and bool(applies(c)), measure, proves
    )


def judge(case: Case, criteria: Iterable[Criterion]) -> tuple[str, str]:
    """The verdict, and the first reason for it. A refutation outweighs a proof."""
    reasons: dict[str, str] = {}
    for each in criteria:
        if not (each.applies(case) and (outcome := each.measure(case))):
            continue
        if outcome.held is False and Proves.NECESSARY in each.proves:
            reasons.setdefault("not_geometric", outcome.reason)
        elif Proves.SUFFICIENT in each.proves:
            reasons.setdefault("geometric" if outcome.held else "inconclusive", outcome.reason)
        case.refuted, case.proven = "not_geometric" in reasons, "geometric" in reasons
        if not outcome.held and Proves.PREMISE in each.proves:
            reasons.pop("geometric", None)
            reasons["inconclusive"] = outcome.reason
            break
    verdict = next((v for v in ("not_geometric", "geometric") if v in reasons), "inconclusive")
    return verdict, reasons.get(verdict, "No criterion applies.")
