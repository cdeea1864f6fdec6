"""The conditions of Auger and Hansen, for the normalized chain of a strategy."""

from typing import Any

from jbea.analysis import growth
from jbea.analysis.decay import decay_of
from jbea.analysis.drift import strategy_drift
from jbea.analysis.evidence import Findings
from jbea.analysis.invariance import invariance
from jbea.analysis.problem import Problem
from jbea.analysis.rate import as_effort, measure_rate
from jbea.analysis.scaling import scaling_invariance
from jbea.analysis.stationary import stationary_of
from jbea.analysis.subject import Subject
from jbea.engine.draws import branch
from jbea.engine.journal import Interrupted
from jbea.engine.vectors import flat, shaped

_INVARIANCES = {
    "transform": "invariance to increasing transforms",
    "translation": "translation invariance",
    "scale": "scale-invariance",
    "normalization": "Z follows the raw chain",
}


def judge_strategy(problem: Problem, key: Any, found: Findings) -> tuple[str, str]:
    """The verdict and its reason. The evidence goes to `found`."""
    if reason := _premises(problem, found):
        return "inconclusive", f"{reason} So Z = X / sigma is no homogeneous Markov chain."
    found.add("irreducible and aperiodic", None, None, "assumed: true of normal offspring")

    if getattr(problem.kernel.strategy, "elitist", False) and growth.pinned(problem, key):
        return "inconclusive", "The strategy holds |Z| constant, so the criteria do not apply."

    slope = found.keep(
        growth.step_size_growth(problem.kernel.strategy, key=branch(key, 1), dim=problem.dim)
    )
    found.add("step size grows on a linear function", slope.holds, slope.log_eta, "E[ln eta]")
    if not slope.holds:
        shrinks = slope.value < -growth.THRESHOLD * slope.stderr
        return "not_geometric" if shrinks else "inconclusive", slope.message
    note = (
        "the largest a with E[eta^-a] < 1" if slope.largest_exponent else "passes; larger may too"
    )
    found.add("drift exponent", True, slope.largest_exponent or slope.passing_exponent, note)
    if remark := growth.noise_remark(problem, key):
        found.add("step size grows under pure noise", False)
        return "inconclusive", remark

    rate, descent = measure_rate(problem, as_effort(1024, 256), key, brief=True)
    if rate.status == "incomplete":
        raise Interrupted(rate.course["generation"][-1] if rate.course else 0, None)
    found.keep(rate)
    if rate.rate is None or descent is None:
        lost = rate.status == "unstable" and bool(
            rate.linear_growth and growth.passes(rate.linear_growth)
        )
        found.add("Z settles", False if lost else None, None, rate.status)
        return "not_geometric" if lost else "inconclusive", rate.message
    found.add("Z settles", True, rate.rate, f"the rate, after {rate.burn_in:,} generations")
    law = found.keep(stationary_of(rate, descent))
    levels = f"90% within {law.quantiles['0.05']:.3g} to {law.quantiles['0.95']:.3g}"
    found.add("stationary |Z|", None, law.mean_norm, f"the mean; {levels}")
    shape = f"the variance; skewness {law.skewness:.2f}, excess kurtosis {law.excess_kurtosis:.2f}"
    found.add("central limit theorem", law.normal or None, law.clt_variance, shape)

    subject = Subject(problem.kernel, problem.start, None, key)
    visited = flat(descent.ensemble.state.position, 1)
    drift = found.add_drift(strategy_drift(subject, visited))
    if getattr(problem.kernel.strategy, "elitist", False) and (near := drift.ratios[0]):
        found.add("drift near 0", near.interval[1] < 1, near, f"at radius {drift.radii[0]:.3g}")
    found.add_decay(decay_of(subject, cloud=visited))
    if not drift.holds:
        return "inconclusive", "Z settles, but no drift was seen far out in some direction."
    return "geometric", "The step size grows on a slope, Z settles, and it has geometric drift."


def _premises(problem: Problem, found: Findings) -> str:
    """Why the theory does not apply, if it does not."""
    own = found.keep(invariance(problem.kernel.strategy, key=0, dim=problem.dim))
    for name, label in _INVARIANCES.items():
        found.add(
            label, getattr(own, name), None, "" if getattr(own, name) else "see the counterexample"
        )
    optimum = shaped(problem.centre, problem.start)
    scaling = found.keep(scaling_invariance(problem.kernel.objective, key=0, optimum=optimum))
    note = "its degree" if scaling.degree else "" if scaling.holds else "see the counterexample"
    found.add("the function is scaling-invariant", scaling.holds, scaling.degree, note)
    failed = [name for name in own.counterexamples if name != "translation" or problem.centre.any()]
    return own.explain(failed[0]) if failed else scaling.message
