"""The two kinds of chain that criteria apply to, with the measurements that several of them share.

Each measurement is made when it is first asked for.
"""

from dataclasses import dataclass
from functools import cached_property

from jbea.analysis.density.check import DensityCheck, density_check
from jbea.analysis.driver.sample_size import as_sample_size
from jbea.analysis.ergodicity.criteria.criterion import Condition
from jbea.analysis.ergodicity.drift import sampler_drift
from jbea.analysis.ergodicity.drift_search import Drift
from jbea.analysis.ergodicity.hypotheses import established
from jbea.analysis.ergodicity.independence import IndependenceRate, independence_rate_of
from jbea.analysis.ergodicity.irreducibility import Irreducibility, irreducibility_of
from jbea.analysis.ergodicity.tails import Tails, tails_of
from jbea.analysis.rate.problem import Problem
from jbea.analysis.rate.rate import Rate, measure_rate
from jbea.analysis.rate.trajectory import TrajectoryDriver
from jbea.analysis.target import Target
from jbea.core.draws import Key
from jbea.core.proposal import FiniteMoves, IndependentDraws, Proposal, ProposalFacts, rests_on


@dataclass(frozen=True)
class StrategyCase:
    """The normalized chain of a strategy."""

    problem: Problem
    key: Key

    @property
    def elitist(self) -> bool:
        return self.problem.kernel.rule.elitist

    @cached_property
    def run(self) -> tuple[Rate, TrajectoryDriver | None]:
        """A rough rate, and the chains behind it if they have settled."""
        return measure_rate(self.problem, as_sample_size(1024, 256), self.key, brief=True)


@dataclass(frozen=True)
class KernelCase:
    """Any other kernel."""

    target: Target

    @cached_property
    def proposal_facts(self) -> ProposalFacts | None:
        """How it proposes, as far as a type carries that or its steps bear it out."""
        return established(self.target)

    def proposes(self, *hypotheses: type[Proposal]) -> bool:
        return rests_on(self.proposal_facts, *hypotheses)

    @property
    def local(self) -> bool:
        """Whether it moves in a continuous space, where no simpler theorem settles the matter."""
        return not (self.proposes(FiniteMoves, IndependentDraws) or self.on_a_lattice)

    @cached_property
    def on_a_lattice(self) -> bool:
        """Whether it is held in integers, or in floats that take only a few values."""
        if self.target.discrete or self.proposal_facts or self.target.kernel.exact:
            return self.target.discrete
        return self.target.on_a_lattice and self.finite

    @cached_property
    def finite(self) -> bool:
        """Whether its chains keep to a few values, whose extremes they reach often."""
        return self.target.pilot().settled and self.target.pilot().space.bounded

    @cached_property
    def density(self) -> DensityCheck:
        return density_check(self.target)

    @cached_property
    def irreducibility(self) -> Irreducibility:
        return irreducibility_of(self.target.kernel, self.proposal_facts)

    @cached_property
    def independence_rate(self) -> IndependenceRate:
        return independence_rate_of(self.target)

    @cached_property
    def tails(self) -> Tails | None:
        return tails_of(self.target) if self.target.density and not self.on_a_lattice else None

    @cached_property
    def drift(self) -> Drift:
        return sampler_drift(self.target, self.tails)


def drift_evidence(drift: Drift) -> list[Condition]:
    ratios = [(r, ratio) for r, ratio in zip(drift.radii, drift.ratios, strict=True) if ratio]
    evidence = [Condition("drift", True, None, drift.message)]
    if not ratios and drift.steps:
        evidence = [Condition("drift", False, None, "rare paths carry the mean of every V tried")]
    if ratios:
        radius, ratio = ratios[-1]
        note = f"at radius {radius:.3g}; V = {drift.lyapunov}, m = {drift.steps}"
        evidence = [Condition("drift: E V(X_m) / V(x)", drift.holds, ratio, note)]
    if drift.overflow_radius:
        evidence.append(
            Condition("floating point decides from radius", None, drift.overflow_radius)
        )
    return evidence
