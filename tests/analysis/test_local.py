"""The rate near a minimum."""

import jax.numpy as jnp
import numpy as np
import pytest
from support import agrees, refused

import jbea
from jbea import es

CENTRE, WEIGHTS, START = (
    np.array([1.5, -2, 0.3]),
    np.array([1, 3, 10.0]),
    np.array([0.7, -0.4, 0.9]),
)
EFFORT = {"chains": 256, "steps": 2048}


def bowl(x):
    x = x - CENTRE
    return 1000 + jnp.sum(WEIGHTS * x**2 + 0.3 * x**3 + x**4)


def test_higher_terms_a_shift_and_an_offset_leave_the_rate_of_the_quadratic():
    refusal = jbea.convergence_rate(es.xnes(3), bowl, key=0)
    assert refusal.status == "not_scaling_invariant" and "local=True" in refusal.message
    truth = jbea.convergence_rate(es.xnes(3), lambda x: WEIGHTS @ x**2, key=1, **EFFORT).rate
    for optimum in ({}, {"optimum": CENTRE}):
        found = jbea.convergence_rate(es.xnes(3), bowl, key=0, local=True, **optimum, **EFFORT)
        agrees(found.rate, truth.value, cap=1e-3, truth_stderr=truth.stderr)
        np.testing.assert_allclose(found.settings["minimum"], CENTRE, atol=1e-9)


@pytest.mark.slow
def test_cma_on_rosenbrock_has_its_rate_on_the_sphere():
    truth = jbea.convergence_rate(es.cma(3), key=1, **EFFORT).rate
    found = jbea.convergence_rate(
        es.cma(3), es.rosenbrock, key=0, start=-START, local=True, **EFFORT
    )
    agrees(found.rate, truth.value, cap=1e-3, truth_stderr=truth.stderr)


@jbea.pytree
class Tilted:
    """Its constant moves the minimum, where the Hessian is diag(1, 1 + 3 a^2)."""

    a: float

    def __call__(self, x):
        return x[0] ** 2 / 2 + x[1] ** 2 / 2 + x[1] ** 4 / 4 - (self.a + self.a**3) * x[1]


@pytest.mark.slow
def test_a_sweep_follows_the_minimum_as_a_constant_moves_it():
    found = jbea.sweep(es.xnes(2), Tilted(1.0), key=0, local=True, over={"a": [0.1, 2]}, **EFFORT)
    over = {"condition": [1.03, 13]}
    truth = jbea.sweep(es.xnes(2), es.ellipsoid(2), key=1, over=over, **EFFORT)
    for point, known in zip(found.points, truth.points, strict=True):
        agrees(point.rate, known.rate.value, cap=2e-3, truth_stderr=known.rate.stderr)


def test_a_minimum_that_is_no_quadratic_has_no_number():
    def quartic(x):
        return 1000 + x[0] ** 4 + x[1:] @ x[1:]

    found = jbea.convergence_rate(es.xnes(3), quartic, key=0, local=True, start=START)
    assert (found.status, found.rate) == ("singular", None)


def test_noise_has_no_local_rate():
    with refused("use runtime"):
        jbea.convergence_rate(es.xnes(3), es.noisy(bowl, 0.1), key=0, local=True)
