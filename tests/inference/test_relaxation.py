"""A bias that all populations share."""

import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import special
from support import agrees

import jbea
from jbea import bea
from jbea.inference.sampling import differences

RANDOM = np.random.default_rng(0)
X = np.column_stack([np.ones(46), RANDOM.normal(size=(46, 1)) + RANDOM.normal(0, 0.3, (46, 6))])
Y = X @ np.linspace(5, 0, 7) + RANDOM.normal(0, 0.33, 46)
SIGMA = (np.linalg.lstsq(X, Y)[1][0] / 2) ** 0.5 / special.poch(37 / 2, 0.5)  # under flat priors


def regression():
    def log_likelihood(p, row):
        return norm.logpdf(row["y"], row["x"] @ p["beta"], p["sigma"])

    prior = {"beta": bea.normal(np.zeros(7), 30), "sigma": bea.uniform(0, 100)}
    return bea.Model(prior, {"x": X, "y": Y}, log_likelihood)


@pytest.mark.slow
def test_populations_that_lag_are_moved_on_or_refused(monkeypatch):
    options = {"key": 0, "passes": 1, "population": 1024, "moves": "differences"}
    agrees(jbea.sample(regression(), **options).parameters["sigma"], SIGMA, cap=2e-3)
    monkeypatch.setattr(differences, "_STRETCHES", [1])
    monkeypatch.setattr(differences, "_APART", np.inf)
    cut = jbea.sample(regression(), **options)
    assert cut.status == "unconverged" and "further moves still changed" in cut.message
