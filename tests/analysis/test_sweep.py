import math

import jax
import numpy as np
import optax
import pytest
from support import Best, agrees, compiling_nothing, refused

import jbea
from jbea import bea, es
from jbea.results import mean_of

WALK = bea.random_walk(bea.normal_target, 0.2)


def test_a_sweep_marks_an_unstable_point_and_compiles_once():
    result = jbea.sweep(es.xnes(10), es.sphere, key=0, over={"c_sigma": [0.1, 30, 1]})
    slow, lost, default = result.points
    agrees(slow.rate, 0.016829, cap=3e-4)
    agrees(default.rate, 0.133048, truth_stderr=2.9e-5, cap=3e-4)
    assert (result.status, lost.status, lost.rate) == ("ok", "unstable", None)
    assert math.isnan(result.columns()["rate"][1])
    with compiling_nothing():
        jbea.sweep(es.xnes(10), es.sphere, key=1, over={"c_sigma": [0.5, 0.7]}, steps=10)


def test_a_type_that_is_given_as_a_class_is_saved_by_its_name():
    found = jbea.sweep(WALK, 0.0, "accepted", key=0, over={"scale": [1, 2]}, dtype=np.float32)
    assert '"dtype": "float32"' in found.to_json()


def test_points_share_their_random_numbers():
    first, second = jbea.sweep(WALK, 0.0, "accepted", key=0, over={"scale": [2, 2]}).points
    assert first.mean == second.mean
    agrees(first.mean, 0.5, cap=0.002)


@pytest.mark.slow
def test_the_yardstick_by_dimension():
    ten, hundred = jbea.sweep(es.yardstick(3), key=0, over={"dim": [10, 100]}).points
    agrees(ten.rate, 0.022983, cap=6e-5)
    agrees(hundred.rate, 0.0020501, cap=6e-6)


def test_a_new_size_derives_the_defaults_anew_and_keeps_the_rest():
    from jbea.es.resizing import resized

    found, expected = resized(es.csa(10, c_m=0.5), {"dim": 40}), es.csa(40, c_m=0.5)
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    assert jax.tree.all(jax.tree.map(np.allclose, found, expected))
    assert resized(es.csa(10, population=6, damping=3), {"dim": 40}).population == 6


@pytest.mark.slow
def test_a_constant_that_breaks_invariance_is_marked():
    result = jbea.sweep(Best(3), key=0, over={"floor": [0, 1e-9]}, steps=64)
    assert [point.status for point in result.points] == ["ok", "not_invariant"]


@pytest.mark.slow
def test_a_parent_that_keeps_its_noise_costs_one_evaluation():
    def at(again):
        f = es.noisy(es.sphere, 0.0, reevaluate=again)
        return jbea.sweep(es.one_plus_one(2), f, key=0, over={"noise": [0, 0.3]}).points

    (clean, fresh), (_, kept) = at(True), at(False)
    agrees(clean.rate, 0.046184, cap=2e-4)
    assert (fresh.evaluations, kept.evaluations) == (2, 1)
    assert fresh.rate.interval[1] < clean.rate.interval[0]


def test_a_parent_that_keeps_its_noise_is_that_of_a_plain_loop():
    random, chains, steps = np.random.default_rng(0), 4096, 40
    x, sigma = np.ones((chains, 2)), np.ones(chains)
    value = 2 * np.exp(0.5 * random.standard_normal(chains))
    for _ in range(steps):
        child = x + sigma[:, None] * random.standard_normal(x.shape)
        seen = np.sum(child**2, 1) * np.exp(0.5 * random.standard_normal(chains))
        won = seen <= value
        x, value = np.where(won[:, None], child, x), np.where(won, seen, value)
        sigma *= np.exp(np.where(won, 1 / 3, -1 / 12))
    kernel = es.normalized(es.one_plus_one(2), es.noisy(es.sphere, 0.5, reevaluate=False))
    found = jbea.run(kernel, 1.0, key=0, chains=chains, steps=steps).mean["log_eta"]
    logs = np.log(sigma) / steps
    agrees(found, logs.mean(), truth_stderr=logs.std() / chains**0.5, cap=0.001)

    # The first generation shows the parent's own noise most: here the child is as good as it.
    first = jbea.run(kernel, 1e6, key=0, chains=chains, steps=2).chain_means["log_eta"]
    both = mean_of(first > 0.3)  # of three independent values, each is below the one before
    agrees(both, 1 / 6, cap=0.006)


def test_additive_noise_has_no_rate():
    f = es.noisy(lambda x, key: x @ x + 1e-3 * jax.random.normal(key))
    assert jbea.convergence_rate(es.xnes(3), f, key=0).status == "not_scaling_invariant"


def test_chains_in_separate_modes_give_no_mean():
    kernel = bea.random_walk(lambda x: -((abs(x) - 50) ** 2) / 2, 1.0)
    result = jbea.expectation(kernel, starts=[-50.0, 50.0], key=0, max_burn_in=512)
    assert (result.status, result.mean) == ("unconverged", None)


@pytest.mark.slow
def test_tuning_the_squared_jump_in_dimension_1():
    result = jbea.tune(WALK, 0.0, "squared_jump", key=0)
    assert result.constants == {"scale": pytest.approx(2.42, abs=0.15)}
    assert result.algorithm.scale == result.constants["scale"]


def test_tuning_from_poor_constants_reaches_the_best_of_a_sweep():
    poor = es.xnes(3, c_sigma=0.1)
    optimizer = optax.sgd(0.5)
    tuned = jbea.tune(poor, key=0, wrt="c_sigma", optimizer=optimizer, iterations=24)
    swept = jbea.sweep(poor, key=1, over={"c_sigma": np.geomspace(0.5, 2, 16)}).columns()
    assert tuned.rate.value > 0.98 * np.nanmax(swept["rate"])
    assert tuned.gain.value > tuned.initial.value


@pytest.mark.parametrize(
    ("over", "message"),
    [
        ({}, "values by name"),
        ({"c_sigma": [0.5, 2]}, r"c_sigma must lie in \(0, 1\]"),
        ({"speed": [1]}, "known: weights, c_m, c_sigma, damping"),
        ({"dim": [2.5]}, "whole number"),
        ({"c_m": range(1, 1001), "damping": range(1, 1001)}, "100,000 points"),
    ],
)
def test_a_bad_grid(over, message):
    with refused(message):
        jbea.sweep(es.csa(3), key=0, over=over)
