"""The conditions of Zhang, Paass and Muehlenbein for a sampler, and what any kernel can show."""

import numpy as np

from jbea.analysis.ergodicity.criteria.cases import KernelCase, drift_evidence
from jbea.analysis.ergodicity.criteria.criterion import Condition, Finding, Proves, criterion
from jbea.analysis.ergodicity.minorization import minorization_of
from jbea.analysis.ergodicity.probes.steps import bounded_steps, heaviest, sticking, transient
from jbea.analysis.ergodicity.spectrum import has_spectrum, spectrum_of
from jbea.analysis.mixing.diagnostics import diagnostics_of
from jbea.analysis.mixing.forgetting import extremes_come_together
from jbea.analysis.periodicity import period_of
from jbea.analysis.target import COPIES, Target
from jbea.core.proposal import FiniteMoves, IndependentDraws, SymmetricIncrements
from jbea.core.streams import Stream
from jbea.results import Status

_SEEN = 5e-4  # a share of moves at which the probes at each radius would have shown some


def _walks(case: KernelCase) -> bool:
    return case.local and case.proposes(SymmetricIncrements)


@criterion(KernelCase, Proves.NOTHING)
def claimed_proposal(case: KernelCase) -> Finding | None:
    """The other criteria use a user's claim only if this finds it true."""
    if not ((claim := case.target.kernel.proposal_facts()) and claim.claimed):
        return None
    note = "measured" if case.proposal_facts else "not borne out, so no theorem uses it"
    held = case.proposal_facts is not None if case.target.density else None
    name = f"the steps are those of the kind {claim.hypothesis.kind!r}"
    return Finding(held, evidence=[Condition(name, held, None, note)])


@criterion(KernelCase, Proves.NECESSARY)
def irreducible_and_aperiodic(case: KernelCase) -> Finding:
    graph = case.irreducibility
    held = graph.irreducible and graph.aperiodic
    evidence = Condition("irreducible and aperiodic", held, None, graph.message)
    reason = "The chain is reducible or periodic, so it is not ergodic."
    return Finding(held, reason, [evidence], [graph])


@criterion(KernelCase, Proves.NECESSARY | Proves.PREMISE, lambda case: not case.target.kernel.exact)
def aperiodic(case: KernelCase) -> Finding | None:
    if (period := period_of(case.target)).length == 1:
        return None
    held = False if period.sure else None
    return Finding(held, period.message, [Condition("no period is seen", held)])


@criterion(KernelCase, Proves.SUFFICIENT, lambda case: case.on_a_lattice, unless_refuted=True)
def on_a_lattice(case: KernelCase) -> Finding:
    """Its probes may be no states of the chain, so they can show drift but can refute nothing."""
    always = "An irreducible, aperiodic chain on a finite space always is."
    if case.proposes(FiniteMoves):
        return Finding(True, always)
    if case.finite:
        note = "each coordinate often reaches both ends of its range, and never passes them"
        return Finding(True, always, [Condition("the space is finite", True, None, note)])
    reason = "No V that was tried has drift. Give jbea.drift a V of your own."
    if case.drift.holds:
        reason = f"The chain has geometric drift with V = {case.drift.lyapunov}."
    return Finding(case.drift.holds or None, reason, drift_evidence(case.drift), [case.drift])


@criterion(KernelCase, Proves.NECESSARY | Proves.SUFFICIENT, lambda c: c.proposes(IndependentDraws))
def bounded_likelihood(case: KernelCase) -> Finding:
    exact = case.independence_rate
    note = exact.message or "the exact rate, 1 - evidence / maximum likelihood"
    uniformly = "The likelihood is bounded, so the chain is even uniformly ergodic."
    evidence = Condition("bounded likelihood", exact.bounded, exact.rate, note)
    return Finding(
        exact.bounded, uniformly if exact.bounded else exact.message, [evidence], [exact]
    )


@criterion(KernelCase, Proves.NECESSARY, lambda case: case.local)
def exponential_tails(case: KernelCase) -> Finding | None:
    """They are necessary if the steps stay bounded far out (Jarner and Tweedie, 2003)."""
    if not (tails := case.tails):
        return None
    note = "the least slope far out" if tails.direction else "the support is bounded"
    evidence = [Condition("tails fall exponentially", tails.holds, tails.slopes[-1], note)]
    if tails.holds or _walks(case):
        return Finding(tails.holds, tails.message, evidence, [tails])
    if (reach := bounded_steps(case.target, heaviest(case.target, tails))) is None:
        return Finding(None, "", evidence, [tails])
    note = "the distance that 16 of them cover"
    evidence.append(Condition("steps stay bounded far out", True, reach, note))
    reason = f"{tails.message} The steps stay bounded there, so returns are too slow."
    return Finding(False, reason, evidence, [tails])


