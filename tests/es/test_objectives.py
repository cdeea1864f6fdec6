"""The test functions at known points, and noise."""

import jax
import numpy as np
import pytest
from support import refused

from jbea import es
from jbea.es.objectives import untransformed


@pytest.mark.parametrize(
    ("f", "x", "value"),
    [
        (es.p_norm(0.5), [1, -4], 9),
        (es.p_norm(np.inf), [1, -4], 4),
        (es.p_norm(1e3), [1, -4], 4),
        (es.ellipsoid(100), [1, -4], 1601),
        (es.rosenbrock, [1, 1, 1], 0),
        (es.rastrigin, [0, 0, 0], 0),
        (es.transformed(es.linear, "cube"), [-2, 8], -8),
        (es.transformed(es.linear, "sqrt"), [-4, 8], -2),
        (es.transformed(es.linear, "stairs"), [1.5, 8], 2.5),
    ],
)
def test_an_objective_at_a_known_point(f, x, value):
    assert jax.jit(lambda x: f(x))(np.array(x, float)) == value


def test_a_rotated_ellipsoid_has_the_same_axes_in_other_directions():
    f = es.ellipsoid(100, rotated=True)
    hessian = np.asarray(jax.jit(jax.hessian(lambda x: f(x)))(np.zeros(3))) / 2
    np.testing.assert_allclose(np.linalg.eigvalsh(hessian), [1, 10, 100], rtol=1e-4)
    assert abs(hessian[0, 1]) > 1


def test_the_star_has_non_convex_sublevel_sets():
    (a, b), star = np.eye(2), es.star()
    assert star((a + b) / 2) > max(star(a), star(b))


def test_transforms_can_be_taken_off():
    assert untransformed(es.transformed(es.transformed(es.sphere, "log"), np.exp)) is es.sphere


def test_noise_multiplies_the_value_or_is_added():
    draw = float(jax.random.normal(jax.random.key(3)))
    multiplied = es.noisy(lambda x: x, 0.5)(2.0, jax.random.key(3))
    added = es.noisy(lambda x: x, 0.5, additive=True)(2.0, jax.random.key(3))
    assert (multiplied, added) == pytest.approx((2 * np.exp(draw / 2), 2 + draw / 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: es.transformed(es.sphere, "square"), "known: sqrt"),
        (lambda: es.transformed(es.noisy(es.sphere, 1), "log"), "transform the objective first"),
        (lambda: es.rosenbrock(np.ones(1)), "dim of at least 2"),
        (lambda: es.noisy(0.1), "the objective must be a function, got float"),
        (lambda: es.noisy(es.sphere, additive=True), "additive needs noise"),
    ],
)
def test_bad_input_is_refused_in_one_line(call, message):
    with refused(message):
        call()
