import json

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import curve_fit
from support import GAMMA, GAMMA_MLE, agrees, reference_data, refused, unit_normal

import jbea
from jbea import bea
from jbea.models import formula
from jbea.models.formula import Curve

X = np.random.default_rng(0).uniform(0, 4, (600, 2))
Y = 1 + X @ [2, -1] + np.random.default_rng(1).normal(0, 0.3, 600)
BOX = dict.fromkeys("abc", (-10, 10))


def plane(p, x):
    return p["a"] + p["b"] * x[0] + p["c"] * x[1]


def least_squares(x, y):
    design = np.column_stack([np.ones(len(y)), x])
    best, (rss,), *_ = np.linalg.lstsq(design, y)
    return best, rss, np.linalg.inv(design.T @ design) * rss / (len(y) - len(best))


def summary(result, field):
    return np.array([getattr(estimate, field) for estimate in result.parameters.values()])


@pytest.mark.parametrize("polish", [True, False])
def test_linear_regression_has_its_closed_form(polish):
    result = jbea.fit(bea.regression(plane, X, Y, BOX), key=0, polish=polish)
    best, rss, covariance = least_squares(X, Y)
    assert (result.status, result.polished, result.degrees_of_freedom) == ("ok", polish, 597)
    assert result.residual_sum_of_squares == pytest.approx(rss, rel=1e-9)
    np.testing.assert_allclose(summary(result, "value"), best, atol=1e-5)
    np.testing.assert_allclose(summary(result, "stderr"), np.diag(covariance) ** 0.5, rtol=0.06)
    np.testing.assert_allclose(result.predict(np.array([[1, 2]])), best @ [1, 1, 2], atol=1e-4)


def test_units_do_not_matter():
    units = np.array([1e-9, 1e-15, 1e-3])
    box = {name: (-10 * unit, 10 * unit) for name, unit in zip("abc", units, strict=True)}
    result = jbea.fit(bea.regression(plane, X * [1e6, 1e-6], Y * 1e-9, box), key=0)
    best, _, covariance = least_squares(X, Y)
    np.testing.assert_allclose(summary(result, "value") / units, best, atol=1e-5)
    np.testing.assert_allclose(
        summary(result, "stderr") / units, np.diag(covariance) ** 0.5, rtol=0.06
    )


def test_data_without_noise():
    result = jbea.fit(bea.regression(plane, X, 1 + X @ [2, -1], BOX), key=0)
    assert result.status == "ok"
    np.testing.assert_allclose(summary(result, "value"), [1, 2, -1], atol=1e-10)


def test_a_duplicated_column_is_unidentifiable():
    result = jbea.fit(bea.regression(plane, X[:, [0, 0]] * [1, 2], Y, BOX), key=0)
    assert result.status == "unidentifiable"
    assert result.unidentifiable == [pytest.approx({"b": 1, "c": -0.5}, abs=1e-3)]
    assert (result.parameters["b"], result.parameters["c"], result.covariance) == (None,) * 3
    assert result.parameters["a"].value == pytest.approx(least_squares(X[:, 0], Y)[0][0])


def test_a_curved_ridge_is_unidentifiable():
    def curve(p, x):
        return (p["a"] ** 2 + p["b"] ** 2) * x

    model = bea.regression(curve, X[:30, 0], Y[:30], {"a": (-3, 3), "b": (-3, 3)})
    assert jbea.fit(model, key=0).status == "unidentifiable"


def test_an_optimum_on_a_bound_has_no_standard_errors():
    result = jbea.fit(bea.regression(plane, X, Y, BOX | {"b": (-10, 1.9)}), key=0)
    assert (result.status, result.position["b"], result.parameters["a"]) == ("on_bound", 1.9, None)
    assert "b = 1.9" in result.message


def test_equally_good_modes_are_listed_and_never_averaged():
    model = bea.Model(bea.uniform(-5, 5), [3.9, 4.1], lambda x, y: unit_normal(x**2, y))
    result = jbea.fit(model, key=0)
    assert [mode["position"] for mode in result.modes] == pytest.approx([-2, 2], abs=1e-5)
    assert result.parameters["x"].value == pytest.approx(-2, abs=1e-5)
    assert result.parameters["x"].stderr == pytest.approx(32**-0.5, rel=0.06)
    assert "2 equally good modes" in result.message


