"""A chain on trial, and the evidence that has been gathered on it."""

import functools
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from jbea.analysis.ergodicity.drift import Drift, sampler_drift
from jbea.analysis.ergodicity.hypotheses import established
from jbea.analysis.ergodicity.tails import Tails, tails_of
from jbea.analysis.estimation.pilot import Pilot
from jbea.analysis.rate.problem import Problem
from jbea.core.draws import Key
from jbea.core.proposal import Proposal, rests_on
from jbea.results import Estimate, Result

P = TypeVar("P", bound=Result)


@dataclass(frozen=True)
class Condition:
    """`held` is None for what is assumed, was not decided, or is only a measurement."""

    name: str
    held: bool | None
    figure: Estimate | float | None = None
    note: str = ""


class Case:
    """Attributes:
    refuted: Whether a necessary condition has failed so far.
    proven: Whether a sufficient one has held.
    """

    def __init__(self) -> None:
        self.evidence: list[Condition] = []
        self.parts: dict[str, Result] = {}
        self.refuted = self.proven = False

    def add(
        self, name: str, held: object, figure: Estimate | float | None = None, note: str = ""
    ) -> None:
        self.evidence.append(Condition(name, None if held is None else bool(held), figure, note))

    def keep(self, part: P) -> P:
        self.parts[part.question] = part
        return part

    def add_drift(self, drift: Drift) -> Drift:
        ratios = [(r, ratio) for r, ratio in zip(drift.radii, drift.ratios, strict=True) if ratio]
        if not ratios:
            self.add("drift", True, None, drift.message)
        else:
            radius, ratio = ratios[-1]
            note = f"at radius {radius:.3g}; V = {drift.lyapunov}, m = {drift.steps}"
            self.add("drift: E V(X_m) / V(x)", drift.holds, ratio, note)
        if drift.overflow_radius:
            self.add("floating point decides from radius", None, drift.overflow_radius)
        return self.keep(drift)


class StrategyCase(Case):
    """The normalized chain of a strategy."""

    visited: np.ndarray  # where its chains are, once they have been seen to settle

    def __init__(self, problem: Problem, key: Key) -> None:
        super().__init__()
        self.problem, self.key, self.elitist = problem, key, problem.kernel.rule.elitist


class KernelCase(Case):
    """Any other kernel. `proposing` holds only what a type carries or what was measured."""

    def __init__(self, pilot: Pilot) -> None:
        super().__init__()
        self.pilot, self.proposing = pilot, established(pilot)
        if (claim := pilot.kernel.proposing()) and claim.claimed:
            note = "measured" if self.proposing else "not borne out, so no theorem uses it"
            held = self.proposing is not None if pilot.density else None
            self.add(f"the steps are those of the kind {claim.hypothesis.kind!r}", held, None, note)

    def proposes(self, *hypotheses: type[Proposal]) -> bool:
        return rests_on(self.proposing, *hypotheses)

    @functools.cached_property
    def tails(self) -> Tails | None:
        return tails_of(self.pilot) if self.pilot.density else None

    @functools.cached_property
    def drift(self) -> Drift:
        return sampler_drift(self.pilot, self.tails)
