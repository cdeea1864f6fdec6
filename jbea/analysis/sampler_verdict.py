"""The conditions of Zhang, Paass and Muehlenbein for a sampler, and what any kernel can show."""

from jbea.analysis.decay import decay_of
from jbea.analysis.diagnostics import diagnostics_of
from jbea.analysis.drift import sampler_drift, sticking
from jbea.analysis.evidence import Findings
from jbea.analysis.independence import independence_rate_of
from jbea.analysis.irreducibility import irreducibility
from jbea.analysis.minorization import minorization_of
from jbea.analysis.spectrum import has_spectrum, spectrum_of
from jbea.analysis.subject import Subject
from jbea.analysis.tails import tails_of


def judge_sampler(subject: Subject, found: Findings) -> tuple[str, str]:
    """The verdict and its reason. The evidence goes to `found`."""
    graph = found.keep(irreducibility(subject.kernel))
    held = graph.irreducible and graph.aperiodic
    found.add("irreducible and aperiodic", held, None, graph.message)
    if held is False:
        return "not_geometric", "The chain is reducible or periodic, so it is not ergodic."
    if subject.kind == "finite":
        verdict = "geometric", "An irreducible, aperiodic chain on a finite space always is."
    elif subject.kind == "independent":
        verdict = _independent(subject, found)
    elif subject.discrete:
        verdict = "inconclusive", "On integers, give jbea.drift a V of your own."
    else:
        verdict = _by_drift(subject, found)

    if has_spectrum(subject):
        exact = found.keep(spectrum_of(subject))
        gap = {"ok": True, "no_gap": False}.get(exact.status)
        found.add(
            "spectral gap", gap, exact.second_eigenvalue, exact.message or "the second eigenvalue"
        )
    if verdict[0] == "not_geometric":
        return verdict
    decay = found.add_decay(decay_of(subject))
    checks = found.keep(diagnostics_of(subject))
    found.add("nested R-hat", checks.holds, checks.rhat, f"threshold {checks.threshold:.4g}")
    found.add(
        "effective sample size", None, checks.effective_size, f"{checks.frozen} chains frozen"
    )
    small = found.keep(minorization_of(subject, None, min(max(subject.pilot.steps // 32, 1), 64)))
    note = f"a heuristic; m = {small.steps}, within {small.radius:.3g} of the median"
    found.add("minorization", None, small.constant, note)
    if verdict[0] == "geometric" and held is None and not (checks.holds and decay.rate):
        return (
            "inconclusive",
            "The kernel has drift, but its chains were not seen to forget their start.",
        )
    return verdict


def _independent(subject: Subject, found: Findings) -> tuple[str, str]:
    exact = found.keep(independence_rate_of(subject))
    note = exact.message or "the exact rate, 1 - evidence / maximum likelihood"
    found.add("bounded likelihood", exact.bounded, exact.rate, note)
    if not exact.bounded:
        return "not_geometric", exact.message
    return "geometric", "The likelihood is bounded, so the chain is even uniformly ergodic."


def _by_drift(subject: Subject, found: Findings) -> tuple[str, str]:
    tails, walks = None, subject.kind == "local"
    if subject.density:
        tails = found.keep(tails_of(subject))
        note = "the least slope far out" if tails.direction else "the support is bounded"
        found.add("tails fall exponentially", tails.holds, tails.slopes[-1], note)
    drift = found.add_drift(sampler_drift(subject, tails))
    if walks and tails and not tails.holds:
        return "not_geometric", tails.message
    if sticky := sticking(drift.moving):
        found.add("moves stay frequent far out", False, sticky[1], f"down from {sticky[0]:.2g}")
        return "not_geometric", "Far out along a ridge, the chance of moving tends to 0."
    if drift.holds:
        return "geometric", f"The chain has geometric drift with V = {drift.lyapunov}."
    if walks and subject.dim == 1:
        return "geometric", "The tails fall exponentially, which is enough in one dimension."
    return "inconclusive", "No V that was tried has drift. That is sufficient, but not necessary."
