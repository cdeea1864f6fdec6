"""Whether the chains are seen to forget their start, which stands in for irreducibility."""

from jbea.analysis.ergodicity.case import KernelCase
from jbea.analysis.ergodicity.criterion import Outcome, Proves, criterion
from jbea.analysis.ergodicity.minorization import minorization_of
from jbea.analysis.mixing.diagnostics import diagnostics_of
from jbea.analysis.mixing.forgetting import extremes_come_together


@criterion(KernelCase, Proves.PREMISE, lambda case: not case.refuted)
def forgets_its_start(case: KernelCase) -> Outcome | None:
    if (pilot := case.pilot).escaped:
        case.add("chains stay finite", False)
        return Outcome(False, "Some chains from the start ran off until they overflowed.")
    forgets = extremes_come_together(pilot)
    case.add("chains from opposite extremes come together", forgets or None)
    checks = case.keep(diagnostics_of(pilot))
    case.add("nested R-hat", checks.holds, checks.rhat, f"threshold {checks.threshold:.4g}")
    case.add("effective sample size", None, checks.effective_size, f"{checks.frozen} chains frozen")
    small = case.keep(minorization_of(pilot, None, min(max(pilot.chains.steps // 32, 1), 64)))
    note = f"a heuristic; m = {small.steps}, within {small.radius:.3g} of the median"
    case.add("minorization", None, small.constant, note)
    if not case.proven or case.parts["irreducibility"].nature == "exact":
        return None
    reason = "The kernel has drift, but its chains were not seen to forget their start."
    return Outcome(checks.holds and forgets, reason)
