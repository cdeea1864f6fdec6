"""A function with only a rule for reverse mode gives what the same function gives without it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.ode import odeint

import jbea
from jbea import bea
from jbea.core.tracing import public
from jbea.inference.surface import Surface
from jbea.models.derivatives import value_and_slopes

exp = jax.custom_vjp(lambda z: jnp.exp(z))
exp.defvjp(lambda z: (exp(z), exp(z)), lambda kept, cotangent: (kept * cotangent,))

T = np.linspace(0.1, 3, 12)
Y = 2 * np.exp(-0.7 * T) + 0.02 * np.random.default_rng(0).normal(size=12)
BOX = {"a": (0.1, 5), "k": (0.1, 3)}


def decay(exp, **options):
    return bea.regression(lambda p, t: p["a"] * exp(-p["k"] * t), T, Y, BOX, **options)


def solved(z):
    return odeint(lambda y, t, z: z * y, 1.0, jnp.array([0.0, 1.0]), z, rtol=1e-12, atol=1e-12)[1]


def test_slopes_stay_finite_where_a_curve_passes_through_zero():
    _, slopes = value_and_slopes(lambda p: exp(p[0]) + (0 / p[0]) ** p[1], jnp.array([1.0, 0.5]))
    assert np.asarray(slopes) == pytest.approx([np.e, 0])


@pytest.mark.parametrize(
    ("model", "rtol"),
    [
        (lambda exp: decay(exp, family="student_t", errors=0.02), 0.05),  # less the curve's bend
        (
            lambda exp: bea.Model(
                {name: bea.uniform(*ends) for name, ends in BOX.items()},
                (T, Y),
                lambda p, row: -((row[1] - p["a"] * exp(-p["k"] * row[0])) ** 2),
            ),
            1e-12,
        ),
    ],
)
def test_other_likelihoods_get_their_derivatives(model, rtol):
    @public
    def derivatives(exp):
        like = dict.fromkeys(BOX, np.zeros(()))
        surface = Surface(model(exp), like, np.ones(2), with_prior=False)
        return surface.derivatives(np.array([[2, 0.7]]))

    (gradient, curvature), expected = derivatives(exp), derivatives(jnp.exp)
    np.testing.assert_allclose(gradient, expected[0], 1e-10)
    np.testing.assert_allclose(curvature, expected[1], rtol)


@pytest.mark.slow
@pytest.mark.parametrize("rule", [exp, solved])
def test_a_fit_has_its_errors_bands_and_profiles(rule):
    def numbers(found):
        k, band = found.parameters["k"], found.predict([1.0], band="prediction")
        return [k.value, k.stderr, *found.profile["k"], *np.ravel(band.interval)]

    found, expected = (numbers(jbea.fit(decay(each), key=0)) for each in (rule, jnp.exp))
    assert found == pytest.approx(expected, 1e-6) and found[0] == pytest.approx(0.7, abs=0.03)
