"""Posteriors of real models, against the reference draws of posteriordb."""

import numpy as np
import numpyro.distributions as dist
import pytest
from jax.scipy.stats import norm
from problems import posteriordb
from scipy import special, stats
from support import agrees, reference_data

import jbea
from jbea import bea


def linear(p, row):
    return norm.logpdf(row["y"], row["x"] @ p["beta"], p["sigma"])


def sblrc(d):
    prior = {"beta": bea.normal(np.zeros(5), 10), "sigma": dist.HalfNormal(10)}
    return bea.Model(prior, {"y": d["y"], "x": d["X"]}, linear)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "key"),
    [*((name, 0) for name in posteriordb.MODELS), ("hmm_example", 1)],  # which traps a population
)
def test_posteriordb(name, key):
    reference_data("posteriordb")
    model = jbea.interop.from_numpyro(posteriordb.MODELS[name], posteriordb.data_of(name))
    result = jbea.sample(model, key=key)
    assert (result.status, result.moves, result.message) == ("ok", "gradients", "")
    assert posteriordb.gaps(name, result.draws).max() < 0.05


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
