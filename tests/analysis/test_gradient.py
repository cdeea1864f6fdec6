import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from quadrature import one_plus_one
from support import Best, agrees, refused

import jbea
from jbea import bea, es
from jbea.core.pytree import replace

REFERENCE = {"c_sigma": 0.08088, "c_m": -0.031657}


def walk(scale):
    return bea.random_walk(bea.normal_target, scale)


def acceptance_slope(scale):
    """Of (2 / pi) arctan(2 / scale)."""
    return -4 / (math.pi * (scale**2 + 4))


def test_the_reference_derivatives():
    result = jbea.rate_gradient(es.xnes(10), es.sphere, key=0)
    for name, truth in REFERENCE.items():
        assert abs(result.gradient[name].value - truth) < 0.003
        assert result.gradient[name].stderr < 0.001


def test_the_reference_derivatives_through_jax_grad():
    def rate(constants):
        return jbea.differentiable_rate(es.xnes(10, **constants), es.sphere, key=0)

    value, gradient = jax.value_and_grad(rate)(dict.fromkeys(REFERENCE, 1.0))
    assert value == pytest.approx(0.133048, abs=4e-4)
    assert gradient == pytest.approx(REFERENCE, abs=0.003)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "f", "name"),
    [
        (es.csa(4), es.sphere, "damping"),
        (es.csa(4, c_sigma=1), es.sphere, "c_sigma"),  # at the end of its domain
        (es.self_adaptive(4), es.ellipsoid(10), "tau"),
    ],
)
def test_derivatives_agree_with_differences_of_independent_runs(strategy, f, name):
    found = jbea.rate_gradient(strategy, f, key=0, wrt=name, precision=0.01).gradient[name]
    at = getattr(strategy, name)
    step = at / 8
    stencil = {0: 1.5, -1: -2, -2: 0.5} if at == 1 else {1: 0.5, -1: -0.5}
    runs = [
        jbea.sweep(strategy, f, key=10 + i, over={name: [at + i * step]}, steps=8000).points[0].rate
        for i in stencil
    ]
    weights = np.array(list(stencil.values())) / step
    stderr = np.linalg.norm(weights * [run.stderr for run in runs])
    agrees(found, weights @ [run.value for run in runs], truth_stderr=stderr, cap=0.005)


@pytest.mark.slow
def test_the_derivatives_of_the_one_plus_one_by_quadrature():
    def rate(kappa=1 / 3, p=0.2):
        return one_plus_one(2, kappa, p).rate

    assert rate() == pytest.approx(0.046184, abs=2e-5)
    found = jbea.rate_gradient(es.one_plus_one(2), key=0).gradient
    agrees(found["kappa"], (rate(kappa=0.34333) - rate(kappa=0.32333)) / 0.02, cap=0.001)
    agrees(found["target_success"], (rate(p=0.205) - rate(p=0.195)) / 0.01, cap=0.002)


@pytest.mark.slow
def test_scaling_the_weights_changes_nothing():
    strategy = es.xnes(3, population=4)
    found = jbea.rate_gradient(strategy, key=0, wrt="weights", precision=0.01).gradient["weights"]
    along, stderr = strategy.weights @ found.value, strategy.weights @ found.stderr
    assert abs(along) < 4 * stderr < abs(found.value).max()


@pytest.mark.parametrize("scale", [0.5, 2.4])
def test_the_slope_of_the_acceptance_rate(scale):
    found = jbea.expectation_gradient(walk(scale), 0.0, "accepted", key=0).gradient
    agrees(found["scale"], acceptance_slope(scale), cap=0.01)
    agrees(found["temperature"], -scale / 2 * acceptance_slope(scale), cap=0.005)


def test_an_expectation_under_jit_vmap_and_grad():
    def accepted(scale, key):
        return jbea.differentiable_expectation(walk(scale), 0.0, lambda s: s.accepted, key=key)

    scales = np.array([1.0, 3.0, -1.0])
    keys = jax.random.split(jax.random.key(0), 3)
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(accepted)))(scales, keys)
    assert values[:2] == pytest.approx(2 / np.pi * np.arctan(2 / scales[:2]), abs=0.002)
    assert slopes[:2] == pytest.approx(acceptance_slope(scales[:2]), abs=0.008)
    assert np.isnan(values[2])  # outside the domain


@pytest.mark.slow
def test_a_users_function_and_its_derivative_in_the_temperature():
    options = {"key": 0, "wrt": "temperature"}
    result = jbea.expectation_gradient(walk(2.0), 0.0, lambda x: x**2, **options)
    agrees(result.mean, 1, cap=0.005)
    agrees(result.gradient["temperature"], 1, cap=0.02)


@pytest.mark.slow
def test_where_there_is_no_rate_there_is_no_derivative():
    result = jbea.rate_gradient(es.emna(10), key=0)
    assert (result.status, result.gradient) == ("unstable", None)
    with refused("unstable"):
        jbea.differentiable_rate(es.emna(3), key=0, steps=64)


def test_what_cannot_be_differentiated_says_so():
    with refused("use jbea.differentiable_rate"):
        jax.grad(lambda c: jbea.convergence_rate(replace(es.xnes(3), c_m=c), key=0))(1.0)
    with refused("do not close over"):
        jax.grad(
            lambda a: jbea.differentiable_rate(es.xnes(3), lambda x: jnp.sum(a * x**2), key=0)
        )(1.0)
    with refused("second derivatives"):
        jax.grad(
            jax.grad(lambda s: jbea.differentiable_expectation(walk(s), 0.0, "accepted", key=0))
        )(1.0)
    with refused("known: weights, c_m, c_sigma"):
        jbea.rate_gradient(es.xnes(3), key=0, wrt="population")
    with refused("known: floor"):
        jbea.rate_gradient(Best(3), key=0, wrt="rate")


def test_the_attribute_of_a_plain_class_is_differentiated_too():
    class Pulled:
        def __init__(self, centre):
            self.centre = centre

        def init(self, position, key):
            return position

        def step(self, x, key):
            return (x + self.centre) / 2 + jax.random.normal(key)

    def mean(centre):
        return jbea.differentiable_expectation(Pulled(centre), 0.0, key=0, chains=256, steps=256)

    assert jax.value_and_grad(mean)(3.0) == pytest.approx((3, 1), abs=0.04)
