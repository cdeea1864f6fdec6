"""Each kind of site of a NumPyro model keeps its meaning in `sample`, `fit` and the samplers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats
from support import agrees, refused

import jbea
from jbea import interop, mcmc
from jbea.core.precision import working_in
from jbea.engine.batching.once import probe
from jbea.models.supports import chart_of, freed

numpyro = pytest.importorskip("numpyro")
from numpyro import distributions as dist  # noqa: E402
from numpyro import handlers  # noqa: E402
from numpyro.contrib.control_flow import scan  # noqa: E402
from numpyro.infer.reparam import CircularReparam, LocScaleReparam  # noqa: E402

SEEN = np.array([0.3, -0.2, 0.9, 0.1])
GAPPED = np.insert(SEEN, 2, np.nan)
ANGLES = np.random.default_rng(0).vonmises(3.1, 4, 20)


def gaussian_evidence(y, covariance):
    return stats.multivariate_normal(np.zeros(len(y)), covariance).logpdf(y)


def importance_sample(model, size=2**16):
    """Returns the log evidence with its standard error, the weights and the sites.

    The draws are those that a population starts from, so this tests their density too.
    """

    def weighted(model, chart, words):
        def one(key):
            x = model.origin.sample(key)
            prior, origin, likelihood = model.log_densities(x)
            return prior - origin + likelihood, chart.natural(x)

        return jax.vmap(one)(jax.random.split(jax.random.key(words), size))

    logs, sites = probe(weighted)(freed(model, volume=True), chart_of(model), np.int32(0))
    weights = np.exp(logs - logs.max())
    error = weights.std() / weights.mean() / size**0.5
    evidence = jbea.results.with_error(logs.max() + np.log(weights.mean()), error)
    return evidence, weights / weights.sum(), sites


def weighted_mean(weights, x):
    mean = weights @ x
    return jbea.results.with_error(mean, np.linalg.norm(weights * (x - mean)))


def readings(y):
    mu = numpyro.sample("mu", dist.Normal())
    with numpyro.plate("rows", len(y)):
        numpyro.sample("y", dist.Normal(mu), obs=y, obs_mask=~np.isnan(y))


def masked(y):
    mu = numpyro.sample("mu", dist.Normal())
    numpyro.sample("y", dist.Normal(mu).expand([len(y)]).mask(~np.isnan(y)).to_event(1), obs=y)


def padded(y):
    mu = numpyro.sample("mu", dist.Normal())
    with numpyro.plate("rows", len(y)):
        numpyro.sample("unused", dist.Gamma(3.0, 2.0).mask(~np.isnan(y)))
        numpyro.sample("y", dist.Normal(mu).mask(~np.isnan(y)), obs=y)


def gaps_in_a_scan(y):
    mu = numpyro.sample("mu", dist.Normal())

    def step(_, y):
        return None, numpyro.sample("y", dist.Normal(mu), obs=y, obs_mask=~jnp.isnan(y))

    scan(step, None, y)


@pytest.mark.parametrize(
    ("model", "dim"), [(readings, 2), (masked, 1), (padded, 5), (gaps_in_a_scan, 2)]
)
def test_masked_entries_have_no_coordinates_and_leave_the_evidence_as_it_is(model, dim):
    made = interop.from_numpyro(model, GAPPED)
    evidence, weights, sites = importance_sample(made)
    assert made.prior.proper and made.described["rows"] == 4
    assert jbea.inference.islands.dimension(freed(made, volume=True)) == dim
    agrees(evidence, gaussian_evidence(SEEN, np.eye(4) + 1), cap=0.01)
    if dim == 2:
        np.testing.assert_array_equal(np.delete(sites["y_unobserved"][0], 2), SEEN)
        squares = (sites["y"][:, 2] - SEEN.sum() / 5) ** 2
        agrees(weighted_mean(weights, squares), 1 + 1 / 5, cap=0.02)


def test_a_masked_site_that_a_density_reads_is_flat():
    def model():
        x = numpyro.sample("x", dist.Normal().expand([2]).mask(np.array([True, False])))
        numpyro.sample("y", dist.Normal(x), obs=np.array([1.0, 3.0]))

    made = interop.from_numpyro(model)
    _, weights, sites = importance_sample(made)
    assert not made.prior.proper
    agrees(weighted_mean(weights, sites["x"][:, 1]), 3, cap=0.05)


def test_missing_counts_are_summed_out_unless_a_density_reads_them():
    def model(read):
        rate = numpyro.sample("rate", dist.Exponential())
        y = numpyro.sample(
            "y", dist.Poisson(rate), obs=np.array([2, -1]), obs_mask=np.arange(2) < 1
        )
        if read:
            numpyro.sample("z", dist.Normal(y.sum()), obs=1.0)

    evidence, _, sites = importance_sample(interop.from_numpyro(model, False))
    assert list(sites) == ["rate"]
    agrees(evidence, np.log(1 / 8), cap=0.01)
    with refused("'y_unobserved' of `model` is discrete"):
        interop.from_numpyro(model, True)


def level(y, reverse=False):
    def step(last, seen):
        z = numpyro.sample("z", dist.Normal(last, 1))
        numpyro.sample("y", dist.Normal(z, 1), obs=seen)
        return z, None

    scan(step, 0.0, y, reverse=reverse)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_latent_site_in_a_scan_has_the_gaussian_posterior(reverse):
    steps = np.arange(4, 0, -1) if reverse else np.arange(1, 5)
    walk, made = np.minimum.outer(steps, steps), interop.from_numpyro(level, SEEN, reverse)
    evidence, weights, sites = importance_sample(made)
    agrees(evidence, gaussian_evidence(SEEN, walk + np.eye(4)), cap=0.02)
    for z, mean in zip(sites["z"].T, walk @ np.linalg.solve(walk + np.eye(4), SEEN), strict=True):
        agrees(weighted_mean(weights, z), mean, cap=0.02)
    np.testing.assert_allclose(chart_of(made).round_trip(SEEN[None], {"z": SEEN}), [SEEN])


def vague(y):
    tau = numpyro.sample("tau", dist.Gamma(0.001, 0.001))
    numpyro.sample("y", dist.Normal(0, tau**-0.5), obs=y)


def test_a_vague_gamma_has_the_conjugate_posterior_and_its_evidence():
    made, shape, rate = interop.from_numpyro(vague, SEEN), 2.001, 0.001 + SEEN @ SEEN / 2
    evidence, weights, sites = importance_sample(made)
    prior = 0.001 * np.log(0.001) - special.gammaln(0.001) - 2 * np.log(2 * np.pi)
    assert made.prior.proper and (sites["tau"] > 0).all()
    agrees(evidence, prior + special.gammaln(shape) - shape * np.log(rate), cap=0.02)
    agrees(weighted_mean(weights, sites["tau"]), shape / rate, cap=0.05)
    lost = chart_of(made).round_trip(np.array([[-650.0], [-50.0]]), {"tau": np.zeros(())})
    np.testing.assert_allclose(lost, [[np.nan], [-50]])


def test_a_draw_that_rounds_onto_the_edge_has_finite_free_coordinates():
    def model():
        doubled = dist.transforms.AffineTransform(0.0, 2.0, dist.constraints.positive)
        numpyro.sample("x", dist.TransformedDistribution(dist.Gamma(0.001, 1.0), doubled))

    made = interop.from_numpyro(model)
    with working_in("float64"):
        keys = jax.random.split(jax.random.key(0), 64)
        x = np.asarray(jax.jit(jax.vmap(freed(made, volume=True).origin.sample))(keys)["x"])
    assert np.isfinite(x).all() and (x == -708).any()


def test_a_scaled_prior_is_tempered_and_has_no_evidence():
    def model():
        with handlers.scale(scale=4.0):
            numpyro.sample("x", dist.Normal(1.0))

    made = interop.from_numpyro(model)
    _, weights, sites = importance_sample(made)
    assert not made.prior.proper
    agrees(weighted_mean(weights, (sites["x"] - 1) ** 2), 1 / 4, cap=0.005)


@handlers.reparam(config={"a": CircularReparam()})
def directions(y):
    a = numpyro.sample("a", dist.VonMises(0, 0.1))
    numpyro.sample("y", dist.VonMises(a, 4), obs=y)


RESULTANT = 0.1 + 4 * np.exp(1j * ANGLES).sum()


def test_an_unwrapped_angle_has_von_mises_posterior_on_one_period():
    made, size = interop.from_numpyro(directions, ANGLES), abs(RESULTANT)
    evidence, weights, sites = importance_sample(made)
    assert made.prior.proper and np.abs(sites["a_unwrapped"]).max() <= np.pi
    right = np.log(special.i0(size) / special.i0(0.1)) - 20 * np.log(2 * np.pi * special.i0(4))
    agrees(evidence, right, cap=0.02)
    agrees(weighted_mean(weights, np.sin(sites["a"] - np.angle(RESULTANT))), 0, cap=0.002)


@pytest.mark.parametrize(
    ("log_density", "periodic"),
    [
        (lambda x: jnp.cos(x).sum(), True),
        (lambda x: jnp.cos(x / 2).sum(), False),
        (lambda x: jnp.cos(x[0]) - (x[0] - x[1]) ** 2, False),
    ],
)
def test_only_a_period_of_two_pi_in_each_entry_makes_an_angle(log_density, periodic):
    def model():
        x = numpyro.sample("x", dist.ImproperUniform(dist.constraints.real, (), (2,)))
        numpyro.factor("density", log_density(x))

    made = interop.from_numpyro(model)
    assert ("period 2 pi in x" in made.source.remarks) == periodic and not made.prior.proper


def recording():
    x = numpyro.sample("x", dist.Normal())
    numpyro.deterministic("log", jnp.log(x))
    numpyro.deterministic("infinite", 1 / jnp.maximum(x, 0))
    numpyro.deterministic("positive", x > 0)


def test_a_deterministic_site_that_is_not_finite_leaves_the_law_as_it_is():
    kernel = mcmc.random_walk(interop.from_numpyro(recording), 2.0)
    found = jbea.run(kernel, {"x": -1.0}, key=0, chains=256, steps=300, burn_in=100)
    agrees(found.mean["position"]["x"], 0, cap=0.01)
    agrees(found.mean["position"]["positive"], 0.5, cap=0.005)


@pytest.mark.slow
def test_a_deterministic_site_need_not_settle():
    kernel = mcmc.random_walk(interop.from_numpyro(recording), 2.0)
    agrees(jbea.expectation(kernel, None, lambda p: p["positive"], key=0).mean, 0.5, cap=0.005)


def with_param(y):
    with handlers.reparam(config={"mu": LocScaleReparam()}):
        mu = numpyro.sample("mu", dist.Normal(0, 10))
    spread = numpyro.param("spread", 1.0, constraint=dist.constraints.positive)
    numpyro.deterministic("undefined", jnp.sqrt(-spread))
    with numpyro.plate("rows", len(y)):
        numpyro.sample("y", dist.Normal(mu, spread), obs=y, obs_mask=~np.isnan(y))


def test_a_posterior_holds_a_param_and_says_so_unless_the_user_set_it():
    made = interop.from_numpyro(with_param, GAPPED)
    assert "held at its first value: spread." in made.source.remarks
    with pytest.warns(UserWarning, match="held at its first value: spread."):
        mcmc.mala(made, 0.1)
    chosen = interop.from_numpyro(handlers.substitute(with_param, {"spread": 2.0}), GAPPED)
    assert not chosen.source.remarks and len(chosen.for_maximum().sites.moving) == 1


@pytest.mark.slow
def test_fit_estimates_a_param_and_counts_only_what_is_observed():
    found = jbea.fit(interop.from_numpyro(with_param, GAPPED), key=0)
    assert (found.status, found.message, found.parameters["undefined"]) == ("ok", "", None)
    assert found.parameters["spread"].value == pytest.approx(SEEN.std(), 1e-6)
    assert found.parameters["mu"].stderr == pytest.approx(SEEN.std() / 2, 0.05)
    misfit = -2 * stats.norm(SEEN.mean(), SEEN.std()).logpdf(SEEN).sum()
    assert found.bic == pytest.approx(misfit + 2 * np.log(4), 1e-6)


@pytest.mark.slow
def test_sample_crosses_the_seam_of_the_circle():
    found = jbea.sample(interop.from_numpyro(directions, ANGLES), key=0)
    agrees(found.expectation(lambda p: jnp.sin(p["a"] - np.angle(RESULTANT))), 0, cap=0.003)
    assert abs(found.parameters["a_unwrapped"].value) < np.pi and "period" in found.message


@pytest.mark.slow
def test_fit_takes_an_angle_for_one_parameter():
    found, resultant = jbea.fit(interop.from_numpyro(directions, ANGLES), key=0), RESULTANT - 0.1
    assert found.parameters["a"].value == pytest.approx(np.angle(resultant), 1e-6)
    assert found.parameters["a"].stderr == pytest.approx(abs(resultant) ** -0.5, 0.05)
    best = stats.vonmises(4, np.angle(resultant)).logpdf(ANGLES).sum()
    assert found.bic == pytest.approx(np.log(20) - 2 * best, 1e-6)


def test_condition_observes_a_site_and_do_cuts_it_off():
    def model():
        x = numpyro.sample("x", dist.Normal())
        numpyro.sample("y", dist.Normal(numpyro.sample("z", dist.Normal(x))), obs=1.0)

    for handler, mean in [(handlers.condition, 1), (handlers.do, 0)]:
        _, weights, sites = importance_sample(interop.from_numpyro(handler(model, {"z": 2.0})))
        agrees(weighted_mean(weights, sites["x"]), mean, cap=0.01)
