"""The conditions of Zhang, Paass and Muehlenbein for a sampler, and what any kernel can show."""

from jbea.analysis.ergodicity.case import KernelCase
from jbea.analysis.ergodicity.criterion import Outcome, Proves, criterion
from jbea.analysis.ergodicity.drift import sticking, transient
from jbea.analysis.ergodicity.independence import independence_rate_of
from jbea.analysis.ergodicity.irreducibility import irreducibility_of
from jbea.analysis.ergodicity.probes.steps import bounded_steps, heaviest
from jbea.analysis.ergodicity.spectrum import has_spectrum, spectrum_of
from jbea.analysis.estimation.pilot import COPIES
from jbea.core.proposal import FiniteMoves, IndependentDraws, SymmetricIncrements
from jbea.results import Status

_SEEN = 5e-4  # a share of moves at which the probes at each radius would have shown some


def local(case: KernelCase) -> bool:
    """Whether the chain moves in a continuous space, where no simpler theorem has settled it."""
    return not (case.pilot.discrete or case.proposes(FiniteMoves, IndependentDraws))


def _walks(case: KernelCase) -> bool:
    return local(case) and case.proposes(SymmetricIncrements)


@criterion(KernelCase, Proves.NECESSARY | Proves.PREMISE)
def irreducible_and_aperiodic(case: KernelCase) -> Outcome | None:
    graph = case.keep(irreducibility_of(case.pilot.kernel, case.proposing))
    held = graph.irreducible and graph.aperiodic
    case.add("irreducible and aperiodic", held, None, graph.message)
    reason = "The chain is reducible or periodic, so it is not ergodic."
    return None if held is None else Outcome(held, reason)


@criterion(KernelCase, Proves.SUFFICIENT, lambda case: case.pilot.discrete)
def finite_space(case: KernelCase) -> Outcome:
    if case.proposes(FiniteMoves):
        return Outcome(True, "An irreducible, aperiodic chain on a finite space always is.")
    return Outcome(None, "On integers, give jbea.drift a V of your own.")


@criterion(KernelCase, Proves.NECESSARY | Proves.SUFFICIENT, lambda c: c.proposes(IndependentDraws))
def bounded_likelihood(case: KernelCase) -> Outcome:
    exact = case.keep(independence_rate_of(case.pilot))
    note = exact.message or "the exact rate, 1 - evidence / maximum likelihood"
    case.add("bounded likelihood", exact.bounded, exact.rate, note)
    if not exact.bounded:
        return Outcome(False, exact.message)
    return Outcome(True, "The likelihood is bounded, so the chain is even uniformly ergodic.")


@criterion(KernelCase, Proves.NECESSARY, local)
def exponential_tails(case: KernelCase) -> Outcome | None:
    """They are necessary if the steps stay bounded far out (Jarner and Tweedie, 2003)."""
    if not (tails := case.tails):
        return None
    note = "the least slope far out" if tails.direction else "the support is bounded"
    case.add("tails fall exponentially", case.keep(tails).holds, tails.slopes[-1], note)
    if tails.holds or _walks(case):
        return Outcome(tails.holds, tails.message)
    if (reach := bounded_steps(case.pilot, heaviest(case.pilot, tails))) is None:
        return None
    case.add("steps stay bounded far out", True, reach, "the distance that 16 of them cover")
    return Outcome(False, f"{tails.message} The steps stay bounded there, so returns are too slow.")


@criterion(KernelCase, Proves.SUFFICIENT, local)
def geometric_drift(case: KernelCase) -> Outcome:
    drift, tails = case.add_drift(case.drift), case.tails
    if drift.holds and drift.overflow_radius and tails and not tails.holds:
        return Outcome(False, f"{tails.message} The kernel could not be probed that far.")
    if drift.holds:
        return Outcome(True, f"The chain has geometric drift with V = {drift.lyapunov}.")
    if not tails and _frozen(case) and case.pilot.moving:
        return Outcome(
            False,
            f"No step moved the chain at radius {drift.radii[0]:.3g} or beyond. If that is inside "
            "the support, it is not geometric: give the kernel its log_density to tell.",
        )
    return Outcome(False, "No V that was tried has drift. That is sufficient, but not necessary.")


def _frozen(case: KernelCase) -> bool:
    """Whether no step moved the chain from some probe, at every radius."""
    return {*case.drift.moving} - {None} == {0}


@criterion(KernelCase, Proves.NECESSARY, local)
def returns(case: KernelCase) -> Outcome | None:
    drift = case.drift
    if not transient(drift.escaping):
        return None
    radius = next(r for r, e in zip(drift.radii, drift.escaping, strict=True) if e and e > 1 / 2)
    case.add("chains come back from far out", False, radius, "the radius that most run off from")
    return Outcome(False, f"From radius {radius:.3g} on, chains run off: the chain is transient.")


@criterion(KernelCase, Proves.NECESSARY, lambda case: local(case) and not case.refuted)
def keeps_moving(case: KernelCase) -> Outcome | None:
    drift = case.drift
    sticky = sticking(drift.moving)
    if case.tails and _frozen(case):  # inside the support
        bulk = max(case.pilot.moving, _moving_at_the_mode(case))
        sticky = (bulk, 0.0) if bulk > _SEEN else None
    if not sticky:
        return None
    radius = drift.radii[drift.moving.index(sticky[1])]
    case.add("moves stay frequent far out", False, sticky[1], f"down from {sticky[0]:.2g}")
    where = "Far out" + " along a ridge" * (case.pilot.dim > 1)
    return Outcome(
        False,
        f"{where}, the chance of moving tends to 0: it falls from {sticky[0]:.2g} to "
        f"{sticky[1]:.2g} by radius {radius:.3g}.",
    )


def _moving_at_the_mode(case: KernelCase) -> float:
    """For a start that is already too far out."""
    assert case.tails
    x = case.tails.mode[None]
    return float(case.pilot.walked(x, COPIES, 1, 20).moves.mean()) if case.pilot.inside(x) else 0.0


@criterion(KernelCase, Proves.SUFFICIENT, lambda case: _walks(case) and case.pilot.dim == 1)
def tails_on_the_line(case: KernelCase) -> Outcome:
    reason = "The tails fall exponentially, which is enough in one dimension."
    return Outcome(case.tails is not None and case.tails.holds, reason)


@criterion(KernelCase, Proves.NOTHING, lambda case: has_spectrum(case.pilot, case.proposing))
def spectral_gap(case: KernelCase) -> None:
    exact = case.keep(spectrum_of(case.pilot))
    gap = {Status.OK: True, Status.NO_GAP: False}.get(exact.status)
    case.add("spectral gap", gap, exact.second_eigenvalue, exact.message or "the second eigenvalue")
