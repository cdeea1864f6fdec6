"""The conditions of Auger and Hansen, for the normalized chain of a strategy."""

from jbea.analysis.ergodicity.case import StrategyCase
from jbea.analysis.ergodicity.criterion import Outcome, Proves, criterion
from jbea.analysis.ergodicity.drift import strategy_drift
from jbea.analysis.estimation.pilot import Pilot
from jbea.analysis.estimation.sample_size import as_sample_size
from jbea.analysis.rate import growth
from jbea.analysis.rate.invariance import invariance
from jbea.analysis.rate.rate import measure_rate
from jbea.analysis.rate.scaling import scaling_invariance
from jbea.analysis.rate.stationary import stationary_of
from jbea.core.draws import branch
from jbea.core.vectors import flat, shaped
from jbea.engine.checkpoint.journal import Interrupted
from jbea.results import Status

_INVARIANCES = {
    "transform": "invariance to increasing transforms",
    "translation": "translation invariance",
    "scale": "scale-invariance",
    "normalization": "Z follows the raw chain",
}


@criterion(StrategyCase, Proves.PREMISE)
def markov_chain(case: StrategyCase) -> Outcome:
    problem = case.problem
    own = case.keep(invariance(problem.kernel.strategy, key=0, dim=problem.dim))
    for name, label in _INVARIANCES.items():
        broken = name in own.counterexamples
        case.add(label, not broken, None, "see the counterexample" * broken)
    optimum = shaped(problem.centre, problem.start)
    scaling = case.keep(scaling_invariance(problem.kernel.objective, key=0, optimum=optimum))
    note = "its degree" if scaling.degree else "" if scaling.holds else "see the counterexample"
    case.add("the function is scaling-invariant", scaling.holds, scaling.degree, note)
    failed = [name for name in own.counterexamples if name != "translation" or problem.shifted]
    if reason := own.explain(failed[0]) if failed else scaling.message:
        return Outcome(False, f"{reason} So Z = X / sigma is no homogeneous Markov chain.")
    case.add("irreducible and aperiodic", None, None, "assumed: true of normal offspring")
    pinned = case.elitist and growth.pinned(problem, case.key)
    return Outcome(not pinned, "The strategy holds |Z| constant, so the criteria do not apply.")


@criterion(StrategyCase, Proves.NECESSARY | Proves.PREMISE)
def grows_on_a_slope(case: StrategyCase) -> Outcome:
    strategy, dim = case.problem.kernel.strategy, case.problem.dim
    slope = case.keep(growth.step_size_growth(strategy, key=branch(case.key, 1), dim=dim))
    case.add("step size grows on a linear function", slope.holds, slope.log_eta, "E[ln eta]")
    if not slope.holds:
        return Outcome(
            False if slope.value < -growth.THRESHOLD * slope.stderr else None, slope.message
        )
    note = (
        "the largest a with E[eta^-a] < 1" if slope.largest_exponent else "passes; larger may too"
    )
    case.add("drift exponent", True, slope.largest_exponent or slope.passing_exponent, note)
    if remark := growth.noise_remark(case.problem, case.key):
        case.add("step size grows under pure noise", False)
    return Outcome(None if remark else True, remark)


@criterion(StrategyCase, Proves.NECESSARY | Proves.PREMISE)
def settles(case: StrategyCase) -> Outcome:
    rate, descent = measure_rate(case.problem, as_sample_size(1024, 256), case.key, brief=True)
    if case.keep(rate).status == Status.INCOMPLETE:
        raise Interrupted(rate.course["generation"][-1] if rate.course else 0, None)
    if descent is None:
        grows = rate.linear_growth and growth.passes(rate.linear_growth)
        held = False if rate.status == Status.UNSTABLE and grows else None
        case.add("Z settles", held, None, rate.status)
        return Outcome(held, rate.message)
    case.add("Z settles", True, rate.rate, f"the rate, after {rate.burn_in:,} generations")
    law = case.keep(stationary_of(rate, descent))
    levels = "90% within {:.3g} to {:.3g}".format(*map((law.quantiles or {}).get, ("0.05", "0.95")))
    case.add("stationary |Z|", None, law.mean_norm, f"the mean; {levels}")
    shape = f"the variance; skewness {law.skewness:.2f}, excess kurtosis {law.excess_kurtosis:.2f}"
    case.add("central limit theorem", law.normal or None, law.clt_variance, shape)
    case.visited = flat(descent.ensemble.state.position, 1)
    return Outcome(True)


@criterion(StrategyCase, Proves.SUFFICIENT)
def geometric_drift(case: StrategyCase) -> Outcome:
    pilot = Pilot(case.problem.kernel, case.problem.start, None, case.key)
    drift = case.add_drift(strategy_drift(pilot, case.visited))
    if case.elitist and (near := drift.ratios[0]):
        case.add("drift near 0", near.interval[1] < 1, near, f"at radius {drift.radii[0]:.3g}")
    if not drift.holds:
        return Outcome(False, "Z settles, but no drift was seen far out in some direction.")
    return Outcome(True, "The step size grows on a slope, Z settles, and it has geometric drift.")
