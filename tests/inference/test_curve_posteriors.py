"""Priors, and `sample` on the model of a curve."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import agrees, refused

import jbea
from jbea import bea
from jbea.core.precision import working_in

X = np.linspace(0, 3, 15)
TABLE = {"x": X, "y": 1 + 2 * X + np.random.default_rng(0).normal(0, 0.5, 15)}
BOX = {"a": (-50, 50), "b": (0.01, 100)}


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (bea.half_normal(2), stats.halfnorm(scale=2)),
        (bea.half_cauchy(2), stats.halfcauchy(scale=2)),
        (bea.gamma(0.5, 3), stats.gamma(0.5, scale=1 / 3)),
        (bea.beta(2, 0.7), stats.beta(2, 0.7)),
        (bea.flat(-2, 3), stats.uniform(-2, 5)),
    ],
)
def test_a_prior_has_its_density_and_draws_from_it(prior, law):
    with working_in("float64"):
        points = np.array([-3, 0.01, 0.6, 1.5])
        np.testing.assert_allclose(jax.vmap(prior.log_prob)(points), law.logpdf(points), 1e-10)
        draws = jax.vmap(prior.sample)(jax.random.split(jax.random.key(0), 4000))
    assert stats.kstest(draws, law.cdf).statistic * 4000**0.5 < 2.2  # once in 8,000


def test_flat_with_one_bound_is_improper_and_bounds_a_fit():
    model = bea.Model(
        bea.flat(0), [-1.0, -2.0], lambda m, y: -((y - m) ** 2), initial=bea.half_normal()
    )
    assert jbea.fit(model, key=0).profile["x"] == pytest.approx(
        (0, (2.25 + 0.96036) ** 0.5 - 1.5), 1e-4
    )


def test_a_line_has_students_posterior_and_predictions():
    """The priors are flat, also over the decades of b, and 1/sigma."""
    model = jbea.formula_model("y = a + b*x", TABLE, BOX)
    posterior, result = jbea.sample(model, key=0, quantiles=[0.1, 0.9]), jbea.fit(model, key=0)
    for name, estimate in result.parameters.items():
        agrees(posterior.parameters[name], estimate.value, cap=0.01)
        expected = stats.t.interval(0.8, 13, estimate.value, estimate.stderr)
        assert posterior.quantiles[name] == pytest.approx(expected, abs=0.12 * estimate.stderr)
    agrees(
        posterior.expectation(lambda p: p["sigma"] ** 2),
        result.residual_sum_of_squares / 11,
        cap=0.01,
    )
    new, (low, high) = (
        posterior.predict([5.0], draws=8000),
        result.predict(5, band="prediction").interval,
    )
    assert abs(np.mean((low < new) & (new < high)) - 0.95) < 4 * (0.95 * 0.05 / 8000) ** 0.5
    assert len(posterior.plot().axes) == 1 + 6


def test_counts_have_their_conjugate_posterior_and_evidence():
    counts = np.array([3, 0, 4, 1])
    model = jbea.formula_model("n = rate", {"n": counts}, family="poisson")
    posterior = jbea.sample(model, key=0, priors={"rate": bea.gamma(2, 0.5)})
    agrees(posterior.parameters["rate"], 10 / 4.5, cap=0.02)
    joint = stats.poisson.logpmf(counts, 2).sum() + stats.gamma.logpdf(2, 2, scale=2)
    agrees(posterior.log_evidence, joint - stats.gamma.logpdf(2, 10, scale=1 / 4.5), cap=0.02)


def test_bounds_cut_a_prior_off():
    model = jbea.formula_model("y = m", {"y": [0.3, -0.9]}, {"m": (0, None)}, errors=1)
    posterior = jbea.sample(model, key=0, priors={"m": bea.normal(0, 1)})
    agrees(
        posterior.parameters["m"],
        stats.truncnorm.mean(0.2 * 3**0.5, np.inf, -0.2, 3**-0.5),
        cap=0.01,
    )
    assert posterior.log_evidence is None


@pytest.mark.parametrize(
    ("bounds", "priors", "message"),
    [
        ({"a": (0, 1)}, None, "b needs two bounds or a proper prior"),
        (BOX, {"c": bea.normal()}, "'c'; known: a, b, sigma"),
        (BOX | {"a": (-2, -1)}, {"a": bea.half_normal()}, "outside its bounds"),
        (BOX, {"a": bea.normal(jnp.zeros(2))}, "shape"),
    ],
)
def test_priors_that_do_not_fit_are_refused(bounds, priors, message):
    with refused(message):
        jbea.sample(jbea.formula_model("y = a + b*x", TABLE, bounds), key=0, priors=priors)
