"""Whole samples, against closed forms and quadrature."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import GAMMA, GAMMA_FIGURES, agrees, refused, unit_normal

import jbea
from jbea import bea
from jbea.inference.sampling import differences


def test_a_conjugate_normal_posterior_and_its_evidence():
    y = np.random.default_rng(0).normal(3, 1, 700)
    result = jbea.sample(bea.Model(bea.normal(0, 2), y, unit_normal), key=0, chains=16)
    mean = y.sum() / 700.25
    agrees(result.parameters["x"], mean, cap=1e-3)
    agrees(result.expectation(lambda x: (x - mean) ** 2), 1 / 700.25, cap=4e-5)
    agrees(result.log_evidence, stats.multivariate_normal(cov=np.eye(700) + 4).logpdf(y), cap=0.04)


@pytest.mark.parametrize("power", GAMMA_FIGURES)
def test_the_gamma_shape(power):
    mean, variance, gap = GAMMA_FIGURES[power]
    result = jbea.sample(GAMMA, key=0, power=power, chains=16)
    agrees(result.parameters["x"], mean, cap=0.012 / power**0.4)
    agrees(result.expectation(lambda x: power * (x - mean) ** 2), variance, cap=0.03)
    top = stats.gamma.logpdf(1.5, 1.97337)
    agrees(result.log_evidence, np.log(gap) + power * top, cap=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("moves", ["gradients", "differences"])
def test_growing_data_give_the_same_posterior_for_fewer_evaluations(moves):
    y = np.random.default_rng(0).normal(3, 1, 9000)
    model, mean = bea.Model(bea.normal(0, 1e4), y, unit_normal), y.mean()
    evidence = stats.norm.logpdf(y, mean).sum() + stats.norm.logpdf(mean, 0, 1e4)
    options = {"key": 0, "moves": moves, "population": 128}
    grown, annealed = (jbea.sample(model, grow=grow, **options) for grow in (True, False))
    for found in (grown, annealed):
        agrees(found.parameters["x"], mean, cap=5e-4)
        agrees(found.log_evidence, evidence + np.log(2 * np.pi / len(y)) / 2, cap=0.03)
    assert grown.evaluations < annealed.evaluations


def test_populations_that_never_agree_give_no_number(monkeypatch):
    monkeypatch.setattr(differences, "_STRETCHES", [1, 1])
    monkeypatch.setattr(differences, "_APART", 0)
    result = jbea.sample(GAMMA, key=0, moves="differences")
    assert (result.status, result.parameters, result.log_evidence) == ("unconverged", None, None)
    assert "means of x differ" in result.message
    with refused("status unconverged supports no expectation"):
        result.expectation(abs)


def folded(p, row):
    """A normal likelihood of the distance from a centre. It is NaN if the scale is negative."""
    centre, y, scale = row
    return unit_normal(jnp.abs(p["a"][0] - centre) / scale, y / scale) - jnp.log(scale)


def folded_sample(low, high, row):
    return jbea.sample(bea.Model({"a": bea.uniform([low], high)}, [row], folded), key=0)


def test_two_modes_keep_their_weights_and_the_draws_can_be_exported(tmp_path):
    result = folded_sample(-2, 2, [0, 1, 1 / 8])
    agrees(result.expectation(lambda p: p["a"][0] > 0), 0.5, cap=0.015)
    posterior = result.to_arviz()["posterior"]
    draws = result.settings["draws"]
    assert dict(posterior["a"].sizes) == {"chain": 8, "draw": draws, "a_dim_0": 1}
    assert "a[0]" in repr(result)
    result.to_csv(tmp_path / "draws.csv")
    table = np.loadtxt(tmp_path / "draws.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(table.T, [np.arange(8).repeat(draws), result.draws["a"].ravel()])
    with refused("no predict function"):
        result.predict()


def test_a_posterior_far_from_zero():
    result = folded_sample(1.7e9, 1.7e9 + 60, [1.7e9, 30, 1 / 8])
    agrees(result.expectation(lambda p: p["a"][0]), 1.7e9 + 30, cap=0.01)


def test_a_likelihood_that_is_nan_everywhere_is_refused():
    with refused("NaN or has zero likelihood at all"):
        folded_sample(-2, 2, [0, 1, -1.0])


def test_a_line_has_students_posterior_and_predictions():
    """The priors are flat, also over the decades of b, and 1/sigma."""
    x = np.linspace(0, 3, 15)
    table = {"x": x, "y": 1 + 2 * x + np.random.default_rng(0).normal(0, 0.5, 15)}
    model = jbea.formula_model("y = a + b*x", table, {"a": (-50, 50), "b": (0.01, 100)})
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
