"""Textbook problems that break an estimator's premise, each with its right answer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems.chains import Tracking
from problems.premises import FarWalk, HeatBath, Power, Recurrence, acceptance, square
from support import agrees

import jbea
from jbea.analysis.ergodicity.ratios import plain_ratios
from jbea.analysis.periodicity import period_in
from jbea.analysis.sensitivity.comparison import _ratio
from jbea.results import Estimate

# X' = (1 - N^2) X + N N' has E X^2 growing by 1 - 2 + 3, though its paths shrink.
SGD = jbea.kernel(lambda x, key: (1 - (z := jax.random.normal(key, (2,)))[0] ** 2) * x + z.prod())


def test_a_sweep_has_a_mean_only_where_its_variance_is_finite():
    """E X^2 = 1 / (1 - s^2), and E X^4 is finite for s below 0.76."""
    found = jbea.sweep(
        Recurrence(0.0, 0.5, 0.0),
        0.0,
        square,
        key=0,
        over={"scatter": [0.5, 0.95, 1.1]},
        steps=1000,
    )
    assert [point.status for point in found.points] == ["ok", "heavy_tailed", "heavy_tailed"]
    agrees(found.points[0].mean, 4 / 3, cap=0.01)


def test_a_run_gives_no_interval_for_a_mean_that_rare_paths_carry():
    def observe(x):
        return {"square": x**2, "positive": x > 0}

    found = jbea.run(Recurrence(0.0, 0.95, 0.0), 0.0, key=0, observe=observe)
    assert found.status == "heavy_tailed" and "mean of square:" in found.message
    assert found.mean["square"].interval == (-np.inf, np.inf)
    agrees(found.mean["positive"], 0.5, cap=0.001)


def test_a_plain_mean_of_products_is_trusted_only_while_they_are_even():
    walks = np.random.default_rng(0).normal(size=(4, 128, 1)) * [0.5, 4, 0.5]
    mild, wild, home = np.moveaxis(walks, -1, 0)
    found = plain_ratios([mild])
    assert found.trusted.all() and not plain_ratios([wild, home]).trusted.any()
    agrees(found.worst(np.arange(1)), np.exp(0.125), cap=0.06)


@pytest.mark.slow
def test_drift_over_many_steps_finds_the_paths_that_carry_it():
    found = jbea.drift(SGD, 0.0, key=0, lyapunov=Power(2.0), steps=32, radii=[1e4])
    assert (found.status, found.holds) == ("ok", False)
    agrees(found.ratios[0], 2.0**32, cap=0.15 * 2.0**32)


@pytest.mark.slow
def test_the_function_that_a_verdict_names_has_drift():
    kernel = Recurrence(0.0, 1.4, 0.0)
    drift = jbea.drift(kernel, 0.0, key=0)
    order = float(drift.lyapunov.removeprefix("(1 + |x|)^"))
    assert drift.holds and kernel.growth(order) < 1 < kernel.growth(1)
    agrees(drift.ratios[-1], kernel.growth(order) ** drift.steps, cap=0.1)


def test_noise_with_no_variance_leaves_a_square_no_drift_however_far_out():
    kernel = jbea.kernel(lambda x, key: x / 2 + jax.random.cauchy(key))
    found = jbea.drift(kernel, 0.0, key=0, lyapunov=Power(2.0), radii=[1e6])
    assert (found.status, found.holds, found.ratios) == ("heavy_tailed", False, [None])
    assert float(jbea.drift(kernel, 0.0, key=0).lyapunov.removeprefix("(1 + |x|)^")) < 1


def test_the_unit_of_a_mixing_time_is_the_least_standard_deviation():
    def step(x, key):
        fresh, redrawn = jax.random.uniform(key, (2, 2)) < jnp.array([[0.5, 0.02], [0.9, 0.2]])
        return jnp.where(redrawn, fresh, x).astype(x.dtype)

    found = jbea.mixing(jbea.kernel(step), np.ones(2, int), key=0, distance="wasserstein")
    assert found.unit == pytest.approx(0.14, rel=4 * 0.015)
    assert 0.98 * 0.8**found.mixing_time / 0.14 < 0.02


@pytest.mark.slow
def test_a_distance_that_rare_pairs_carry_bounds_nothing():
    assert jbea.mixing(Recurrence(0.0, 1.4, 0.0), 0.0, key=0).status == "heavy_tailed"


@pytest.mark.slow
def test_what_is_called_a_bound_on_the_rate_of_a_shuffle_is_one():
    def to_top(deck, key):
        card, places = jax.random.randint(key, (), 0, 6), jnp.arange(6)
        moved = jnp.where(places <= jnp.argmax(deck == card), jnp.roll(deck, 1), deck)
        return moved.at[0].set(card)

    found = jbea.geometric_rate(jbea.kernel(to_top), np.arange(6), key=0)
    assert found.at_least.interval[0] <= 4 / 6 <= found.at_most.interval[1] < 0.8
    assert found.at_least.value == pytest.approx(4 / 6, abs=0.05) and not found.reversible


def test_chains_that_contract_to_a_point_have_no_geometric_rate():
    def step(x, key):
        a = jax.random.normal(key, (3,))
        return x - 0.2 * a * (a @ x)

    found = jbea.geometric_rate(jbea.kernel(step), np.ones(3), key=0)
    assert (found.status, found.at_least) == ("stuck", None) and "one point" in found.message


@pytest.mark.slow
@pytest.mark.parametrize("kind", [int, float])
def test_spins_have_their_bracket_in_either_type(kind):
    """Levin and Peres give the rate of the heat bath on a ring."""
    found = jbea.geometric_rate(jbea.kernel(HeatBath(0.5, 0.0).step), np.ones(6, kind), key=0)
    agrees(found.at_least, rate := 1 - (1 - np.tanh(1)) / 6, cap=0.001)
    assert rate <= found.at_most.value + 4 * found.at_most.stderr < 1.02


def test_a_run_far_from_0_turns_to_float64_or_says_that_rounding_decides():
    problem, options = (FarWalk(1.7e9, 60.0, 2.4), 1.7e9), {"key": 0, "observe": acceptance}
    found = jbea.run(*problem, **options, burn_in=100)
    assert (found.status, found.settings["dtype"]) == ("ok", "float64")
    agrees(found.mean, 2 / np.pi * np.arctan(2 / 2.4), cap=0.001)
    assert jbea.run(*problem, **options, dtype="float32").status == "imprecise"


@pytest.mark.parametrize(("gain", "status"), [(1e-5, "imprecise"), (0.0, "ok")])
def test_an_adaptation_that_float32_drops_is_told_from_a_part_at_rest(gain, status):
    def step(state, key):
        x = state["scale"] * jax.random.normal(key)
        return {"position": x, "scale": state["scale"] + gain * (x > 0)}

    kernel = jbea.kernel(step, lambda x, key: {"position": x, "scale": 5000.0})
    found = jbea.expectation(kernel, 0.0, key=0, steps=64, dtype="float32")
    assert found.status == status and ("`scale`" in found.message) == bool(gain)
    assert jbea.run(kernel, 0.0, key=0, steps=64, dtype="float32").status == status


def test_a_ratio_of_running_times_leaves_room_for_failures_that_were_not_seen():
    times = np.random.default_rng(0).normal([[100], [105]], 1, (2, 1000))
    runtimes = Estimate(100, 0.03, (99.9, 110)), Estimate(105, 0.03, (104.9, 105.1))
    assert _ratio(*times, 1, (None, None))[1] and not _ratio(*times, 1, runtimes)[1]


@pytest.mark.parametrize("question", ["mixing", "geometric_rate"])
def test_the_urn_of_the_ehrenfests_never_mixes(question):
    urn = jbea.kernel(lambda n, key: n + jnp.where(20 * jax.random.uniform(key) < n, -1, 1))
    found = getattr(jbea, question)(urn, 0, key=0)
    assert found.status == "not_geometric" and "period 2" in found.message


@pytest.mark.parametrize(("size", "period"), [(6, (2, True)), (7, (1, True)), (10**6, (2, True))])
def test_a_walk_round_a_ring_has_a_period_if_the_ring_is_even(size, period):
    walks = np.random.default_rng(0).choice([-1, 1], (40, 512, 1)).cumsum(0) % size
    assert period_in(np.arange(1, 41), walks) == period


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "holds"), [(0.0, True), (0.25, False)])
def test_a_queue_has_drift_only_if_its_service_has_an_exponential_tail(shape, holds):
    def step(wait, key):
        service, gap = jax.random.exponential(key, (2,))
        service = jnp.expm1(shape * service) / shape if shape else service
        return jnp.maximum(wait + service - 2.5 * gap, 0)

    assert jbea.drift(jbea.kernel(step), 0.0, key=0).holds == holds


def test_the_logistic_map_is_not_left_to_the_cycles_of_float32():
    logistic = jbea.kernel(lambda x, key: 4 * x * (1 - x))
    found = jbea.run(logistic, starts=jax.random.uniform, key=0, burn_in=1000)
    agrees(found.mean["position"], 0.5, cap=0.001)


def test_an_event_that_a_run_never_meets_keeps_an_interval():
    found = jbea.run(Recurrence(0.0, 0.0, 0.0), 0.0, key=0, steps=10, observe=lambda x: x > 9)
    assert found.mean.value == 0 and found.mean.interval[1] == pytest.approx(3 / 1024, 0.05)


def test_a_part_that_stalls_at_its_limit_is_not_taken_for_dropped():
    found = jbea.expectation(Tracking(0.01, 0.3, 0.0), 0.0, key=0, steps=256, dtype="float32")
    agrees(found.mean, 0.3, cap=0.003)