def test_maximum_likelihood_and_map_of_a_general_model():
    estimate = jbea.fit(GAMMA, key=0).parameters["x"]
    assert estimate.value == pytest.approx(GAMMA_MLE, abs=1e-5)
    assert estimate.stderr**2 == pytest.approx(1.5246, rel=0.12)  # 1 / trigamma(MLE)
    model = bea.Model(bea.normal(0, 1), [1.0, 2.0, 3.0], unit_normal)
    estimate = jbea.fit(model, key=0, method="map").parameters["x"]
    assert estimate.value == pytest.approx(1.5, abs=1e-6)
    assert estimate.stderr == pytest.approx(0.5, rel=0.06)


def test_a_kink_gives_a_point_but_no_standard_error():
    result = jbea.fit(bea.Model(bea.uniform(-9, 9), [1, 2, 7], lambda m, y: -jnp.abs(y - m)), key=0)
    assert (result.status, result.parameters["x"]) == ("irregular", None)
    assert result.position == pytest.approx(2, abs=1e-4)


def test_a_search_that_has_not_settled_is_not_ok():
    def needles(p, row):
        return jnp.sum(jnp.sin(1e5 * p**2) + jnp.cos(3e4 * p)) * row

    result = jbea.fit(
        bea.Model(bea.uniform([1] * 3, [9] * 3), [1.0], needles), key=0, population=32
    )
    assert (result.status, result.parameters["x"]) == ("unconverged", None)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Bennett5", "Lanczos1", "MGH10"])
def test_hard_nist_problems(name):
    problem = json.loads(reference_data("nist/problems.json").read_text())[name]
    data = np.genfromtxt(reference_data(f"nist/{name}.csv"), delimiter=",", names=True)
    curve = Curve(name, formula.parse(problem["model"])[1])
    bounds = {b: entry["bounds"] for b, entry in problem["parameters"].items()}
    result = jbea.fit(bea.regression(curve, {"x": data["x"]}, data["y"], bounds), key=0)
    assert result.status == "ok"
    assert result.residual_sum_of_squares <= problem["residual_sum_of_squares"] * (1 + 1e-6) + 1e-20
    # The terms of a sum of exponentials may come in any order, so match them by their rates.
    found = dict(result.parameters)
    if name == "Lanczos1":
        terms = sorted(
            ((found[f"b{i}"], found[f"b{i + 1}"]) for i in (1, 3, 5)), key=lambda t: t[1].value
        )
        found = dict(zip(bounds, sum(terms, ()), strict=True))
    for parameter, certified in problem["parameters"].items():
        assert abs(found[parameter].value - certified["value"]) < 0.05 * certified["stderr"] + 1e-9
        assert found[parameter].stderr == pytest.approx(certified["stderr"], rel=0.1, abs=0)


def test_too_few_rows_are_refused():
    with refused("3 rows are too few for 3 parameters"):
        bea.regression(plane, X[:3], Y[:3], BOX)


@pytest.mark.slow
@pytest.mark.parametrize("key", [1, 2])
def test_a_narrow_optimum_is_found_beside_a_wide_one_and_agreement_is_qualified(key):
    random = np.random.default_rng(7)
    t, noise = np.sort(random.uniform(0, 3000, 80)), 0.3 * random.normal(size=80)
    y = 1 + 2 * np.sin(2 * np.pi * t / 0.0813 + 0.6) + 1.2 * np.sin(2 * np.pi * t / 60) + noise

    def wave(p, t):
        return p["c"] + p["A"] * jnp.sin(2 * np.pi * t / p["P"] + p["phase"])

    bounds = {"c": (-5, 5), "A": (0, 10), "P": (0.05, 100), "phase": (-np.pi, np.pi)}
    result = jbea.fit(bea.regression(wave, t, y, bounds), key=key)
    assert result.residual_sum_of_squares == pytest.approx(62.40976)  # SciPy, from the truth
    agrees(result.parameters["P"], 0.0813, cap=1e-6)
    assert "Along P lie" in result.message and "not that none is better" in result.message


@pytest.mark.parametrize("end", [1e6, 1e20, np.finfo(float).max])
def test_bounds_that_stand_for_infinity_give_the_optimum_of_narrow_ones(end):
    t = np.linspace(0, 5, 30)
    y = 3 * np.exp(-0.7 * t) + 1 + 0.02 * np.random.default_rng(0).normal(size=30)

    def fading(p, t):
        return p["a"] * jnp.exp(-p["k"] * t) + p["c"]

    bounds = {"a": (-end, end), "k": (0, end), "c": (-end, end)}
    result = jbea.fit(bea.regression(fading, t, y, bounds), key=0)
    best, _ = curve_fit(lambda t, a, k, c: a * np.exp(-k * t) + c, t, y, [3, 0.7, 1])
    assert result.status == "ok"
    assert [result.parameters[name].value for name in bounds] == pytest.approx(best, 1e-5)
