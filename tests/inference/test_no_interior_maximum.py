"""Likelihoods that rise toward infinity, or end at their maximum."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

import jbea
from jbea import bea
from jbea.core.tracing import public
from jbea.inference.fitting.asymptote import find_asymptote
from jbea.inference.fitting.polish import polish
from jbea.inference.surface import Surface

X = np.array([0.0, 1, 2, 3, 3, 3, 4, 5])
COMPLETE, QUASI = X > 3.5, np.array([0, 0, 0, 0, 0, 1, 1, 1])


def logistic(p, x):
    return 1 / (1 + jnp.exp(-p["a"] - p["b"] * x))


def about_midpoint(p, x):
    return 1 / (1 + jnp.exp(-p["b"] * (x - p["a"])))


@public
def way_out(curve, y, start, family="binomial"):
    model = bea.regression(curve, X, y, None, family=family)
    surface = Surface(model, {"a": np.zeros(()), "b": np.zeros(())}, np.ones(2), with_prior=False)
    x = polish(surface, np.array([start], float)).best
    way = find_asymptote(surface, x, surface.rounding(x), curved=True)
    return way and way.direction / abs(way.direction[1])


@pytest.mark.parametrize("start", [[0, 0.1], [-1500.5, 500]])
def test_quasi_complete_separation_has_one_direction(start):
    assert way_out(logistic, QUASI, start) == pytest.approx([-3, 1])


def test_complete_separation_has_a_direction_through_the_gap():
    a, b = way_out(logistic, COMPLETE, [0, 0.1])
    assert -4 < a < -3 and b == 1


@pytest.mark.parametrize("y", [COMPLETE, QUASI])
def test_a_midpoint_stays_while_the_slope_escapes(y):
    assert way_out(about_midpoint, y, [3, 1]) == pytest.approx([0, 1])


@pytest.mark.parametrize(
    "curve",
    [lambda p, x: p["a"] * p["b"] * x, lambda p, x: p["a"] * x + jnp.maximum(x - p["b"], 0) ** 2],
    ids=["a ridge", "a plateau"],
)
def test_level_ground_is_no_asymptote(curve):
    assert way_out(curve, X - 0.1 * (X > 4), [1, 9], "normal") is None


def sterile_group(bounds):
    treated, sterile = np.tile([0, 1], 10), np.repeat([0, 0, 0, 1], 5)
    y = np.random.default_rng(1).poisson(np.exp(1 + treated)) * (1 - sterile)
    table = {"y": y, "treated": treated, "sterile": sterile}
    model = jbea.formula_model(
        "y = exp(a + b*treated + c*sterile)", table, bounds, family="poisson"
    )
    return jbea.fit(model, key=0), np.log(y[treated + sterile == 0].mean())


@pytest.mark.slow
@pytest.mark.parametrize(("bounds", "status"), [(None, "unbounded"), ({"c": (-99, 9)}, "on_bound")])
def test_a_group_of_zero_counts_sends_its_effect_to_minus_infinity(bounds, status):
    found, a = sterile_group(bounds)
    assert found.status == status and "as c goes to minus infinity." in found.message
    assert found.parameters["c"] is None and not found.unidentifiable
    assert found.position["a"] == pytest.approx(a, abs=1e-3)
    assert not bounds or found.position["c"] == found.profile["c"][0] == pytest.approx(-99)


@pytest.mark.slow
def test_a_chance_that_reaches_one_is_named():
    x, k = np.arange(7.0), np.array([4, 5, 8, 11, 15, 19, 20])
    model = jbea.formula_model("k = exp(a + b*x)", {"x": x, "k": k}, family="binomial", trials=20)
    found = jbea.fit(model, key=0)
    b = optimize.minimize_scalar(
        lambda b: -stats.binom.logpmf(k, 20, np.exp(b * (x - 6))).sum(), bounds=(0, 1)
    ).x
    assert found.status == "irregular" and "chance reaches 1 at x = 6." in found.message
    assert found.position == pytest.approx({"a": -6 * b, "b": b}, abs=1e-3)
