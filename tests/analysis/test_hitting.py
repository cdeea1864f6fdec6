"""Hitting times against exact values, and the runs that support no mean."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems.hitting import (
    EA,
    OneBit,
    Uniform,
    Walk,
    at_0,
    leading_ones,
    leading_ones_time,
    one_max_times,
)
from released.pin import counting_steps, cut
from support import agrees, refused

import jbea

N = 12


def wrong_bits(k):
    return np.arange(N) >= k


def test_one_bit_flips_take_n_times_a_harmonic_number_on_onemax():
    found = jbea.hitting_time(OneBit(), wrong_bits(7), key=0, until=jnp.all)
    agrees(found.steps, N * np.sum(1 / np.arange(1, 8)), cap=0.15)
    assert found.success.value == 1 and found.at_least < found.steps.value


def test_one_bit_flips_take_half_of_n_squared_on_leadingones():
    found = jbea.hitting_time(OneBit(leading_ones), key=0, starts=Uniform(N), until=jnp.all)
    agrees(found.steps, N**2 / 2, cap=0.4)


def test_a_sweep_of_the_ea_on_onemax_follows_the_recursion():
    rates = [0.5, 1, 3]
    found = jbea.sweep(
        EA(), wrong_bits(N), key=0, until=jnp.all, over={"rate": rates}, precision=0.01
    )
    for rate, point in zip(rates, found.points, strict=True):
        agrees(point.mean, one_max_times(N, rate)[N], cap=1.5)
    assert "Least at rate = 1" in found._repr_html_() and "mean hitting time" in repr(found)


@pytest.mark.slow
def test_the_studies_find_the_best_rate_on_leadingones():
    kernel, problem = EA(0.6, leading_ones), {"key": 0, "starts": Uniform(N), "until": jnp.all}
    slope = jbea.expectation_gradient(kernel, **problem).gradient["rate"]
    truth = (leading_ones_time(N, 0.6001) - leading_ones_time(N, 0.5999)) / 2e-4
    agrees(slope, truth, cap=8)

    ranked = jbea.compare({"slow": kernel, "fast": EA(1.5, leading_ones)}, **problem)
    assert [entry.name for entry in ranked.entries] == ["fast", "slow"]
    agrees(ranked.ratios[0].ratio, leading_ones_time(N, 1.5) / leading_ones_time(N, 0.6), cap=0.005)

    tuned = jbea.tune(kernel, iterations=16, **problem)
    least = min(leading_ones_time(N, rate) for rate in np.linspace(1, 2, 101))
    assert leading_ones_time(N, tuned.algorithm.rate) < 1.02 * least
    agrees(tuned.mean, leading_ones_time(N, tuned.constants["rate"]), cap=1)


def test_a_permutation_in_a_dict_with_a_clock_is_sorted_at_a_rate_that_changes_with_time():
    """The chance of sorting it in step t is t / 10, so the time is that of the birthday problem."""

    def step(state, key):
        time, order = state["time"] + 1, state["order"]
        lucky = jax.random.uniform(key) < time / 10
        return {"time": time, "order": jnp.where(lucky, jnp.sort(order), order)}

    def is_sorted(state):
        return jnp.all(jnp.diff(state["order"]) > 0)

    start = {"time": 0, "order": np.array([2, 0, 1])}
    found = jbea.hitting_time(jbea.kernel(step), start, key=0, until=is_sorted)
    going = np.cumprod(1 - np.arange(11) / 10)
    agrees(found.steps, going.sum(), cap=0.02)
    assert found.quantiles["0.9"].value == np.argmax(going < 0.1)


def walk(up, start=1, **options):
    return jbea.hitting_time(Walk(up), start, key=0, until=at_0, **options)


def test_a_start_that_has_hit_has_the_time_0():
    found = walk(0.3, 0)
    assert (found.steps.value, found.steps.stderr, found.quantiles["0.9"].value) == (0, 0, 0)
    listed = walk(0.0, None, starts=np.array([0, 3, 6]))
    assert listed.steps.value == 3 and listed.times[:3].tolist() == [0, 3, 6]


def test_runs_that_are_all_equally_long_leave_room_for_one_that_was_not_met():
    found = walk(1e-6, chains=1000)
    assert found.steps.value == 1 and found.steps.interval[1] > 1 / (1 - 2e-6)


def test_runs_that_are_cut_off_leave_no_mean_but_a_bound_a_share_and_some_quantiles():
    found = walk(0.6, max_steps=400)
    assert found.status == "not_reached" and found.steps is None
    agrees(found.success, 0.4 / 0.6, cap=0.005)
    assert 400 / 3.3 < found.at_least < 400 / 2.9
    assert found.quantiles["0.1"].value == 1 and found.quantiles["0.9"] is None
    assert found.distribution["share"][-1] == found.success.value


def test_a_run_that_hits_in_the_last_step_counts():
    assert walk(0.0, 50, max_steps=50, chains=64).steps.value == 50
    assert walk(0.0, 50, max_steps=49, chains=64).success.value == 0


def test_the_default_limit_ends_a_run_that_never_hits(monkeypatch):
    monkeypatch.setattr("jbea.engine.backend.Backend.stage_work", 2.0**28)
    found = walk(1.0)
    assert found.status == "not_reached" and found.at_least == found.settings["max_steps"]
    agrees(walk(0.6).success, 0.4 / 0.6, cap=0.03)


def test_the_return_of_a_symmetric_walk_gets_no_interval_even_if_all_runs_hit():
    found = walk(0.5, chains=64, max_steps=10**9)
    assert (found.status, found.steps, found.success.value) == ("heavy_tailed", None, 1)


@pytest.mark.slow
def test_a_long_tail_that_ends_gets_more_runs_and_its_mean():
    found = jbea.hitting_time(Walk(0.5, 100.0), 1, key=0, until=at_0)
    agrees(found.steps, 200, cap=7)
    assert found.settings["chains"] > 16_384


def test_runs_that_have_hit_cost_no_more_steps_and_gathering_changes_no_time():
    with counting_steps() as steps:
        many = jbea.hitting_time(Walk(0.5, 40.0), 1, key=0, until=at_0, chains=4096)
    assert steps() < 4096 / 128 * many.times.max() / 8
    few = jbea.hitting_time(Walk(0.5, 40.0), 1, key=0, until=at_0, chains=200)
    np.testing.assert_array_equal(few.times, many.times[:200])


def test_a_precision_is_reached():
    found = walk(0.3, 4, precision=0.003)
    agrees(found.steps, 10, cap=0.031)


def test_a_step_that_gives_nan_is_not_hidden():
    kernel = jbea.kernel(lambda x, key: jnp.sqrt(x + jax.random.normal(key)))
    found = jbea.hitting_time(kernel, 1.0, key=0, until=lambda x: x > 1.5)
    assert (found.status, found.steps, found.success) == ("unstable", None, None)


def test_a_point_that_is_never_hit_does_not_spoil_a_sweep():
    found = jbea.sweep(Walk(0.3), 2, key=0, until=at_0, max_steps=500, over={"up": [0.25, 0.75]})
    agrees(found.points[0].mean, 4, cap=0.05)
    assert (found.points[1].status, found.points[1].mean) == ("not_reached", None)


@pytest.mark.slow
def test_an_interrupted_call_goes_on_to_the_same_result(tmp_path):
    def call(**options):
        return walk(0.45, 3, chains=1000, **options)

    assert cut(call, 12, tmp_path) > 0
    assert call(checkpoint=tmp_path).to_dict() == call().to_dict()


@pytest.mark.parametrize("up", [0.3, 0.6, 1.0])
def test_a_result_survives_strict_json_and_is_drawn(tmp_path, up):
    found = walk(up, max_steps=300, chains=500)
    (tmp_path / "r.json").write_text(found.to_json())
    saved = jbea.load(tmp_path / "r.json")
    assert saved.success == found.success and repr(saved) == repr(found)
    assert json.loads(found.to_json())["distribution"] == found.distribution
    assert len(saved.plot(tmp_path / "r.png").axes) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"until": 0}, "until must be a function"),
        ({"until": lambda bits: bits}, "one truth value, got shape"),
        ({"until": lambda bits: bits.sum()}, "true or false, got a number"),
        ({"until": lambda bits: bits[N]}, "reads index 12"),
        ({"until": lambda bits: bool(bits[0])}, "cannot be traced"),
        ({"until": jnp.all, "max_steps": 0}, "max_steps must be"),
        ({"until": jnp.all, "chains": 100, "precision": 0.1}, "either chains or precision"),
    ],
)
def test_bad_input_is_refused(options, message):
    with refused(message):
        jbea.hitting_time(EA(), wrong_bits(3), key=0, **options)


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (("accepted",), {"until": jnp.all}, "either an observable or until"),
        (("hitting_time",), {}, "until must be a function"),
        (("position",), {"max_steps": 5}, "give until too"),
        ((), {"until": jnp.all, "steps": 100}, "takes no steps"),
    ],
)
def test_a_study_refuses_what_does_not_go_with_a_hitting_time(problem, options, message):
    with refused(message):
        jbea.sweep(EA(), wrong_bits(3), *problem, key=0, over={"rate": [1]}, **options)


@pytest.mark.parametrize(("start", "factors"), [(1, (2, 3)), (1.0, (1.5, 0.1))])
def test_an_integer_that_wraps_round_and_a_float_that_underflows_have_not_hit(start, factors):
    kernel = jbea.kernel(lambda x, key: x * jnp.where(jax.random.bernoulli(key), *factors))
    found = jbea.hitting_time(kernel, start, key=0, until=lambda x: x <= 0)
    assert (found.status, found.steps, found.success.value) == ("unstable", None, 0)


def test_hits_before_any_run_overflows_are_still_counted():
    """It doubles with the chance 3 / 4, and so ever falls below its start with the chance 1 / 3."""
    kernel = jbea.kernel(lambda x, key: x * jnp.where(jax.random.bernoulli(key, 0.75), 2, 0.5))
    found = jbea.hitting_time(kernel, 1.0, key=0, until=lambda x: x < 1)
    assert found.status == "unstable" and "lower max_steps" in found.message
    agrees(found.success, 1 / 3, cap=0.05)
