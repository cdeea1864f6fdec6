"""Models of many parameters, whose posteriors quadrature or algebra gives."""

import signal
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from problems import hierarchies
from scipy import special, stats
from support import agrees, refused

import jbea
from jbea import bea
from jbea.engine.checkpoint import journal
from jbea.inference.sampling import sample as sampling
from jbea.inference.sampling.draws import PosteriorDraws
from jbea.results import Fault, Status


def scores_are_honest(estimate, truth, sd):
    scores = (estimate.value - truth) / estimate.stderr
    assert np.max(estimate.stderr / sd) < 0.025 and np.abs(scores).max() < 4.5


@pytest.mark.slow
def test_a_collinear_regression_in_unlike_units():
    random, dim = np.random.default_rng(0), 30
    turn = np.linalg.qr(random.normal(size=(dim, dim)))[0] * np.geomspace(1, 1e-3, dim)
    x = random.normal(size=(80, dim)) @ turn.T / (units := 10 ** random.uniform(-4, 4, dim))
    y, prior = x @ units + random.normal(size=80), 1e4 * units
    model = bea.Model(
        bea.normal(0, prior), {"x": x, "y": y}, lambda b, r: norm.logpdf(r["y"], r["x"] @ b)
    )
    found, white = jbea.sample(model, key=0), x * prior
    covariance = np.linalg.inv(white.T @ white + np.eye(dim))
    mean, sd = prior * (covariance @ white.T @ y), prior * np.diag(covariance) ** 0.5
    assert (found.moves, found.draws.shape[::2]) == ("gradients", (8, dim))
    scores_are_honest(found.parameters["x"], mean, sd)
    evidence = (
        stats.norm.logpdf([*(y - x @ mean), *(mean / prior)]).sum() + dim * np.log(2 * np.pi) / 2
    )
    evidence += np.linalg.slogdet(covariance)[1] / 2
    agrees(found.log_evidence, evidence, cap=0.03)


def test_bounds_of_each_kind():
    counts, ones = np.arange(8.0), np.ones(8)
    prior = {"p": bea.beta(ones, 2), "rate": bea.gamma(ones, 1), "minus": bea.flat(None, 0 * ones)}

    def log_likelihood(q, n):
        return jnp.sum(n * jnp.log(q["p"] * q["rate"]) - q["rate"] + (n + 1) * q["minus"])

    model = bea.Model(
        prior, counts[None], log_likelihood, initial={"minus": bea.uniform(-9 * ones, 0)}
    )
    found = jbea.sample(model, key=0)
    laws = {"p": stats.beta(1 + counts, 2), "rate": stats.gamma(1 + counts, scale=0.5)}
    for name, law in laws.items():
        scores_are_honest(found.parameters[name], law.mean(), law.std())
    scores_are_honest(found.parameters["minus"], -1 / (counts + 1), 1 / (counts + 1))
    assert found.log_evidence is None  # since one prior is improper


def test_a_model_without_derivatives_is_sampled_by_differences():
    def log_likelihood(x, y):
        return -jax.lax.while_loop(lambda v: v < 0, lambda v: -v, (x - y) ** 2) / 2

    model = bea.Model(bea.normal(), [1.0], log_likelihood)
    found = jbea.sample(model, key=0)
    assert found.moves == "differences" and "cannot differentiate" in found.message
    agrees(found.parameters["x"], 0.5, cap=0.012)
    with refused("no finite gradient"):
        jbea.sample(model, key=0, moves="gradients")


def summed(x, y):
    return jnp.sum(x * y)


def ended(moves, status=None):
    draws, fault = np.zeros((4, 2, 21)), status and Fault(status, "")
    return lambda *_: PosteriorDraws(moves, draws, 2, 0, 0, fault, None, np.full(21, 2), (), 1)


@pytest.mark.parametrize(
    ("status", "options", "moves"),
    [
        (Status.UNCONVERGED, {}, "differences"),
        (Status.UNCONVERGED, {"moves": "gradients"}, "gradients"),
        (Status.UNCONVERGED, {"population": 44}, "gradients"),  # too few for differences
        (Status.IMPRECISE, {}, "gradients"),
    ],
)
def test_differences_stand_in_for_gradients_where_they_may_help(
    monkeypatch, status, options, moves
):
    monkeypatch.setattr(sampling, "compile_ahead", lambda *_, **__: None)
    monkeypatch.setattr(sampling.Run, "by_gradients", ended("gradients", status))
    monkeypatch.setattr(sampling.Run, "by_differences", ended("differences"))
    found = jbea.sample(bea.Model(bea.normal(np.zeros(21)), [1.0], summed), key=0, **options)
    assert found.moves == moves and ("did not settle" in found.message) == (moves == "differences")


