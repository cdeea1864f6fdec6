"""Posteriors that do not exist, and means that do not."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import integrate, special, stats
from support import agrees, refused, unit_normal

import jbea
from jbea import bea

DISTANCES = np.array([0.5, 0.5, 1, 1, 2, 2])  # of separated data from the separating point


def logistic(b, distance):
    return jax.nn.log_sigmoid(b * distance)


def test_separated_data_leave_a_flat_prior_improper():
    found = jbea.sample(
        bea.Model(bea.flat(), DISTANCES, logistic, initial=bea.normal(0, 10)), key=0
    )
    assert (found.status, found.quantiles) == ("improper", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "log_likelihood",
    [
        lambda x, y: unit_normal(x[0] + x[1], y),  # only the sum is known
        lambda x, y: unit_normal(x[0], y) + jnp.logaddexp(unit_normal(x[1], y), -15.0),  # a plateau
    ],
)
def test_a_flat_prior_that_the_data_do_not_confine_is_improper(log_likelihood):
    model = bea.Model(bea.flat(), [1.0], log_likelihood, initial=bea.uniform([-5, -5], 5))
    assert jbea.sample(model, key=0).status == "improper"


@pytest.mark.slow
def test_a_posterior_may_reach_beyond_its_initial_distribution():
    model = bea.Model(bea.flat(), [0.0], unit_normal, initial=bea.uniform(-9, 1))
    agrees(jbea.sample(model, key=0).expectation(lambda x: x > 1), stats.norm.sf(1), cap=0.006)


@pytest.mark.slow
def test_a_cauchy_tail_has_quantiles_and_no_mean():
    def density(b):
        return stats.cauchy.pdf(b, 0, 2.5) * special.expit(b * DISTANCES).prod()

    found = jbea.sample(bea.Model(dist.Cauchy(0, 2.5), DISTANCES, logistic), key=0)
    assert (found.status, found.parameters, found.sd) == ("ok", {"x": None}, {"x": None})
    below, above = (integrate.quad(density, *ends)[0] for ends in ((-50, 30), (30, np.inf)))
    agrees(found.expectation(lambda b: b > 30), above / (below + above), cap=0.004)
    with refused("no mean is given for"):
        found.expectation(lambda b: b)
    assert "x has no mean" in found._repr_html_() and "none" in str(found)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["parameters"] == {"x": None}


@pytest.mark.slow
def test_only_the_entries_without_a_variance_are_withheld():
    prior = dist.StudentT(np.array([1.5, 2, 4]), 1.0)
    found = jbea.sample(bea.Model(prior, [0.0], lambda x, y: y), key=0)
    mean = found.parameters["x"]
    assert np.isnan(mean.value).tolist() == [True, True, False] and "x[0], x[1]." in found.message
    assert abs(mean.value[2] - 1) < 4 * mean.stderr[2] < 0.08


class Unnormalized:
    def sample(self, key):
        return jax.random.normal(key)

    def log_prob(self, x):
        return -(x**2) / 2


@pytest.mark.slow
def test_a_prior_that_is_not_normalized_has_no_evidence():
    found = jbea.sample(bea.Model(Unnormalized(), [1.0], unit_normal), key=0)
    assert found.log_evidence is None and "integrates to 2.51" in found.message
    agrees(found.parameters["x"], 0.5, cap=0.01)


@pytest.mark.slow
def test_a_small_mode_is_no_heavy_tail():
    grid = np.linspace(-8, 8, 4001)
    weights = special.softmax(stats.norm.logpdf(grid, -2, 1.5) + stats.norm.logpdf(4, grid**2))
    found = jbea.sample(
        bea.Model(bea.normal(-2, 1.5), [4.0], lambda x, y: unit_normal(x * x, y)), key=0
    )
    agrees(found.parameters["x"], weights @ grid, cap=0.01)
    assert found.sd["x"] == pytest.approx((weights @ (grid - weights @ grid) ** 2) ** 0.5, rel=0.1)


@pytest.mark.slow
def test_four_schools_leave_the_variance_of_their_spread_infinite():
    def log_likelihood(p, row):
        return jax.scipy.stats.norm.logpdf(row[0], p["mu"], jnp.hypot(row[1], p["tau"]))

    prior, initial = {"mu": bea.flat(), "tau": bea.flat(0)}, {"mu": bea.normal(0, 50)}
    rows, initial["tau"] = [[28.0, 15], [8, 10], [-3, 16], [7, 11]], bea.half_normal(50)
    found = jbea.sample(bea.Model(prior, rows, log_likelihood, initial=initial), key=0)
    assert (found.status, found.sd["tau"]) == ("ok", None) and "none" in str(found)


def overdispersed(counts):
    mean = numpyro.sample("mean", dist.Exponential(0.1))
    size = jnp.exp(numpyro.sample("log_size", dist.Normal(0, 10)))
    numpyro.sample("y", dist.NegativeBinomial2(mean, size), obs=counts)


def student(y, prior):
    numpyro.sample("y", dist.StudentT(numpyro.sample("df", prior), 0, 1), obs=y)


@pytest.mark.slow
def test_a_density_that_rounding_makes_huge_far_out_is_no_mode():
    counts = np.random.default_rng(0).negative_binomial(2, 0.2, 30)
    logs, means = np.meshgrid(np.linspace(-3, 8, 100), np.linspace(2, 25, 100))
    sizes = np.exp(logs)[..., None]
    density = stats.nbinom.logpmf(counts, sizes, sizes / (sizes + means[..., None])).sum(-1)
    weights = special.softmax(density - logs**2 / 200 - means / 10)
    found = jbea.sample(jbea.interop.from_numpyro(overdispersed, counts), key=0)
    agrees(found.parameters["mean"], np.sum(weights * means), cap=0.02)

    y, logs = stats.t.rvs(2, size=200, random_state=5), np.linspace(-1, 3, 400)
    weights = special.softmax(stats.t.logpdf(y, np.exp(logs)[:, None]).sum(1) - logs**2 / 200)
    found = jbea.sample(jbea.interop.from_numpyro(student, y, dist.LogNormal(0, 10)), key=0)
    agrees(found.parameters["df"], weights @ np.exp(logs), cap=0.005)


@pytest.mark.slow
def test_draws_that_belong_where_rounding_decides_are_refused():
    y = np.random.default_rng(0).normal(size=200)
    found = jbea.sample(jbea.interop.from_numpyro(student, y, dist.LogNormal(30, 5)), key=0)
    assert found.status == "imprecise" and "df went where rounding" in found.message
