"""Whole fits, for each status. Most share one of two models, so that little is compiled."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import GAMMA, GAMMA_MLE, refused, unit_normal

import jbea
from jbea import bea
from jbea.inference.fitting import scan
from jbea.inference.surface import Surface

RANDOM = np.random.default_rng(0)
U, V, W = RANDOM.uniform(0.5, 4, (3, 40))
Y = 1 + 2 * U - V + RANDOM.normal(0, 0.3, 40) / W**0.5
BOX = dict.fromkeys("abc", (-10, 10))


def plane(bounds=BOX, **columns):
    table = {"u": U, "v": V, "y": Y} | columns
    return jbea.formula_model("y = a + b*u + c*v", table, bounds, weights=W)


def least_squares(*columns, y=Y):
    """The coefficients with an intercept, the sum of squares, and the covariance."""
    design = np.column_stack([np.ones(40), *columns]) * W[:, None] ** 0.5
    best, (rss,), *_ = np.linalg.lstsq(design, y * W**0.5)
    return best, rss, np.linalg.inv(design.T @ design) * rss / (40 - len(best))


def each(result, field):
    return np.array([getattr(estimate, field) for estimate in result.parameters.values()])


def has_the_closed_form(result, covariance_error):
    best, rss, covariance = least_squares(U, V)
    assert (result.status, result.degrees_of_freedom) == ("ok", 37)
    assert result.residual_sum_of_squares == pytest.approx(rss, rel=1e-9)
    np.testing.assert_allclose(each(result, "value"), best, atol=1e-5)
    np.testing.assert_allclose(each(result, "stderr"), np.diag(covariance) ** 0.5, covariance_error)
    np.testing.assert_allclose(result.predict({"u": [1], "v": [2]}), best @ [1, 1, 2], atol=1e-4)


@pytest.mark.parametrize(("population", "route"), [(None, "descents"), (512, "populations")])
def test_both_routes_give_the_closed_form_of_a_linear_regression(population, route):
    result = jbea.fit(plane(), key=0, population=population)
    has_the_closed_form(result, 5e-6)
    assert (result.route, result.polished, result.cloned) == (route, True, False)
    assert (result.history is None) == (route == "descents")


def test_without_the_polish_no_derivative_is_taken(monkeypatch):
    monkeypatch.delattr(Surface, "derivatives")
    result = jbea.fit(plane(), key=0, polish=False)
    has_the_closed_form(result, 0.06)
    assert (result.polished, result.cloned, result.profile) == (False, True, None)


def test_units_do_not_matter():
    units = np.array([1e-9, 1e-15, 1e-3])
    box = {name: (-10 * unit, 10 * unit) for name, unit in zip("abc", units, strict=True)}
    result = jbea.fit(plane(box, u=U * 1e6, v=V * 1e-6, y=Y * 1e-9), key=0)
    best, _, covariance = least_squares(U, V)
    np.testing.assert_allclose(each(result, "value") / units, best, atol=1e-5)
    np.testing.assert_allclose(each(result, "stderr") / units, np.diag(covariance) ** 0.5, 0.06)


@pytest.mark.parametrize(
    ("origin", "widening"), [(1.7e9, 1), pytest.param(1e12, 1e12, marks=pytest.mark.slow)]
)
def test_a_line_through_timestamps_in_any_box(origin, widening):
    t, far = np.arange(40.0), (10 + origin) * widening
    y = 2 + t / 10 + Y - 2 * U
    box = BOX | {"a": (-far, far), "b": (-widening, widening)}
    found = jbea.fit(plane(box, u=origin + t, y=y), key=0)
    best, _, covariance = least_squares(t, V, y=y)
    stderr = covariance[1, 1] ** 0.5
    assert found.status == "ok" and abs(found.parameters["b"].value - best[1]) < 0.02 * stderr
    assert found.parameters["b"].stderr == pytest.approx(stderr, rel=0.1)


@pytest.mark.parametrize("truth", [(1, 2, -1), pytest.param((0, 0, 0), marks=pytest.mark.slow)])
def test_exact_data_give_their_parameters_and_no_negative_zero(truth):
    found = jbea.fit(plane(y=truth[0] + truth[1] * U + truth[2] * V), key=0)
    assert found.status == "ok" and found.residual_sum_of_squares < 1e-24
    assert "-0.0," not in found.to_json() and "-0 " not in str(found)
    assert each(found, "value") == pytest.approx(truth, abs=1e-12)


def test_a_duplicated_column_is_unidentifiable():
    result = jbea.fit(plane(v=2 * U), key=0)
    assert result.status == "unidentifiable"
    assert result.unidentifiable == [pytest.approx({"b": 1, "c": -0.5}, abs=1e-3)]
    assert (result.parameters["b"], result.parameters["c"], result.covariance) == (None,) * 3
    assert result.parameters["a"].value == pytest.approx(least_squares(U)[0][0])


def test_an_optimum_on_a_bound_has_a_profile_and_no_standard_errors():
    result = jbea.fit(plane(BOX | {"b": (-10, 1.9)}), key=0)
    assert (result.status, result.position["b"], result.parameters["a"]) == ("on_bound", 1.9, None)
    assert "b = 1.9" in result.message and "95% profile" in str(result)
    best, rss, covariance = least_squares(U, V)
    level = least_squares(V, y=Y - 1.9 * U)[1] * (1 + stats.f.ppf(0.95, 1, 37) / 37)
    end = best[1] - (covariance[1, 1] * 37 * (level / rss - 1)) ** 0.5
    assert json.loads(result.to_json())["profile"]["b"] == pytest.approx([end, 1.9], 1e-6)
    with refused("status on_bound supports no band"):
        result.predict({"u": U, "v": V}, band="confidence")


def test_outcomes_that_a_line_separates_get_no_estimate():
    table = {"t": U, "k": U > 2}
    model = jbea.formula_model("k = 1/(1 + exp(-b*(t - 2)))", table, family="binomial")
    result = jbea.fit(model, key=0, population=64)
    assert result.status == "unbounded" and result.parameters["b"] is None
    assert "b goes to infinity" in result.message


def mixed(x, row):
    """The data choose among three likelihoods, so that one program serves them all."""
    y, (smooth, kinked, rugged) = row
    needles = jnp.sin(1e7 * x**2) + jnp.cos(3e6 * x) + jnp.cos(1e6 * x**3)
    return rugged * needles - smooth * (y - x**2) ** 2 / 2 - kinked * jnp.abs(y - x)


def mixed_model(y, shares):
    return bea.Model(bea.uniform(-5, 5), (np.array(y), np.tile(shares, (3, 1))), mixed)


def test_equally_good_modes_are_listed_and_never_averaged():
    result = jbea.fit(mixed_model([3.9, 4, 4.1], [1.0, 0, 0]), key=0)
    assert [mode["position"] for mode in result.modes] == pytest.approx([-2, 2], abs=1e-5)
    assert result.parameters["x"].value == pytest.approx(-2, abs=1e-5)
    assert result.parameters["x"].stderr == pytest.approx(48**-0.5, rel=0.06)
    assert "2 equally good modes" in result.message
    with refused("no predict function"):
        result.predict([1.0])


def test_a_kink_gives_a_point_but_no_standard_error():
    result = jbea.fit(mixed_model([1.0, 2, 7], [0, 1.0, 0]), key=0)
    assert (result.status, result.parameters["x"]) == ("irregular", None)
    assert result.position == pytest.approx(2, abs=1e-4)


def test_a_search_that_has_not_settled_is_not_ok(monkeypatch):
    monkeypatch.setattr(scan, "_WORK", 2**18)  # a scan gives up sooner
    result = jbea.fit(mixed_model([0.0, 0, 0], [0, 0, 1e4]), key=0)
    assert (result.status, result.parameters["x"]) == ("unconverged", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "map"}, "method must be 'ml'"),
        ({"profile": True, "polish": False}, "a profile needs the polish"),
        ({"chains": 1}, "chains"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, message):
    with refused(message):
        jbea.fit(plane(), key=0, **options)


@pytest.mark.slow
def test_maximum_likelihood_and_map_of_a_general_model():
    estimate = jbea.fit(GAMMA, key=0).parameters["x"]
    assert estimate.value == pytest.approx(GAMMA_MLE, abs=1e-5)
    assert estimate.stderr**2 == pytest.approx(1.5246, rel=0.12)  # 1 / trigamma(MLE)
    model = bea.Model(bea.normal(0, 1), [1.0, 2.0, 3.0], unit_normal)
    estimate = jbea.fit(model, key=0, method="map").parameters["x"]
    assert estimate.value == pytest.approx(1.5, abs=1e-6)
    assert estimate.stderr == pytest.approx(0.5, rel=0.06)
