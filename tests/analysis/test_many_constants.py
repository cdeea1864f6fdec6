"""Derivatives and tuning for constants of any value, in any pytree, on any question."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from problems.constants import (
    Mutating,
    NetworkWalk,
    ShareWalk,
    Walk,
    acceptance,
    leading_ones_time,
    random_network,
    slow_rule,
)
from support import agrees, refused

import jbea
from jbea import bea, es
from jbea.analysis.sensitivity.chosen import choose
from jbea.core.adapters.adoption import as_kernel
from jbea.core.constants import REAL

SLOPE = float(jax.grad(acceptance)(0.0))
WEIGHTS = random_network(25, np.random.default_rng(0))
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("kind", "at", "unit"),
    [(Walk, 0.0, 1), (Walk, 1e-8, 1), (Walk, 1e-8, 1e-8), (Walk, -3.0, 0.1), (ShareWalk, 0.0, 1)],
)
def test_a_derivative_is_right_at_any_value(kind, at, unit):
    sizes = {"key": 0, "chains": 128, "precision": 0.004}
    found = jbea.expectation_gradient(
        kind(at, 0.0, at, 1.0 * unit), 0.0, "accepted", wrt="c", **sizes
    )
    agrees(found.gradient["c"], SLOPE / unit, cap=0.06 * abs(SLOPE) / unit)


@slow
def test_jax_grad_is_right_near_0_and_gives_its_error():
    def accepted(c):
        return jbea.differentiable_expectation(
            Walk(c), 0.0, "accepted", key=0, steps=512, errors=True
        )

    (value, errors), slope = jax.jit(jax.value_and_grad(accepted, has_aux=True))(1e-8)
    assert abs(slope - SLOPE) < 4 * errors.gradient["c"] < 0.2 * abs(SLOPE)
    assert abs(value - acceptance(0.0)) < 4 * errors.value < 0.005


def check_against_the_closed_form(value, stderr):
    truth = jax.grad(lambda weights: acceptance(NetworkWalk(weights).log_scale()))(WEIGHTS)
    value, stderr, truth = (ravel_pytree(tree)[0] for tree in (value, stderr, truth))
    assert value @ truth > 0.95 * np.linalg.norm(value) * np.linalg.norm(truth)
    assert abs(np.std((value - truth) / stderr) - 1) < 4 / (2 * len(truth)) ** 0.5


def test_one_ensemble_gives_the_gradient_in_a_hundred_weights():
    found = jbea.expectation_gradient(NetworkWalk(WEIGHTS), 0.0, "accepted", key=0, wrt="weights")
    estimates = {name: found.gradient[f"weights.{name}"] for name in WEIGHTS}
    check_against_the_closed_form(
        {n: e.value for n, e in estimates.items()}, {n: e.stderr for n, e in estimates.items()}
    )
    assert "not shown" in str(found)


@slow
def test_jax_grad_gives_it_too():
    def accepted(weights):
        kernel = NetworkWalk(weights)
        return jbea.differentiable_expectation(
            kernel, 0.0, "accepted", key=0, steps=256, errors=True
        )

    gradient, errors = jax.grad(accepted, has_aux=True)(WEIGHTS)
    check_against_the_closed_form(gradient, errors.gradient)


def test_any_pytree_holds_constants_and_a_part_of_it_can_be_named():
    linen = pytest.importorskip("flax.linen")
    layers = linen.Sequential([linen.Dense(3), linen.Dense(1)]).init(jax.random.key(0), jnp.ones(2))
    kernel = as_kernel(NetworkWalk({"net": layers, "more": [0.5, np.ones((2, 2))]}))
    chosen, x = choose(kernel, "weights.net.params.layers_0")
    assert chosen.shapes == ((3,), (2, 3)) and set(chosen.domains) == {REAL}
    changed = chosen.grid(x[None] + 1).kernel_at(kernel, 0)
    np.testing.assert_allclose(choose(changed, "layers_0")[1], x + 1)
    assert choose(changed, None)[1].size == 18 and choose(changed, "more.1")[1].sum() == 4


@jbea.pytree
class Layer:
    weights: jax.Array


@jbea.pytree
class Layered:
    domains: ClassVar = {"layer": jbea.Domain(0, 2)}
    layer: Layer

    def init(self, position, key):
        return position

    def step(self, state, key):
        return self.layer.weights * jax.random.normal(key, state.shape)


def test_the_numbers_of_a_module_vary_by_default_and_have_its_domain():
    chosen, values = choose(as_kernel(Layered(Layer(np.array([0.5, 1.5])))), None)
    assert values.tolist() == [0.5, 1.5] and chosen.domains == (jbea.Domain(0, 2),)


@jbea.pytree
class Draw:
    a: float

    def init(self, x, key):
        return x

    def step(self, x, key):
        return self.a + jax.random.normal(key)


@jbea.pytree
class PositiveDraw(Draw):
    domains: ClassVar = {"a": (0, np.inf, ("low",))}


def hill(x):
    return 5 - (x + 0.5) ** 2


@pytest.mark.parametrize(("kind", "best"), [(Draw, -0.5), (PositiveDraw, 0.0)])
def test_tune_passes_0_unless_a_domain_ends_there(kind, best):
    found = jbea.tune(kind(0.5), 0.0, hill, key=0)
    assert found.status == "ok" and abs(found.constants["a"] - best) < 0.04


@jbea.pytree
class Pair:
    a: float
    b: float

    def init(self, x, key):
        return x

    def step(self, x, key):
        return jnp.stack([self.a, self.b]) + 0.01 * jax.random.normal(key, (2,))


def valley(x):
    return -100 * (x[0] - x[1]) ** 2 - 0.09 * (x.sum() - 6) ** 2


def saddle(x):
    return -((x.prod() - 1) ** 2)


@slow
@pytest.mark.parametrize(("start", "observable", "top"), [(1.0, valley, -0.02), (0.0, saddle, 0)])
def test_tune_follows_a_narrow_valley_and_leaves_a_saddle(start, observable, top):
    found = jbea.tune(Pair(start, start), np.zeros(2), observable, key=0)
    assert found.mean.value > top - 0.003


@slow
def test_a_constant_far_from_0_is_differentiated_and_tuned_in_float64():
    found = jbea.expectation_gradient(
        Walk(1e5, centre=1e5), 0.0, "accepted", key=0, wrt="c", precision=0.0015
    )
    agrees(found.gradient["c"], SLOPE, cap=0.02 * abs(SLOPE))
    assert abs(jbea.tune(Draw(1e5), 0.0, hill, key=0).constants["a"] + 0.5) < 0.1


def test_tune_that_stops_on_a_slope_says_so_and_gives_the_best_so_far():
    found = jbea.tune(Draw(1.0), 0.0, jnp.arcsinh, key=0, iterations=2)
    assert found.status == "unconverged" and "still improves along a" in found.message
    assert found.algorithm.a == found.constants["a"] > 1 and found.gain.interval[0] > 0


@slow
@pytest.mark.parametrize("scale", [0.02, 3.0])
def test_tune_finds_the_best_scale_of_a_random_walk_from_both_sides(scale):
    """The limit 2.38 / sqrt(d) is within 1% of the best at d = 20."""
    walk, start = bea.random_walk(bea.normal_target, scale), np.ones(20)
    found = jbea.tune(walk, start, "squared_jump", key=0)
    assert found.status == "ok" and abs(found.constants["scale"] * 20**0.5 / 2.38 - 1) < 0.05


@slow
@pytest.mark.parametrize("rate", [0.04, 0.4])
def test_tune_finds_the_best_rate_of_mutation_from_both_sides(rate):
    rates = np.linspace(0.05, 0.4, 3501)
    best = rates[leading_ones_time(8, rates).argmin()]
    found = jbea.tune(Mutating(8, rate), key=0, until=jnp.all, iterations=24)
    assert abs(found.constants["rate"] / best - 1) < 0.1
    agrees(found.mean, leading_ones_time(8, found.constants["rate"]), cap=0.5)


@slow
def test_tune_learns_a_rule_that_beats_xnes():
    found = jbea.tune(slow_rule(), es.sphere, key=0, iterations=32)
    assert found.initial.value < 0.035 and found.rate.interval[0] > 0.15


@slow
def test_tune_reports_the_gain_on_each_problem_and_on_those_held_out():
    functions = [es.sphere, es.ellipsoid(10)]
    found = jbea.tune(
        es.xnes(3, c_sigma=0.3), functions, key=0, wrt="c_sigma", held_out=[5], iterations=16
    )
    places = [(each.settings["dim"], each.held_out) for each in found.problems]
    assert places == [(3, False), (3, False), (5, True)] and "held out" in str(found)
    apart = jbea.convergence_rate(es.xnes(5, **found.constants), key=1, chains=256, steps=256).rate
    agrees(found.problems[2].tuned, apart.value, truth_stderr=apart.stderr, cap=0.002)
    assert all(each.gain.interval[0] > 0 for each in found.problems)


@slow
def test_a_sweep_and_a_gradient_of_running_times_agree_with_runtime():
    def expected(c_sigma):
        found = jbea.runtime(es.xnes(3, c_sigma=c_sigma), key=1, targets=1e-4, chains=8192)
        return found.targets[0].evaluations

    lower, upper, sizes = expected(0.9), expected(1.1), {"key": 0, "targets": [1, 1e-4]}
    (point,) = jbea.sweep(es.xnes(3), es.sphere, over={"c_sigma": [0.9]}, **sizes).points
    agrees(point.runtime, lower.value, truth_stderr=lower.stderr, cap=2)
    found = jbea.rate_gradient(es.xnes(3), wrt="c_sigma", **sizes).gradient["c_sigma"]
    agrees(found, (upper.value - lower.value) / 0.2, truth_stderr=7.1 * lower.stderr, cap=8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": []}, "dim is an empty list"),
        ({"dim": [3, 30], "wrt": "weights"}, "no one value can serve both"),
        ({"held_out": ["rosenbrock"]}, "no function and no pair"),
        ({"targets": 1e-3, "steps": 100}, "runtimes take no steps"),
    ],
)
def test_bad_problems_are_refused(options, message):
    with refused(message):
        jbea.tune(es.xnes(3), es.sphere, key=0, **options)
