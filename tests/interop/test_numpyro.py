import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import betaln, gammaln
from support import agrees, refused

import jbea
from jbea import interop, mcmc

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
        assert made(free) == pytest.approx(-float(potential_energy(model, (y,), {}, free)), 1e-5)
        assert made.unconstrain(made.constrain(free))["x"] == pytest.approx(-0.4, 1e-5)


def test_sample_gives_the_sites_and_the_evidence():
    found = jbea.sample(MODEL, key=0)
    agrees(found.parameters["rate"], RATE, cap=0.015)
    assert found.parameters["twice"].value == pytest.approx(2 * found.parameters["rate"].value)
    assert found.parameters["p"].value == pytest.approx([9 / 12, 4 / 12], abs=0.01)
    poisson = gammaln(17) - 17 * np.log(6) - gammaln(COUNTS + 1).sum()
    agrees(found.log_evidence, poisson + 2 * betaln(1, 11), cap=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "rate", "stderr"), [("ml", 3, 0.6**0.5), ("map", 16 / 6, 4 / 6)]
)
def test_fit_maximizes_without_the_jacobian(method, rate, stderr):
    found = jbea.fit(MODEL, key=0, method=method).parameters
    assert found["rate"].value == pytest.approx(rate, 1e-6)
    assert found["twice"].stderr == pytest.approx(2 * stderr, 0.06)
    assert found["p"].value == pytest.approx([0.8, 0.3], 1e-6)


@pytest.mark.slow
def test_an_improper_prior_has_a_posterior_and_no_evidence():
    def model():
        rate = numpyro.sample("rate", dist.ImproperUniform(dist.constraints.positive, (), ()))
        numpyro.sample("counts", dist.Poisson(rate), obs=COUNTS)

    found = jbea.sample(interop.from_numpyro(model), key=0)
    agrees(found.parameters["rate"], 16 / 5, cap=0.02)
    assert found.log_evidence is None


def test_a_sampler_takes_and_gives_the_sites_own_values():
    kernel = mcmc.cycle(mcmc.hmc(MODEL, 0.2, 3), mcmc.random_walk(MODEL, 0.3))
    found = jbea.run(kernel, key=0, burn_in=200, steps=200)
    agrees(found.mean["position"]["twice"], 2 * RATE, cap=0.01)
    still = jbea.run(mcmc.mala(MODEL, 1e-9), {"rate": 7, "p": 0.25}, key=0, chains=2, steps=1)
    assert still.state.position["twice"] == pytest.approx(14, 1e-3)


@pytest.mark.slow
def test_a_sampler_of_a_model_is_analysed_in_free_coordinates():
    kernel = mcmc.barker(MODEL, 0.5)
    near, far = (jbea.mixing(kernel, {"rate": x, "p": 0.5}, key=0, chains=4096) for x in (3, 1e-9))
    assert near.mixing_time + 30 < far.mixing_time  # 21 units at about 0.4 a step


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
