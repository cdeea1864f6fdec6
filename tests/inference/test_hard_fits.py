"""Whole fits whose optimum is hard to find."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import curve_fit
from support import agrees, reference_data

import jbea
from jbea import bea

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["Bennett5", "MGH10"])
def test_hard_nist_problems(name):
    problem = json.loads(reference_data("nist/problems.json").read_text())[name]
    bounds = {b: entry["bounds"] for b, entry in problem["parameters"].items()}
    model = jbea.formula_model(problem["model"], reference_data(f"nist/{name}.csv"), bounds)
    result = jbea.fit(model, key=0)
    assert result.status == "ok"
    assert result.residual_sum_of_squares <= problem["residual_sum_of_squares"] * (1 + 1e-6) + 1e-20
    found = result.parameters
    for parameter, certified in problem["parameters"].items():
        assert abs(found[parameter].value - certified["value"]) < 0.05 * certified["stderr"] + 1e-9
        assert found[parameter].stderr == pytest.approx(certified["stderr"], rel=0.1, abs=0)


def test_a_narrow_optimum_is_found_beside_a_wide_one_and_agreement_is_qualified():
    random = np.random.default_rng(7)
    t, noise = np.sort(random.uniform(0, 3000, 80)), 0.3 * random.normal(size=80)
    y = 1 + 2 * np.sin(2 * np.pi * t / 0.0813 + 0.6) + 1.2 * np.sin(2 * np.pi * t / 60) + noise

    def wave(p, t):
        return p["c"] + p["A"] * jnp.sin(2 * np.pi * t / p["P"] + p["phase"])

    bounds = {"c": (-5, 5), "A": (0, 10), "P": (0.05, 100), "phase": (-np.pi, np.pi)}
    result = jbea.fit(bea.regression(wave, t, y, bounds), key=1)
    assert result.residual_sum_of_squares == pytest.approx(62.40976)  # SciPy, from the truth
    agrees(result.parameters["P"], 0.0813, cap=1e-6)
    assert "Along P lie" in result.message and "not that none is better" in result.message


def test_bounds_that_stand_for_infinity_give_the_optimum_of_narrow_ones():
    t, end = np.linspace(0, 5, 30), np.finfo(float).max
    y = 3 * np.exp(-0.7 * t) + 1 + 0.02 * np.random.default_rng(0).normal(size=30)
    bounds = {"a": (-end, end), "k": (0, end), "c": (-end, end)}
    result = jbea.fit(jbea.formula_model("y = a*exp(-k*t) + c", {"t": t, "y": y}, bounds), key=0)
    best, _ = curve_fit(lambda t, a, k, c: a * np.exp(-k * t) + c, t, y, [3, 0.7, 1])
    assert result.status == "ok"
    assert [result.parameters[name].value for name in bounds] == pytest.approx(best, 1e-5)
