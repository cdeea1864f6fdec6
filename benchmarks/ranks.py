"""Simulation-based calibration of `sample` (Talts and others, 2018) on three models.

python benchmarks/ranks.py [--runs 200]

Each run draws parameters from the prior and data from the model. If `sample` is right, the share
of its draws below the true value is uniform, for each parameter and for the log likelihood. The
p-value is Kolmogorov and Smirnov's; the table gives the least, times the number of quantities.
"""

import argparse
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from scipy import stats
from timing import describe_machine, table

import jbea
from jbea import bea
from jbea.core.vectors import flat


class Simulated(NamedTuple):
    model: bea.Model
    truth: dict


def _poisson(p, row):
    log_rate = row["x"] @ p["beta"]
    return row["y"] * log_rate - jnp.exp(log_rate)


def counts(random):
    """A Poisson regression on three correlated predictors."""
    x, beta = random.normal(size=(20, 3)) + random.normal(size=(20, 1)), random.normal(0, 0.5, 3)
    data = {"x": x, "y": 1.0 * random.poisson(np.exp(x @ beta))}
    return Simulated(bea.Model({"beta": bea.normal([0] * 3, 0.5)}, data, _poisson), {"beta": beta})


def _groups(p, y):
    return norm.logpdf(y, p["mu"] + p["tau"] * p["z"], p["sigma"]).sum()


def hierarchy(random):
    """Eight groups of two observations, with two unknown scales."""
    truth = {"mu": random.normal(0, 3), "tau": abs(random.normal()), "z": random.normal(size=8)}
    truth["sigma"] = random.gamma(8, 1 / 8)
    y = random.normal(truth["mu"] + truth["tau"] * truth["z"], truth["sigma"], (2, 8))
    prior = {"mu": bea.normal(0, 3), "tau": bea.half_normal(), "z": bea.normal(np.zeros(8))}
    return Simulated(bea.Model(prior | {"sigma": bea.gamma(8, 8)}, y, _groups), truth)


def _squared(p, y):
    return norm.logpdf(y, (p["x"] - 0.5) ** 2, 0.4).sum()


def folded(random):
    """Only the squares of two parameters are observed, so there are up to four unequal modes."""
    x = random.normal(0, 1.5, 2)
    y = random.normal((x - 0.5) ** 2, 0.4, (3, 2))
    return Simulated(bea.Model({"x": bea.normal([0, 0], 1.5)}, y, _squared), {"x": x})


def ranks(simulate, seed):
    model, truth = simulate(np.random.default_rng(seed))
    found = jbea.sample(model, key=seed)
    if found.status != "ok":
        return None
    with jax.enable_x64():
        fits = np.asarray(jax.vmap(jax.vmap(model.unblocked_total))(found.draws))
        of_fit = np.mean(fits < float(model.unblocked_total(truth)))
    return np.append((flat(found.draws, 2) < flat(truth)).mean((0, 1)), of_fit)


def row(simulate, runs):
    found = np.array([each for seed in range(runs) if (each := ranks(simulate, seed)) is not None])
    least = stats.kstest(found, "uniform").pvalue.min()
    covered = np.mean(np.abs(found - 0.5) < 0.475)
    figures = f"{min(least * found.shape[1], 1):.2f}", f"{covered:.1%}"
    return simulate.__name__, f"{len(found)} of {runs}", found.shape[1], *figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    describe_machine()
    header = ["model", "answered", "quantities", "p-value", "95% intervals that cover"]
    table(header, [row(simulate, runs) for simulate in (counts, hierarchy, folded)])
