import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems.known import Moved
from support import GAMMA, GAMMA_FIGURES, Best, agrees, refused

import jbea
from jbea import bea, es


def ridges(x):
    return -(x[0] ** 2) - x[1] ** 2 - (x[0] * x[1]) ** 2


@pytest.mark.parametrize(
    ("strategy", "f", "verdict", "reason"),
    [
        (es.xnes(4), es.sphere, "geometric", "geometric drift"),
        (es.xnes(4), es.p_norm(0.5), "not_geometric", "runs away"),
        (es.xnes(10, population=2), es.sphere, "inconclusive", "boundary"),
        (es.cross_entropy(10), es.sphere, "not_geometric", "shrinks"),
        (es.xnes(4), es.rastrigin, "inconclusive", "not scaling-invariant"),
        (Best(3, floor=1e-20), es.sphere, "inconclusive", "not scale-invariant. Counterexample"),
    ],
)
def test_the_verdict_on_a_strategy(strategy, f, verdict, reason):
    result = jbea.ergodicity(es.normalized(strategy, f), key=0)
    assert result.verdict == verdict
    assert reason in result.message
    assert "not proof" in repr(result)


@pytest.mark.slow
def test_the_one_plus_one_has_drift_at_both_ends_and_a_central_limit():
    result = jbea.ergodicity(es.normalized(es.one_plus_one(2), es.sphere), key=0)
    held = {condition.name: condition.held for condition in result.evidence}
    assert (result.verdict, held["drift near 0"]) == ("geometric", True)
    law = result.parts["stationary_distribution"]
    assert law.normal
    # The variance is that of the chains' own averages, in an independent run.
    kernel = es.normalized(es.one_plus_one(2), es.sphere)
    means = jbea.run(kernel, 1, key=1, chains=4096, steps=4000, burn_in=200).chain_means
    variance = 4000 * means["log_eta"].var()
    agrees(law.clt_variance, variance, truth_stderr=variance / 45, cap=variance / 5)


@pytest.mark.parametrize(
    ("target", "dim", "verdict", "shift", "unit"),
    [
        (bea.laplace_target, 1, "geometric", -700.0, 1e-3),
        (bea.student_t_target(), 1, "not_geometric", -700.0, 1e-3),
        (bea.student_t_target(), 1, "not_geometric", 5e4, 300.0),
        (ridges, 2, "not_geometric", 0.0, 1.0),
        (ridges, 2, "not_geometric", 5e4, 300.0),
    ],
)
def test_the_verdict_on_a_random_walk_in_any_units(target, dim, verdict, shift, unit):
    kernel = bea.random_walk(Moved(shift, unit, target), 2 * unit)
    assert jbea.ergodicity(kernel, np.full(dim, shift), key=0).verdict == verdict


def test_the_laplace_target_in_dimension_10_needs_a_smaller_exponent():
    result = jbea.drift(bea.random_walk(bea.laplace_target, 0.75), np.zeros(10), key=0)
    assert result.holds
    assert (result.lyapunov, result.steps) != ("density^-0.5", 1)


@pytest.mark.parametrize("power", [1, 100])
def test_the_single_chain_has_its_exact_rate(power):
    result = jbea.independence_rate(bea.single_chain(GAMMA, temperature=1 / power), key=0)
    agrees(result.gap, GAMMA_FIGURES[power][2], cap=3e-4)


@pytest.mark.slow
def test_the_single_chain_is_geometric_only_if_its_likelihood_is_bounded():
    assert jbea.ergodicity(bea.single_chain(GAMMA), key=0).verdict == "geometric"
    pole = bea.Model(bea.uniform(0, 1), [0.0], lambda x, y: -jnp.log(x) / 2)
    assert jbea.ergodicity(bea.single_chain(pole), key=0).verdict == "not_geometric"


@pytest.mark.slow
def test_a_wrapped_blackjax_kernel():
    mala = blackjax.mala(bea.normal_target, 0.2)
    kernel = jbea.kernel(lambda s, key: mala.step(key, s)[0], lambda x, key: mala.init(x))
    result = jbea.ergodicity(kernel, np.zeros(2), key=0)
    assert result.verdict == "geometric"
    assert result.parts["minorization"].nature == "heuristic"
    rate = result.parts["geometric_rate"].at_least
    assert 0.75 < rate.value < 0.85  # 1 - 0.2, but for rejections


def test_the_largest_exponent_of_the_one_plus_one():
    from scipy.optimize import brentq

    # Half the steps on a slope succeed.
    truth = brentq(lambda a: (np.exp(-a / 3) + np.exp(a / 12)) / 2 - 1, 1, 50)
    agrees(jbea.step_size_growth(es.one_plus_one(10), key=0).largest_exponent, truth, cap=0.05)


def test_a_schedule_is_refused_with_how_to_freeze_it():
    with refused("Freeze it"):
        jbea.ergodicity(bea.annealed(es.sphere), 0.0, key=0)


def test_frozen_chains_have_no_effective_samples():
    frozen = jbea.kernel(lambda x, key: x)
    result = jbea.diagnostics(frozen, starts=jax.random.normal, key=0, steps=50)
    assert (result.status, result.effective_size, result.frozen) == ("stuck", 0, 1024)


def test_a_ratio_that_tends_to_one_is_no_drift():
    """A constant pull gives 1 + |x| a ratio of 1 - c / |x|; only an exponential V has drift."""
    pulled = jbea.kernel(lambda x, key: x - 0.4 * jnp.sign(x) + jax.random.normal(key))
    for seed in range(12):
        found = jbea.drift(pulled, 0.0, key=seed)
        assert found.holds
        assert found.lyapunov.startswith("exp")
