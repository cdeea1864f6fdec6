"""What criteria prove together, and what each concludes from measurements that are given to it."""

from types import SimpleNamespace

import pytest

from jbea import bea
from jbea.analysis.ergodicity.criteria import samplers, steps
from jbea.analysis.ergodicity.criteria.criterion import Condition, Finding, Proves, criterion, judge
from jbea.analysis.ergodicity.drift_search import Drift
from jbea.analysis.ergodicity.irreducibility import irreducibility
from jbea.analysis.ergodicity.probes.steps import Beyond
from jbea.results import with_error


@pytest.mark.parametrize(
    ("findings", "verdict", "reason", "tried"),
    [
        ([(Proves.SUFFICIENT, False), (Proves.SUFFICIENT, True)], "geometric", "1", 2),
        ([(Proves.SUFFICIENT, True), (Proves.NECESSARY, False)], "not_geometric", "1", 2),
        ([(Proves.NECESSARY, True), (Proves.SUFFICIENT, False)], "inconclusive", "1", 2),
        ([(Proves.PREMISE, None), (Proves.NECESSARY, False)], "inconclusive", "0", 1),
        ([(Proves.SUFFICIENT, True), (Proves.PREMISE, False)], "inconclusive", "1", 2),
        ([(Proves.NOTHING, False), (Proves.SUFFICIENT, True)], "geometric", "1", 2),
        ([(Proves.SUFFICIENT, True), (Proves.CONFIRMS, False)], "inconclusive", "1", 2),
        ([(Proves.SUFFICIENT, False), (Proves.CONFIRMS, False)], "inconclusive", "0", 2),
        ([(Proves.CONFIRMS, True)], "inconclusive", "No criterion applies.", 1),
    ],
)
def test_what_criteria_prove_together(findings, verdict, reason, tried):
    def giving(proves, held, name):
        return criterion(int, proves)(lambda case: Finding(held, name, [Condition(name, held)]))

    never = [
        criterion(int, Proves.NECESSARY, lambda case: False)(pytest.fail),
        criterion(str, Proves.NECESSARY)(pytest.fail),
    ]
    found = judge(0, never + [giving(*each, str(place)) for place, each in enumerate(findings)])
    assert (found.verdict, found.reason, len(found.evidence)) == (verdict, reason, tried)


def test_work_is_spared_once_the_chain_is_refuted():
    refuting = criterion(int, Proves.NECESSARY)(lambda case: Finding(False, "no"))
    spared = criterion(int, Proves.NOTHING, unless_refuted=True)(pytest.fail)
    assert judge(0, [refuting, spared]).verdict == "not_geometric"


def case_with(*, tails=None, moving=(0.4,) * 4, escaping=(0,) * 4, holds=False, overflow=None):
    drift = Drift(
        holds=holds,
        lyapunov="V",
        steps=1,
        radii=[1, 10, 100, 1000],
        ratios=[with_error(0.5, 0.01)] * 4,
        moving=list(moving),
        escaping=list(escaping),
        overflow_radius=overflow,
    )
    target = SimpleNamespace(dim=2, pilot=lambda: SimpleNamespace(moving=0.5, escaped=True))
    return SimpleNamespace(drift=drift, tails=tails, target=target)


HEAVY = SimpleNamespace(holds=False, message="A heavy tail.")


@pytest.mark.parametrize(
    ("theorem", "case", "held", "reason"),
    [
        (samplers.geometric_drift, case_with(holds=True), True, "drift with V = V"),
        (samplers.geometric_drift, case_with(), False, "not necessary"),
        (samplers.geometric_drift, case_with(moving=[0] * 4), False, "its log_density"),
        (samplers.geometric_drift, case_with(holds=True, tails=HEAVY, overflow=9), False, "heavy"),
        (samplers.returns, case_with(escaping=[0, 0.9, 1, 1]), False, "From radius 10 on"),
        (samplers.keeps_moving, case_with(moving=[0.4, 0.1, 0.01, 0.001]), False, "a ridge"),
        (samplers.stays_finite, case_with(), False, "overflowed"),
    ],
)
def test_what_a_criterion_concludes_from_the_drift(theorem, case, held, reason):
    found = theorem.measure(case)
    assert found.held == held and reason in found.reason and found.evidence


def test_a_chain_that_returns_and_keeps_moving_is_not_refuted():
    assert (
        samplers.returns.measure(case_with()) is samplers.keeps_moving.measure(case_with()) is None
    )


@pytest.mark.parametrize(
    ("fate", "held"), [("rejected", False), ("thrown", False), ("growing", None)]
)
def test_only_an_overshoot_that_was_seen_refutes(fate, held, monkeypatch):
    monkeypatch.setattr(steps.steps, "beyond", lambda *_: Beyond(fate, 1e9))
    assert steps.never_overshoots.measure(case_with()).held is held


@pytest.mark.parametrize(
    ("proposal", "irreducible", "aperiodic"),
    [([[0.5, 0.5], [0.5, 0.5]], True, True), ([[0, 1], [1, 0]], True, False)],
)
def test_a_finite_chain_is_judged_by_its_graph(proposal, irreducible, aperiodic):
    found = irreducibility(bea.annealed([0.0, 0.0], 1.0, proposal=proposal))
    assert (found.irreducible, found.aperiodic, found.nature) == (irreducible, aperiodic, "exact")
