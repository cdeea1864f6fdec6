"""The conditions of Auger and Hansen, for the normalized chain of a strategy."""

from jbea.analysis.ergodicity.criteria.cases import StrategyCase, drift_evidence
from jbea.analysis.ergodicity.criteria.criterion import Condition, Finding, Proves, criterion
from jbea.analysis.ergodicity.drift import strategy_drift
from jbea.analysis.rate import growth
from jbea.analysis.rate.invariance import counterexamples_of, explain, invariance
from jbea.analysis.rate.rate import prepare_rate
from jbea.analysis.rate.scaling import scaling_invariance
from jbea.analysis.rate.stationary import stationary_of
from jbea.analysis.target import Target
from jbea.core.adapters.naming import name_of
from jbea.core.streams import Stream, stream
from jbea.core.vectors import flat, shaped
from jbea.engine.deadline import Interrupted
from jbea.es.rescaled_chain import Rescaled
from jbea.results import Status

_INVARIANCES = {
    "transform": "invariance to increasing transforms",
    "translation": "translation invariance",
    "scale": "scale-invariance",
    "normalization": "Z follows the raw chain",
}


@criterion(StrategyCase, Proves.PREMISE)
def markov_chain(case: StrategyCase) -> Finding:
    problem = case.problem
    prepare_rate(problem, problem.dtype)
    own = invariance(problem.kernel.strategy, key=0, dim=problem.dim)
    rescaled = isinstance(problem.kernel, Rescaled)
    examples = counterexamples_of(problem.kernel, problem.dim) if rescaled else own.counterexamples
    optimum = shaped(problem.centre, problem.start)
    scaling = scaling_invariance(problem.kernel.objective, key=0, optimum=optimum)
    evidence = [
        Condition(label, False, None, "see the counterexample")
        if name in own.counterexamples
        else Condition(label, True)
        for name, label in _INVARIANCES.items()
    ]
    note = "its degree" if scaling.degree else "" if scaling.holds else "see the counterexample"
    evidence += [
        Condition("the function is scaling-invariant", scaling.holds, scaling.degree, note)
    ]
    failed = [pair for pair in examples.items() if pair[0] != "translation" or problem.shifted]
    if (
        cause := explain(name_of(problem.kernel.strategy), *failed[0])
        if failed
        else scaling.message
    ):
        reason = f"{cause} So Z = X / sigma is no homogeneous Markov chain."
        return Finding(False, reason, evidence, [own, scaling])
    assumed = Condition(
        "irreducible and aperiodic", None, None, "assumed: true of normal offspring"
    )
    pinned = case.elitist and growth.pinned(problem, case.key)
    reason = "The strategy holds |Z| constant, so the criteria do not apply."
    return Finding(not pinned, reason, [*evidence, assumed], [own, scaling])


@criterion(StrategyCase, Proves.NECESSARY | Proves.PREMISE)
def grows_on_a_slope(case: StrategyCase) -> Finding:
    problem, key = case.problem, stream(case.key, Stream.GROWTH)
    slope = growth.step_size_growth(problem.kernel.strategy, key=key, dim=problem.dim)
    name = "step size grows on a linear function"
    evidence = [Condition(name, slope.holds, slope.log_eta, "E[ln eta]")]
    if not slope.holds:
        shrinks = slope.value < -growth.THRESHOLD * slope.stderr
        return Finding(False if shrinks else None, slope.message, evidence, [slope])
    exponent = slope.largest_exponent
    note = "the largest a with E[eta^-a] < 1" if exponent else "passes; larger may too"
    evidence.append(Condition("drift exponent", True, exponent or slope.passing_exponent, note))
    if remark := growth.noise_remark(problem, case.key):
        evidence.append(Condition("step size grows under pure noise", False))
    return Finding(None if remark else True, remark, evidence, [slope])


@criterion(StrategyCase, Proves.NECESSARY | Proves.PREMISE)
def settles(case: StrategyCase) -> Finding:
    rate, driver = case.run
    if rate.status == Status.INCOMPLETE:
        raise Interrupted(rate.course["generation"][-1] if rate.course else 0, None)
    if driver is None:
        grows = rate.linear_growth and growth.passes(rate.linear_growth)
        held = False if rate.status == Status.UNSTABLE and grows else None
        return Finding(
            held, rate.message, [Condition("Z settles", held, None, rate.status)], [rate]
        )
    if rate.stalled and rate.stalled.value:
        stalls = Condition("no run stalls", False, rate.stalled, "the share that do")
        return Finding(False, rate.message, [stalls], [rate])
    if not driver.estimand.whole_state_settled(driver.before_last[0], driver.last[0]):
        lagging = Condition("Z settles", None, rate.rate, "the rate, which does")
        reason = "The slope settles, but some members were still falling behind the best."
        return Finding(None, reason, [lagging], [rate])
    law = stationary_of(rate, driver)
    levels = "90% within {:.3g} to {:.3g}".format(*map((law.quantiles or {}).get, ("0.05", "0.95")))
    shape = f"the variance; skewness {law.skewness:.2f}, excess kurtosis {law.excess_kurtosis:.2f}"
    evidence = [
        Condition("Z settles", True, rate.rate, f"the rate, after {rate.burn_in:,} generations"),
        Condition("stationary |Z|", None, law.mean_norm, f"the mean; {levels}"),
        Condition("central limit theorem", law.normal or None, law.clt_variance, shape),
    ]
    return Finding(True, "", evidence, [rate, law])


@criterion(StrategyCase, Proves.SUFFICIENT)
def geometric_drift(case: StrategyCase) -> Finding:
    problem, (_, driver) = case.problem, case.run
    assert driver, "that Z settles is a premise"
    visited = flat(driver.ensemble.state.position, 1)
    drift = strategy_drift(Target(problem.kernel, problem.start, None, case.key), visited)
    evidence = drift_evidence(drift)
    if case.elitist and (near := drift.ratios[0]):
        note = f"at radius {drift.radii[0]:.3g}"
        evidence.append(Condition("drift near 0", bool(near.interval[1] < 1), near, note))
    reason = "Z settles, but no drift was seen far out in some direction."
    if drift.holds:
        reason = "The step size grows on a slope, Z settles, and it has geometric drift."
    if drift.holds and isinstance(problem.kernel, Rescaled) and problem.kernel.degrees.population:
        reason += " But V does not see a population lose its diversity, so that proves too little."
        return Finding(None, reason, evidence, [drift])
    return Finding(drift.holds, reason, evidence, [drift])
