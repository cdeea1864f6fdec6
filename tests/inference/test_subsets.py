"""Regressions with many rows, which are searched on some of them."""

import numpy as np
import pytest
from scipy.optimize import curve_fit

import jbea

X = np.linspace(0, 5, 200_000)
NOISE = np.random.default_rng(0).normal(size=X.size)


def test_the_estimates_and_errors_are_those_of_all_rows():
    y = 3 * np.exp(-0.7 * X) + 0.1 * NOISE
    model = jbea.formula_model("y = a*exp(-k*x)", {"x": X, "y": y}, {"a": (0, 10), "k": (0, 5)})
    found = jbea.fit(model, key=0)
    values, covariance = curve_fit(lambda x, a, k: a * np.exp(-k * x), X, y, [3, 1], xtol=1e-14)
    assert found.status == "ok" and found.route == "descents"
    assert [each.value for each in found.parameters.values()] == pytest.approx(values, rel=1e-7)
    assert found.covariance == pytest.approx(covariance, rel=1e-4)


@pytest.mark.slow
def test_a_narrow_peak_between_the_rows_of_the_subset_beats_a_wide_one():
    """Five rows hold a sum of squares of 50,000 and more, and the wide peak one of 10,000."""
    y = 0.5 * np.exp(-(((X - 1) / 0.8) ** 2)) + 150 * np.exp(-(((X - 4) / 5e-5) ** 2)) + NOISE
    bounds = {"a": (0.01, 500), "m": (0, 5), "s": (1e-5, 5)}
    found = jbea.fit(
        jbea.formula_model("y = a*exp(-((x - m)/s)**2)", {"x": X, "y": y}, bounds), key=0
    )
    assert found.status == "ok" and found.position["m"] == pytest.approx(4, abs=1e-4)


@pytest.mark.slow
def test_a_frequency_is_found_by_populations_that_never_see_all_rows():
    x, y = X[::4], np.sin(200 * X[::4] + 1) + NOISE[::4]
    bounds = {"a": (0, 10), "p": (-3, 3), "w": (1, 400)}
    found = jbea.fit(jbea.formula_model("y = a*sin(w*x + p)", {"x": x, "y": y}, bounds), key=0)
    values, covariance = curve_fit(lambda x, a, p, w: a * np.sin(w * x + p), x, y, [1, 1, 200])
    assert (found.status, found.route) == ("ok", "populations")
    assert [found.parameters[name].value for name in "apw"] == pytest.approx(values, rel=1e-6)
    assert found.parameters["w"].stderr == pytest.approx(covariance[2, 2] ** 0.5, rel=1e-3)
    assert max(found.history["size"]) < len(x)


@pytest.mark.slow
def test_a_separated_rare_group_is_unbounded_and_leaves_the_errors_of_the_other_rows():
    x, group = NOISE[:30_000], np.arange(30_000) < 10
    y = (np.random.default_rng(1).logistic(size=x.size) < x - 2) & ~group
    table = {"x": x, "z": 1.0 * group, "y": 1.0 * y}
    model = jbea.formula_model("y = 1/(1 + exp(-a - b*x - c*z))", table, family="binomial")
    found = jbea.fit(model, key=0)
    assert found.status == "unbounded" and "c goes to minus infinity" in found.message
    assert found.parameters["c"] is None and not found.cloned

    design, values = np.stack([np.ones(x.size), x], 1)[~group], np.zeros(2)
    for _ in range(12):
        chances = 1 / (1 + np.exp(-design @ values))
        information = design.T * chances * (1 - chances) @ design
        values += np.linalg.solve(information, design.T @ (y[~group] - chances))
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    assert [found.parameters[name].value for name in "ab"] == pytest.approx(values, rel=1e-6)
    assert [found.parameters[name].stderr for name in "ab"] == pytest.approx(errors, rel=1e-3)