@pytest.mark.slow
def test_paths_stop_at_an_edge_that_the_data_set():
    """The end of a uniform distribution has a Pareto posterior, above the largest observation."""
    y = np.random.default_rng(0).uniform(0, 10, 20)
    model = bea.Model(bea.uniform(0, 100), y, lambda t, y: jnp.where(y < t, -jnp.log(t), -jnp.inf))
    found = jbea.sample(model, key=0, moves="gradients")
    agrees(found.parameters["x"], y.max() * 19 / 18, cap=0.01)
    agrees(found.log_evidence, -19 * np.log(y.max()) - np.log(1900), cap=0.02)


@pytest.mark.slow
def test_a_regression_with_twelve_correlated_predictors():
    random = np.random.default_rng(5)
    x = random.normal(size=(40, 12)) + 1.3 * random.normal(size=(40, 1))
    y, grid = x @ random.normal(size=12) + 0.5 * random.normal(size=40), np.linspace(0.1, 2, 400)
    logs = [
        stats.multivariate_normal.logpdf(y, cov=100 * x @ x.T + s * s * np.eye(40)) for s in grid
    ]
    prior = {"beta": bea.normal(np.zeros(12), 10), "sigma": bea.uniform(0, 30)}
    model = bea.Model(
        prior, {"x": x, "y": y}, lambda p, r: norm.logpdf(r["y"], r["x"] @ p["beta"], p["sigma"])
    )
    agrees(jbea.sample(model, key=0).parameters["sigma"], special.softmax(logs) @ grid, cap=2e-3)


def tau_by_quadrature(group, x, y, size):
    """Given the two scales, all else is normal."""
    design = np.column_stack([np.eye(size)[group], 1 + 0 * x, x])
    gram, moments = design.T @ design, design.T @ y
    taus, sigmas = np.linspace(0.002, 0.8, 200), np.linspace(0.65, 0.87, 23)

    def log_density(tau, sigma):
        variances = np.append(np.full(size, tau**2), [100, 100])
        precision = gram / sigma**2 + np.diag(1 / variances)
        fitted = moments @ np.linalg.solve(precision, moments) / sigma**4
        volume = (
            np.linalg.slogdet(precision)[1] + np.log(variances).sum() + len(y) * np.log(sigma**2)
        )
        return (fitted - y @ y / sigma**2 - volume) / 2 - np.log1p(
            (np.array([tau, sigma]) / 2.5) ** 2
        ).sum()

    return special.softmax([[log_density(t, s) for s in sigmas] for t in taus]).sum(1) @ taus


@pytest.mark.slow
def test_a_hierarchy_of_100_parameters():
    data = hierarchies.groups(0)
    found = jbea.sample(jbea.interop.from_numpyro(hierarchies.centred, *data), key=0)
    agrees(found.parameters["tau"], tau_by_quadrature(*data), cap=0.002)


@pytest.mark.slow
def test_a_funnel_gets_no_number():
    model = jbea.interop.from_numpyro(hierarchies.centred, *hierarchies.groups(0, tau=0.05))
    found = jbea.sample(model, key=0)
    assert (found.status, found.parameters) == ("unconverged", None)
    assert "mean + scale * z" in found.message


@pytest.mark.slow
def test_an_interrupted_sample_ends_as_a_whole_one(tmp_path, monkeypatch):
    model = bea.Model(bea.normal(np.zeros(3), 9), [1.0, 2.0], lambda x, y: -jnp.sum((x - y) ** 2))
    call, pause, pauses = partial(jbea.sample, model, key=0, moves="gradients"), journal.pause, []

    def cutting(*state):
        pauses.append(state)
        if len(pauses) == 9:
            signal.raise_signal(signal.SIGINT)
        return pause(*state)

    monkeypatch.setattr(journal, "pause", cutting)
    assert call(checkpoint=tmp_path).status == "incomplete"
    assert call(checkpoint=tmp_path).to_dict() == call().to_dict()
