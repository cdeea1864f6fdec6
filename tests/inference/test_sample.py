import json

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from jax.scipy.stats import norm
from scipy import special, stats
from support import GAMMA, GAMMA_FIGURES, agrees, reference_data, refused, unit_normal

import jbea
from jbea import bea


@pytest.mark.parametrize("grow", [True, False])
def test_a_conjugate_normal_posterior_and_its_evidence(grow):
    y = np.random.default_rng(0).normal(3, 1, 700)
    result = jbea.sample(bea.Model(bea.normal(0, 2), y, unit_normal), key=0, grow=grow, chains=16)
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
def test_two_modes_keep_their_weights_and_export_to_arviz():
    def log_likelihood(p, y):
        return unit_normal(8 * jnp.abs(p["a"][0]), y) + unit_normal(p["a"][1], 0.0)

    result = jbea.sample(
        bea.Model({"a": bea.uniform([-2, -9], [2, 9])}, [8.0], log_likelihood), key=0
    )
    agrees(result.expectation(lambda p: p["a"][0] > 0), 0.5, cap=0.015)
    posterior = result.to_arviz()["posterior"]
    assert dict(posterior["a"].sizes) == {"chain": 8, "draw": 1024, "a_dim_0": 2}
    assert "a[1]" in repr(result)


@pytest.mark.slow
def test_the_evidence_is_right_although_the_error_size_collapses():
    random = np.random.default_rng(0)
    x = 100 * random.standard_normal((100, 5))
    y = x.sum(1) + random.standard_normal(100)
    sigmas = np.linspace(0.5, 2, 400)
    logs = [
        stats.multivariate_normal(cov=100 * x @ x.T + s**2 * np.eye(100)).logpdf(y) for s in sigmas
    ]
    truth = special.logsumexp(logs, b=stats.halfnorm(scale=10).pdf(sigmas) * 1.5 / 399)
    agrees(jbea.sample(sblrc({"y": y, "X": x}), key=0).log_evidence, truth, cap=0.02)


def test_a_likelihood_that_is_nan_everywhere_is_refused():
    with refused("NaN or has zero likelihood at all"):
        jbea.sample(bea.Model(bea.normal(), [1.0], lambda x, y: jnp.log(-y - x * x)), key=0)


def eight_schools(d):
    prior = {"z": bea.normal(np.zeros(8)), "mu": dist.Normal(0, 5), "tau": dist.HalfCauchy(5)}
    rows = {"y": d["y"], "sigma": d["sigma"], "j": np.arange(8)}

    def log_likelihood(p, r):
        return norm.logpdf(r["y"], p["mu"] + p["tau"] * p["z"][r["j"]], r["sigma"])

    return bea.Model(prior, rows, log_likelihood)


def linear(p, row):
    return norm.logpdf(row["y"], p.get("alpha", 0) + row["x"] @ p["beta"], p["sigma"])


def kidiq(d):
    rows = {"y": d["kid_score"], "x": np.column_stack([np.ones(d["N"]), d["mom_iq"]])}
    prior = {"beta": bea.flat(), "sigma": dist.HalfCauchy(2.5)}
    return bea.Model(prior, rows, linear, initial={"beta": bea.normal([0, 0], 100)})


def sblrc(d):
    prior = {"beta": bea.normal(np.zeros(5), 10), "sigma": dist.HalfNormal(10)}
    return bea.Model(prior, {"y": d["y"], "x": d["X"]}, linear)


def ar_k(d):
    y = np.array(d["y"])
    rows = {"y": y[5:], "x": np.column_stack([y[5 - k : -k] for k in range(1, 6)])}
    prior = {"alpha": bea.normal(0, 10), "beta": bea.normal(np.zeros(5), 10)}
    return bea.Model(prior | {"sigma": dist.HalfCauchy(2.5)}, rows, linear)


class Ordered:
    def sample(self, key):
        return jnp.sort(dist.Normal(0, 2).sample(key, (2,)))

    def log_prob(self, x):
        return jnp.where(x[0] < x[1], jnp.log(2) + norm.logpdf(x, 0, 2).sum(), -jnp.inf)


def mixture(d):
    def log_likelihood(p, y):
        first, second = (norm.logpdf(y, p["mu"][k], p["sigma"][k]) for k in (0, 1))
        return jnp.logaddexp(jnp.log(p["theta"]) + first, jnp.log1p(-p["theta"]) + second)

    prior = {"mu": Ordered(), "sigma": dist.HalfNormal(np.full(2, 2.0)), "theta": dist.Beta(5, 5)}
    return bea.Model(prior, d["y"], log_likelihood)


POSTERIORS = {
    "eight_schools-eight_schools_noncentered": eight_schools,
    "kidiq-kidscore_momiq": kidiq,
    "sblrc-blr": sblrc,
    "arK-arK": ar_k,
    "low_dim_gauss_mix-low_dim_gauss_mix": mixture,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", POSTERIORS)
def test_posteriordb(name):
    data, reference = (
        json.loads(reference_data(f"posteriordb/{name}.{part}.json").read_text())
        for part in ("data", "reference")
    )
    result = jbea.sample(POSTERIORS[name](data), key=0)
    assert result.status == "ok"
    assert (result.log_evidence is None) == name.startswith("kidiq")
    draws = dict(result.draws)
    if "z" in draws:
        draws["theta"] = draws["mu"][..., None] + draws["tau"][..., None] * draws["z"]
    for entry, summary in reference["parameters"].items():
        base, _, index = entry.rstrip("]").partition("[")
        x = draws[base][..., int(index) - 1] if index else draws[base]
        assert abs(x.mean() - summary["mean"]) < 0.1 * summary["sd"]
        assert x.std() == pytest.approx(summary["sd"], rel=0.1)