@criterion(KernelCase, Proves.SUFFICIENT, lambda case: case.local)
def geometric_drift(case: KernelCase) -> Finding:
    drift, tails, held = case.drift, case.tails, False
    if drift.holds and drift.overflow_radius and tails and not tails.holds:
        reason = f"{tails.message} The kernel could not be probed that far."
    elif drift.holds:
        held, reason = True, f"The chain has geometric drift with V = {drift.lyapunov}."
    elif not tails and _frozen(case) and case.target.pilot().moving:
        reason = (
            f"No step moved the chain at radius {drift.radii[0]:.3g} or beyond. If that is inside "
            "the support, it is not geometric: give the kernel its log_density to tell."
        )
    else:
        reason = "No V that was tried has drift. That is sufficient, but not necessary."
    return Finding(held, reason, drift_evidence(drift), [drift])


def _frozen(case: KernelCase) -> bool:
    """Whether no step moved the chain from some probe, at every radius."""
    return {*case.drift.moving} - {None} == {0}


@criterion(KernelCase, Proves.NECESSARY, lambda case: case.local)
def returns(case: KernelCase) -> Finding | None:
    drift = case.drift
    if not transient(drift.escaping):
        return None
    radius = next(r for r, e in zip(drift.radii, drift.escaping, strict=True) if e and e > 1 / 2)
    note = "the radius that most run off from"
    return Finding(
        False,
        f"From radius {radius:.3g} on, chains run off: the chain is transient.",
        [Condition("chains come back from far out", False, radius, note)],
    )


@criterion(KernelCase, Proves.NECESSARY, lambda case: case.local, unless_refuted=True)
def keeps_moving(case: KernelCase) -> Finding | None:
    drift = case.drift
    sticky = sticking(drift.moving)
    if case.tails and _frozen(case):  # inside the support
        bulk = max(case.target.pilot().moving, _moving_at(case.target, case.tails.mode))
        sticky = (bulk, 0.0) if bulk > _SEEN else None
    if not sticky:
        return None
    (best, last), where = sticky, "Far out along a ridge" if case.target.dim > 1 else "Far out"
    return Finding(
        False,
        f"{where}, the chance of moving tends to 0: it falls from {best:.2g} to {last:.2g} by "
        f"radius {drift.radii[drift.moving.index(last)]:.3g}.",
        [Condition("moves stay frequent far out", False, last, f"down from {best:.2g}")],
    )


def _moving_at(target: Target, mode: np.ndarray) -> float:
    """The chance of moving at the mode, since the start may already be too far out."""
    if not target.inside(mode):
        return 0.0
    return float(target.walked(mode[None], COPIES, 1, Stream.AT_THE_MODE).moves.mean())


@criterion(KernelCase, Proves.SUFFICIENT, lambda case: _walks(case) and case.target.dim == 1)
def tails_on_the_line(case: KernelCase) -> Finding:
    reason = "The tails fall exponentially, which is enough in one dimension."
    return Finding(case.tails is not None and case.tails.holds, reason)


def _may_have_a_gap(case: KernelCase) -> bool:
    graph = case.irreducibility
    reducible_or_periodic = False in (graph.irreducible, graph.aperiodic)
    return has_spectrum(case.target, case.proposal_facts) and not reducible_or_periodic


@criterion(KernelCase, Proves.NOTHING, _may_have_a_gap)
def spectral_gap(case: KernelCase) -> Finding:
    exact = spectrum_of(case.target)
    gap = {Status.OK: True, Status.NO_GAP: False}.get(exact.status)
    note = exact.message or "the second eigenvalue"
    return Finding(
        gap, "", [Condition("spectral gap", gap, exact.second_eigenvalue, note)], [exact]
    )


@criterion(KernelCase, Proves.PREMISE, unless_refuted=True)
def stays_finite(case: KernelCase) -> Finding | None:
    if not case.target.pilot().escaped:
        return None
    reason = "Some chains from the start ran off until they overflowed."
    return Finding(False, reason, [Condition("chains stay finite", False)])


@criterion(KernelCase, Proves.CONFIRMS, unless_refuted=True)
def forgets_its_start(case: KernelCase) -> Finding:
    """That stands in for irreducibility, where the proposal does not show it."""
    target = case.target
    forgets, checks = extremes_come_together(target), diagnostics_of(target)
    small = minorization_of(target, None, min(max(target.chains.steps // 32, 1), 64))
    heuristic = f"a heuristic; m = {small.steps}, within {small.radius:.3g} of the median"
    evidence = [
        Condition("chains from opposite extremes come together", forgets or None),
        Condition("nested R-hat", checks.holds, checks.rhat, f"threshold {checks.threshold:.4g}"),
        Condition(
            "effective sample size", None, checks.effective_size, f"{checks.frozen} chains frozen"
        ),
        Condition("minorization", None, small.constant, heuristic),
    ]
    held = case.irreducibility.nature == "exact" or (checks.holds and forgets)
    reason = "The kernel has drift, but its chains were not seen to forget their start."
    return Finding(held, reason, evidence, [checks, small])
