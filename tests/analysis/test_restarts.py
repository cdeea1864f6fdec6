"""Running times with restarts, and of functions on the host."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import rosen

import jbea
from jbea import InputError, es


def two_basins(x):
    """Far apart, so that a run stays on the side of its start. The left one has the value 1."""
    return jnp.minimum(jnp.sum((x - 50) ** 2), jnp.sum((x + 50) ** 2) + 1)


def either_side(key):
    return jnp.where(jax.random.uniform(key) < 0.4, 49.0, -49.0) * jnp.ones(2)


def agree(first, second, cap):
    error = np.hypot(first.stderr, second.stderr)
    return abs(first.value - second.value) < 4 * error < cap * first.value


def test_a_run_restarts_until_it_begins_in_the_right_basin():
    options = {"key": 0, "starts": either_side, "targets": 1e-6, "chains": 1024}
    found = jbea.runtime(es.xnes(2), two_basins, budget=50_000, restarts="independent", **options)
    assert found.targets[0].success.value == 1
    assert abs(found.restarts - 0.6 / 0.4) < 4 * (0.6**0.5 / 0.4) / 32  # a geometric number
    plain = jbea.runtime(es.xnes(2), two_basins, budget=2000, **options)
    assert abs(plain.targets[0].success.value - 0.4) < 4 * plain.targets[0].success.stderr < 0.07
    first = np.isfinite(plain.times)
    assert (found.times[first] == plain.times[first]).all()
    assert found.times[~first].min() > np.median(plain.times[first])  # the first leg is charged


def test_each_restart_doubles_the_population():
    """On a constant function a leg ends after 96 generations: 384, then 768 evaluations."""
    options = {"key": 0, "targets": 0.0, "restarts": "doubling", "chains": 2}
    for budget, restarts in ((384 + 768, 1), (384 + 768 + 1, 2)):
        found = jbea.runtime(es.xnes(2, population=4), lambda x: 1.0, budget=budget, **options)
        assert found.restarts == restarts


def test_scipys_function_on_the_host_has_the_running_time_of_ours():
    options = {"key": 0, "targets": [1e-2], "budget": 2000, "restarts": "independent"}
    host = jbea.runtime(es.cma(2), lambda x: float(rosen(np.asarray(x))), -1.0, **options)
    ours = jbea.runtime(es.cma(2), es.rosenbrock, -1.0, **options)
    assert host.settings["host"] and host.settings["chains"] == 64 and not ours.settings["host"]
    assert agree(host.targets[0].evaluations, ours.targets[0].evaluations, cap=0.25)


def test_the_host_is_called_for_no_run_that_has_ended_and_counts_each_call():
    values = []

    def f(point):
        values.append(float(point["a"] ** 2 + point["b"] @ point["b"]))
        return values[-1]

    start = {"a": 1.0, "b": np.ones(2)}
    found = jbea.runtime(es.one_plus_one(3), f, start, key=0, targets=1e-4, chains=5)
    assert 0 <= len(values) - found.times.sum() <= 9  # the tests for noise
    assert len({value for value in values if value <= 1e-4}) == 5


def test_noise_on_the_host_is_refused_unless_the_function_without_it_is_given():
    random = np.random.default_rng(0)

    def noisy(x):
        return float(x @ x) - random.exponential()

    options = {"key": 0, "targets": -0.1, "budget": 60, "chains": 4}
    with pytest.raises(InputError, match="a lucky value is no hit"):
        jbea.runtime(es.xnes(2), noisy, **options)
    assert jbea.runtime(es.xnes(2), noisy, noise_free=es.sphere, **options).status == "not_reached"


def test_declared_noise_is_the_same_on_the_host():
    options = {"key": 0, "targets": 1e-3, "budget": 600, "chains": 256}
    found = [
        jbea.runtime(es.xnes(2), es.noisy(es.sphere, noise), host=host, **options).targets[0]
        for noise, host in ((1.0, True), (1.0, False), (0.0, False))
    ]
    assert agree(found[0].evaluations, found[1].evaluations, cap=0.4)
    assert found[0].evaluations.interval[0] > found[2].evaluations.interval[1]


def test_a_population_that_cannot_double_is_refused():
    with pytest.raises(InputError, match="no population that jbea can double"):
        jbea.runtime(es.one_plus_one(2), key=0, restarts="doubling")
