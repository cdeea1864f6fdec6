"""NumPyro's models as models of jbea."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import betaln, gammaln
from support import agrees, refused

import jbea
from jbea import interop, mcmc
from jbea.core.adapters.distributions import is_proper, is_thin, transform_of
from jbea.core.precision import own_switches

numpyro = pytest.importorskip("numpyro")
dist = numpyro.distributions

COUNTS = np.array([3, 0, 4, 2, 6])
RATE = (2 + COUNTS.sum()) / (1 + len(COUNTS))


def counting(counts, heads=None):
    rate = numpyro.sample("rate", dist.Gamma(2, 1))
    numpyro.deterministic("twice", 2 * rate)
    with numpyro.plate("rows", len(counts)):
        numpyro.sample("counts", dist.Poisson(rate), obs=counts)
    with numpyro.plate("coins", 2):
        p = numpyro.sample("p", dist.Beta(1, 1))
        numpyro.sample("heads", dist.Binomial(10, p), obs=heads)


MODEL = interop.from_numpyro(counting, COUNTS, heads=np.array([8, 3]))


@pytest.mark.internals
def test_the_log_density_is_numpyros():
    from numpyro.infer.util import potential_energy

    def model(y):
        top = numpyro.sample("top", dist.Exponential())
        x = numpyro.sample("x", dist.Uniform(0, top))  # a support that moves
        w = numpyro.sample("w", dist.Dirichlet(jnp.ones(3)))
        numpyro.factor("extra", -x * w[0])
        with numpyro.plate("rows", 3), numpyro.handlers.scale(scale=2.5):
            numpyro.sample("y", dist.Normal(x + w).mask(jnp.array([True, False, True])), obs=y)

    y, free = jnp.array([1.0, 9.0, -1.0]), {"top": 0.3, "x": -0.4, "w": jnp.array([0.2, -1.0])}
    with jax.numpy_rank_promotion("allow"):
        made = interop.from_numpyro(model, y)
        expected = -jax.jit(lambda free: potential_energy(model, (y,), {}, free))(free)
        assert jax.jit(lambda free: made(free))(free) == pytest.approx(float(expected), 1e-5)
        again = jax.jit(lambda free: made.unconstrain(made.constrain(free)))(free)
        assert again["x"] == pytest.approx(-0.4, 1e-5)


@pytest.mark.slow
def test_sample_gives_the_sites_and_the_evidence():
    found = jbea.sample(MODEL, key=0)
    agrees(found.parameters["rate"], RATE, cap=0.015)
    assert found.parameters["twice"].value == pytest.approx(2 * found.parameters["rate"].value)
    assert found.parameters["p"].value == pytest.approx([9 / 12, 4 / 12], abs=0.01)
    poisson = gammaln(17) - 17 * np.log(6) - gammaln(COUNTS + 1).sum()
    agrees(found.log_evidence, poisson + 2 * betaln(1, 11), cap=0.03)


@pytest.mark.slow
def test_fit_maximizes_without_the_jacobian():
    found = jbea.fit(MODEL, key=0, method="map").parameters
    assert found["rate"].value == pytest.approx(16 / 6, 1e-6)
    assert found["twice"].stderr == pytest.approx(2 * 4 / 6, 0.06)
    assert found["p"].value == pytest.approx([0.8, 0.3], 1e-6)


@own_switches()  # as in any analysis
def test_the_prior_and_the_likelihood_are_apart_and_the_jacobian_is_optional():
    free, chart = {"rate": np.log(3.0), "p": np.zeros(2)}, MODEL.chart()

    @jax.jit
    def terms(free):
        with_jacobian, without = (MODEL.freed(volume=volume) for volume in (True, False))
        natural = chart.natural(free)
        priors = [model.prior.log_prob(free) for model in (with_jacobian, without)]
        return *priors, without.total(free), natural["twice"], chart.free(natural)["rate"]

    prior, jacobian = stats.gamma(2).logpdf(3), np.log(3 * 0.25**2)
    likelihood = stats.poisson(3).logpmf(COUNTS).sum() + stats.binom(10, 0.5).logpmf([8, 3]).sum()
    expected = prior + jacobian, prior, likelihood, 6, np.log(3)
    np.testing.assert_allclose(terms(free), expected, rtol=1e-5)


@own_switches()
def test_an_improper_prior_has_no_evidence_and_starts_from_a_wide_log_normal():
    def model():
        rate = numpyro.sample("rate", dist.ImproperUniform(dist.constraints.positive, (), ()))
        numpyro.sample("counts", dist.Poisson(rate), obs=COUNTS)

    made, law = interop.from_numpyro(model), stats.lognorm(10)
    assert MODEL.prior.proper and not made.prior.proper
    assert made.prior.log_prob({"rate": 2.0}) == 0
    assert made.origin.log_prob({"rate": 2.0}) == pytest.approx(law.logpdf(2), 1e-5)
    draws = jax.jit(jax.vmap(made.origin.sample))(jax.random.split(jax.random.key(0), 4096))
    assert stats.kstest(draws["rate"], law.cdf).pvalue > 1e-3


def test_a_sampler_gives_the_sites_own_values():
    found = jbea.run(mcmc.mala(MODEL, 0.05), key=0, burn_in=200, steps=400, batching="vmap")
    agrees(found.mean["position"]["twice"], 2 * RATE, cap=0.01)


@pytest.mark.slow
def test_a_sampler_of_a_model_is_analysed_in_free_coordinates():
    kernel = mcmc.barker(MODEL, 0.5)
    near, far = (jbea.mixing(kernel, {"rate": x, "p": 0.5}, key=0, chains=4096) for x in (3, 1e-9))
    assert near.mixing_time + 30 < far.mixing_time  # 21 units at about 0.4 a step


def test_a_support_is_thin_if_it_has_fewer_dimensions_than_entries():
    class Direction(dist.Distribution):
        support = dist.constraints.sphere

    simplex, plane = dist.Dirichlet(np.ones(3)), dist.Normal(np.zeros(3), np.ones(3)).to_event(1)
    assert is_thin(simplex) and is_thin(Direction(event_shape=(3,)))
    assert not is_thin(plane) and not is_thin(dist.Normal())
    with refused("NumPyro has no transform onto the support of Direction"):
        transform_of(Direction(event_shape=(3,)))


def test_a_masked_distribution_is_improper_though_it_draws():
    assert is_proper(dist.Normal()) and not is_proper(dist.Normal().mask(False))


def discrete():
    numpyro.sample("z", dist.Bernoulli(0.5))


def subsampled():
    with numpyro.plate("rows", 10, subsample_size=2):
        numpyro.sample("z", dist.Normal())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jbea.sample(counting, key=0), "interop.from_numpyro"),
        (lambda: jbea.run(numpyro.infer.NUTS(counting), 0.0, key=0), "interop.from_numpyro"),
        (lambda: jbea.run(mcmc.mala(counting, 0.1), 0.0, key=0), "interop.from_numpyro"),
        (lambda: interop.from_numpyro(MODEL), "takes the function that is the model"),
        (lambda: interop.from_numpyro(lambda: None), "has no latent site"),
        (lambda: MODEL.constrain({"rate": np.ones(3)}), r"rate must have the shape \(\), got"),
        (lambda: interop.from_numpyro(discrete), "'z' of `discrete` is discrete"),
        (lambda: interop.from_numpyro(subsampled), "subsamples"),
        (lambda: interop.from_numpyro(counting), "missing 1 required"),
        (lambda: interop.from_numpyro(counting, np.array([1, np.nan]), np.ones(2)), "NaN"),
        (lambda: jbea.run(mcmc.mala(MODEL, 0.1), {"rate": 1.0}, key=0), "has no 'p'"),
        (
            lambda: jbea.run(mcmc.mala(MODEL, 0.1), {"rate": -1.0, "p": 0.5}, key=0),
            "outside the support",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with refused(message):
        call()
