"""Bounds as users write them, and the bijectors onto them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit
from support import refused

from jbea.numerics.bijectors import IntervalBijector
from jbea.numerics.bounds import as_interval, as_pair

LOW, HIGH = np.array([-1, 2, -np.inf, -np.inf]), np.array([3, np.inf, 5, np.inf])
U = np.random.default_rng(0).normal(0, 3, (6, 4))


@pytest.mark.parametrize("sinh", [False, True])
def test_each_kind_of_interval_has_its_map_its_inverse_and_its_jacobian(sinh):
    bijector, (a, b, c, d) = IntervalBijector(LOW, HIGH, sinh), U.T
    x = np.transpose([4 * expit(a) - 1, 2 + np.exp(b), 5 - np.exp(-c), np.sinh(d) if sinh else d])
    np.testing.assert_allclose(bijector.constrain(U), x)
    np.testing.assert_allclose(bijector.unconstrain(x), U, atol=1e-10)
    slopes = (bijector.constrain(U + 1e-5) - bijector.constrain(U - 1e-5)) / 2e-5
    np.testing.assert_allclose(bijector.log_det_jacobian(U), np.log(slopes).sum(1), atol=1e-6)


def test_a_value_on_an_end_or_beyond_it_gets_coordinates_just_inside():
    bijector, x = IntervalBijector(LOW, HIGH), np.array([[-1, 2, 5, 0.0], [3, 1, 6, 0]])
    assert bijector.constrain(bijector.unconstrain(x)) == pytest.approx(x.clip(LOW, HIGH))
    inside = bijector.constrain(bijector.unconstrain(x, margin=0.4))
    assert inside[0] == pytest.approx([-1 + 4 / 11, 2.4, 4.6, 0])


def test_a_traced_bijector_is_the_same_and_has_a_gradient_far_out():
    bijector = IntervalBijector(LOW, HIGH)

    @jax.jit
    def traced(u):
        x, slopes = bijector.constrain(u), jax.grad(lambda u: bijector.constrain(u).sum())(u)
        return x, bijector.unconstrain(x), bijector.log_det_jacobian(u), slopes

    u = np.array([0.3, -1, 2, 1e4])
    x, back, log_det, slopes = traced(jnp.asarray(u))
    np.testing.assert_allclose([x, back], [bijector.constrain(u), u], 1e-5)
    assert float(log_det) == pytest.approx(np.log(slopes).sum(), 1e-5)


def test_a_missing_end_is_infinite_and_a_number_serves_all_coordinates():
    np.testing.assert_array_equal(as_interval(*as_pair(None)), [-np.inf, np.inf])
    np.testing.assert_array_equal(as_interval(*as_pair(([0, None], 2))), [[0, -np.inf], [2, 2]])


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        (3, r"must be \(low, high\)"),
        ("01", r"must be \(low, high\)"),
        ((0, 1, 2), r"must be \(low, high\)"),
        ((1, 1), "low must be below high"),
        ((np.nan, 1), "low must be below high"),
        (("few", 1), "low must be a number"),
        ((0, 10**400), "high is too large for a float"),
        (([0, 0], [1, 1, 1]), "the same shape"),
    ],
)
def test_what_is_no_interval_is_refused(bounds, message):
    with refused(message):
        as_interval(*as_pair(bounds))
