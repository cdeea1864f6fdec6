"""Priors of NumPyro whose support is no box, and improper ones in disguise."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats
from support import agrees, refused, unit_normal

import jbea
from jbea import bea
from jbea.engine.batching.once import probe
from jbea.models.supports import chart_of, freed

dist = pytest.importorskip("numpyro.distributions")


def log_likelihood(p, row):
    counts, times = row
    return counts @ jnp.log(p["p"]) - times @ p["p"]


def shares(counts, concentration=1.0, times=(0, 0, 0)):
    prior = {"p": dist.Dirichlet(np.full(3, concentration))}
    return bea.Model(prior, np.array([[counts, times]], float), log_likelihood)


def test_a_simplex_has_its_mean_and_evidence():
    found = jbea.sample(shares([30, 8, 2]), key=1)
    agrees(found.expectation(lambda p: p["p"][2]), 3 / 43, cap=1e-3)
    exact = special.gammaln([3, 31, 9, 3]).sum() - special.gammaln(43)
    agrees(found.log_evidence, exact, cap=0.01)
    np.testing.assert_allclose(found.draws["p"].sum(-1), 1)


@pytest.mark.slow
def test_a_fit_on_a_simplex_takes_no_jacobian():
    found = jbea.fit(shares([30, 8, 2], 3.0), key=0, method="map")
    counts = [32, 10, 4]  # with those of the prior
    p = np.divide(counts, sum(counts))
    assert found.status == "ok" and found.names == ["p[0]", "p[1]", "p[2]"]
    np.testing.assert_allclose(found.position["p"], p, 1e-4)
    np.testing.assert_allclose(
        found.parameters["p"].stderr, (p * (1 - p) / sum(counts)) ** 0.5, 0.1
    )


@pytest.mark.slow
def test_a_fit_at_the_edge_of_a_simplex_is_on_its_bound():
    found = jbea.fit(shares([30, 8, 0]), key=0, method="map")
    assert (found.status, found.parameters["p"]) == ("on_bound", None)


@pytest.mark.slow
def test_a_population_holds_parameters_and_not_free_coordinates():
    population = jbea.run(bea.canonical(shares([30, 8, 2])), key=0, chains=16, steps=6).state
    np.testing.assert_allclose(population.population["p"].sum(-1), 1, 1e-5)
    agrees(jbea.results.mean_of(population.population["p"][..., 2].mean(1)), 3 / 43, cap=2e-3)


def correlation(matrix):
    """Under LKJ(2), in dimension 2."""
    return np.log(0.75 * (1 - matrix[1, 0] ** 2))


@pytest.mark.parametrize(
    ("prior", "entries", "log_density"),
    [
        (dist.LKJCholesky(2, 2.0), [2], correlation),
        (dist.LKJ(2, 2.0), [2], correlation),
        (dist.Wishart(4.0, np.eye(2)), [0, 2, 3], stats.wishart(4, np.eye(2)).logpdf),
    ],
)
def test_in_free_coordinates_a_prior_keeps_its_mass(prior, entries, log_density):
    """`entries` are those of the flat parameters that determine the others."""
    model = bea.Model(prior, [0.0], lambda x, _: 0.0)
    chart, u = chart_of(model), np.array([0.4, -0.3, 0.2])[: len(entries)]
    found = probe(lambda prior, u: prior.log_prob(u))(freed(model, volume=True).prior, u)
    log_det = np.linalg.slogdet(chart.jacobian(u, u)[entries])[1]
    assert found == pytest.approx(log_density(chart.naturals(u, u)) + log_det, abs=1e-6)


def test_an_ordered_pair_has_no_density_out_of_order():
    prior = dist.ImproperUniform(dist.constraints.ordered_vector, (), (2,))
    model = bea.Model(prior, [0.0], unit_normal, initial=bea.normal([0, 0], 5))
    log_prob = probe(lambda prior, x: prior.log_prob(x))
    assert [log_prob(model.prior, np.array(x)) for x in ([0.0, 1], [1.0, 0])] == [0, -np.inf]


def test_a_support_without_a_transform_is_refused():
    model = bea.Model(dist.ProjectedNormal(np.ones(3)), [0.0], lambda x, _: x[0])
    with refused("no transform onto the support of ProjectedNormal"):
        jbea.sample(model, key=0)


@pytest.mark.parametrize(
    "prior",
    [
        dist.ImproperUniform(dist.constraints.real, (), ()).expand([2]).to_event(1),
        dist.Normal().mask(False).expand([2]).to_event(1),
    ],
)
def test_a_wrapped_improper_prior_is_known_as_such(prior):
    with refused("improper"):
        bea.Model(prior, [3.0], unit_normal)
    assert not bea.Model(prior, [3.0], unit_normal, initial=bea.normal([0, 0], 9)).prior.proper


def test_mass_that_no_float_can_hold_is_named():
    found = jbea.sample(shares([0, 0, 0], 0.05, times=[3, 0, 0]), key=1)
    assert found.status == "imprecise" and "edge of its support" in found.message
