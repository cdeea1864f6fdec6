"""Priors of NumPyro whose support is no box, and improper ones in disguise."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats
from support import agrees, refused, unit_normal

import jbea
from jbea import bea

dist = pytest.importorskip("numpyro.distributions")


def shares(counts, concentration=1.0):
    prior = {"p": dist.Dirichlet(np.full(3, concentration))}
    return bea.Model(prior, np.array([counts], float), lambda p, row: row @ jnp.log(p["p"]))


def test_a_simplex_has_its_mean_and_evidence():
    found = jbea.sample(shares([30, 8, 2]), key=1)
    agrees(found.expectation(lambda p: p["p"][2]), 3 / 43, cap=1e-3)
    exact = special.gammaln([3, 31, 9, 3]).sum() - special.gammaln(43)
    agrees(found.log_evidence, exact, cap=0.01)
    np.testing.assert_allclose(found.draws["p"].sum(-1), 1)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "counts"), [("ml", [30, 8, 2]), ("map", [32, 10, 4])])
def test_a_fit_on_a_simplex_takes_no_jacobian(method, counts):
    found = jbea.fit(shares([30, 8, 2], 3.0), key=0, method=method)
    p = np.divide(counts, sum(counts))
    assert found.status == "ok" and found.names == ["p[0]", "p[1]", "p[2]"]
    np.testing.assert_allclose(found.position["p"], p, 1e-4)
    np.testing.assert_allclose(
        found.parameters["p"].stderr, (p * (1 - p) / sum(counts)) ** 0.5, 0.1
    )


@pytest.mark.slow
def test_a_fit_at_the_edge_of_a_simplex_is_on_its_bound():
    found = jbea.fit(shares([30, 8, 0]), key=0)
    assert (found.status, found.parameters["p"]) == ("on_bound", None)


@pytest.mark.slow
def test_a_population_holds_parameters_and_not_free_coordinates():
    population = jbea.run(bea.canonical(shares([30, 8, 2])), key=0, chains=16, steps=6).state
    np.testing.assert_allclose(population.population["p"].sum(-1), 1, 1e-5)
    agrees(jbea.results.mean_of(population.population["p"][..., 2].mean(1)), 3 / 43, cap=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["LKJCholesky", "LKJ"])
def test_a_correlation_agrees_with_quadrature(family):
    y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 20)

    def log_likelihood(matrix, row):
        r = matrix[1, 0]
        return -((row @ row - 2 * r * row.prod()) / (1 - r**2) + jnp.log(1 - r**2)) / 2

    found = jbea.sample(bea.Model(vars(dist)[family](2, 2.0), y, log_likelihood), key=0)
    r = np.linspace(-1, 1, 4001)[1:-1]
    logs = -((np.sum(y**2) - 2 * r * y.prod(1).sum()) / (1 - r**2) + 20 * np.log(1 - r**2)) / 2
    density = 0.75 * (1 - r**2) * np.exp(logs)
    agrees(found.expectation(lambda m: m[1, 0]), density @ r / density.sum(), cap=3e-3)
    agrees(found.log_evidence, np.log(np.trapezoid(density, r)), cap=0.01)


@pytest.mark.slow
def test_a_precision_matrix_has_its_conjugate_posterior():
    y = np.random.default_rng(0).standard_normal((10, 2))

    def log_likelihood(precision, row):
        return (jnp.linalg.slogdet(precision)[1] - row @ precision @ row) / 2

    found = jbea.sample(bea.Model(dist.Wishart(4.0, np.eye(2)), y, log_likelihood), key=0)
    scale = np.linalg.inv(np.eye(2) + y.T @ y)
    agrees(found.expectation(lambda m: m[0, 0]), 14 * scale[0, 0], cap=0.02)
    prior, posterior = (stats.wishart.logpdf(np.eye(2), *a) for a in ((4, np.eye(2)), (14, scale)))
    agrees(found.log_evidence, prior - np.sum(y**2) / 2 - posterior, cap=0.01)


@pytest.mark.slow
def test_an_ordered_pair_has_the_mean_of_an_order_statistic():
    prior = dist.ImproperUniform(dist.constraints.ordered_vector, (), (2,))
    model = bea.Model(prior, [0.0], lambda x, _: -x @ x / 2, initial=bea.normal([0, 0], 5))
    agrees(jbea.sample(model, key=0).expectation(lambda x: x[1]), np.pi**-0.5, cap=0.02)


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
def test_a_wrapped_improper_prior_has_no_evidence(prior):
    def log_likelihood(x, y):
        return unit_normal(x, y).sum()

    with refused("improper"):
        bea.Model(prior, [3.0], log_likelihood)
    found = jbea.sample(
        bea.Model(prior, [3.0], log_likelihood, initial=bea.normal([0, 0], 9)), key=0
    )
    agrees(found.expectation(lambda x: x[0]), 3, cap=0.03)
    assert found.log_evidence is None


@pytest.mark.parametrize(
    "prior", [dist.Dirichlet(np.full(4, 0.05)), dist.Gamma(np.full(2, 1e-3), 1e-3)]
)
def test_mass_that_no_float_can_hold_is_named(prior):
    found = jbea.sample(bea.Model(prior, [3.0], lambda x, time: -time * x[0]), key=1)
    assert found.status == "imprecise" and "edge of its support" in found.message
