"""Posteriors of real models, against the reference draws of posteriordb."""

import json

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from jax.scipy.stats import norm
from scipy import special, stats
from support import agrees, reference_data

import jbea
from jbea import bea


def linear(p, row):
    return norm.logpdf(row["y"], row["x"] @ p["beta"], p["sigma"])


def kidiq(d):
    rows = {"y": d["kid_score"], "x": np.column_stack([np.ones(d["N"]), d["mom_iq"]])}
    prior = {"beta": bea.flat(), "sigma": dist.HalfCauchy(2.5)}
    return bea.Model(prior, rows, linear, initial={"beta": bea.normal([0, 0], 100)})


def sblrc(d):
    prior = {"beta": bea.normal(np.zeros(5), 10), "sigma": dist.HalfNormal(10)}
    return bea.Model(prior, {"y": d["y"], "x": d["X"]}, linear)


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
    "kidiq-kidscore_momiq": kidiq,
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
    draws = result.draws
    for entry, summary in reference["parameters"].items():
        base, _, index = entry.rstrip("]").partition("[")
        x = draws[base][..., int(index) - 1] if index else draws[base]
        assert abs(x.mean() - summary["mean"]) < 0.1 * summary["sd"]
        assert x.std() == pytest.approx(summary["sd"], rel=0.1)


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
