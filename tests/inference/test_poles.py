"""Densities that are infinite at a point, and peaks that only look like one."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm

import jbea
from jbea import bea
from jbea.core.tracing import public
from jbea.inference.fitting.pole import pole_near
from jbea.inference.surface import Surface

LIFETIMES = 10 + 2 * np.random.default_rng(0).weibull(0.7, 50)
NORMAL = {"m": bea.flat(-5, 5), "s": bea.flat(0, 5)}


def normal(p, y):
    return norm.logpdf(y, p["m"], p["s"])


def weibull(p, y):
    z = (y - p["t"]) / 2
    return jnp.log(p["k"]) + (p["k"] - 1) * jnp.log(z) - z ** p["k"]


def uniform(p, y):
    return jnp.where(y <= p["s"], -jnp.log(p["s"]), -jnp.inf)


def hierarchy(p, y):
    return norm.logpdf(p["m"], 0, p["s"]) + norm.logpdf(y, p["m"], 1)


def narrow_cauchy(p, y):
    return -jnp.log1p(((y - p["m"]) / 1e-9) ** 2)


@public
def pole_of(log_likelihood, data, point):
    model = bea.Model(NORMAL, np.array(data), log_likelihood)
    like = {"m": np.zeros(()), "s": np.zeros(())}
    return pole_near(Surface(model, like, np.ones(2), with_prior=False), np.array(point, float))


@pytest.mark.parametrize("scale", [1e-6, 1e-38, 1e-153])
def test_a_scale_that_shrinks_onto_equal_data_is_a_pole_wherever_the_search_ended(scale):
    assert pole_of(normal, [1.0, 1.0], [1, scale]) == {1: 0}


def test_a_pole_at_tied_data_names_the_location_and_the_scale():
    def cauchy(p, y):
        return jnp.log(p["s"]) - jnp.log(p["s"] ** 2 + (y - p["m"]) ** 2)

    assert pole_of(cauchy, [3.0, 3.0, 3.0, 1.0], [3, 1e-30]) == {0: 3, 1: 0}


def test_an_effect_and_its_scale_reach_their_pole_together():
    assert pole_of(hierarchy, [0.3], [1e-30, 1e-30]) == {0: 0, 1: 0}


@pytest.mark.parametrize(
    ("log_likelihood", "data", "peak"),
    [
        (normal, [-1.0, 1.0], [0, 1]),
        (normal, [-1e-120, 1e-120], [0, 1e-120]),
        (uniform, [1e-30, 2e-30], [0, 2e-30]),
        (narrow_cauchy, [1.0], [1, 1]),
    ],
)
def test_a_peak_of_finite_height_is_no_pole_however_narrow(log_likelihood, data, peak):
    assert pole_of(log_likelihood, data, peak) == {}


@pytest.mark.slow
def test_a_weibull_threshold_with_a_shape_below_one_has_no_estimate():
    model = bea.Model({"t": bea.flat(0, 20), "k": bea.flat(0.2, 5)}, LIFETIMES, weibull)
    found = jbea.fit(model, key=0)
    assert (found.status, found.parameters, found.aic) == (
        "unbounded",
        {"k": None, "t": None},
        None,
    )
    assert f"likelihood grows without limit as t goes to {LIFETIMES.min():.12g}" in found.message


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_no_failure_under_jeffreys_prior_has_no_posterior_mode(tmp_path):
    model = bea.Model({"p": bea.beta(0.5, 0.5)}, np.ones(5), lambda p, y: y * jnp.log1p(-p["p"]))
    found = jbea.fit(model, key=0, method="map")
    assert (found.status, found.modes, found.profile) == ("unbounded", [], None)
    assert "posterior density grows without limit as p goes to 0" in found.message
    (tmp_path / "r.json").write_text(found.to_json())
    assert repr(jbea.load(tmp_path / "r.json")) == repr(found)
