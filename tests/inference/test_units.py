"""A fit depends on no origin and no unit, and takes the data that people have."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit
from support import agrees

import jbea
from jbea import bea
from jbea.core.adapters.naming import describe

T = np.arange(61.0)
NOISE = np.random.default_rng(3).normal(size=61)


def pulse(p, t):
    return p["c"] + p["h"] * jnp.exp(-(((t - p["m"]) / p["s"]) ** 2) / 2)


def line(p, t):
    return p["a"] + p["b"] * t


def ridge(p, t):
    return p["c"] + p["h"] * jnp.exp((p["m"] - t) / p["s"])  # h and m act as one


BOX = {"c": (-5, 5), "h": (1, 10), "m": (0, 60), "s": (1, 10)}
PULSE = 8 * np.exp(-(((T - 27.3) / 3) ** 2) / 2) + 0.3 * NOISE
CASES = {  # a curve, its data, its box, and the status
    "regular": (pulse, PULSE, BOX, "ok"),
    "bounded": (pulse, PULSE, BOX | {"m": (0, 26.5)}, "on_bound"),
    "ridge": (ridge, 8 * np.exp((3 - T) / 6) + 0.3 * NOISE, BOX, "unidentifiable"),
}


def scipy_fit(curve, x, y, start):
    with jax.enable_x64(True):
        found, covariance = curve_fit(
            lambda x, *p: curve(dict(zip(start, p, strict=True)), x), x, y, list(start.values())
        )
    return dict(zip(start, zip(found, np.sqrt(np.diag(covariance)), strict=True), strict=True))


factors = st.floats(-12, 12).map(lambda power: 10**power)
shifts = st.builds(lambda sign, power: sign * 10**power, st.sampled_from([-1, 1]), st.floats(0, 12))


@pytest.mark.parametrize(
    "case", [pytest.param(n, marks=[pytest.mark.slow] * (n != "regular")) for n in CASES]
)
@settings(max_examples=4)
@given(x=st.tuples(shifts, factors), y=st.tuples(shifts, factors), key=st.integers(0, 99))
@example(x=(1.7e9, 1), y=(0, 1), key=0)
@example(x=(1e12, 1e-12), y=(-1e12, 1e12), key=0)
def test_a_change_of_origin_and_unit_changes_only_those(case, x, y, key):
    curve, data, box, status = CASES[case]
    changes = {"c": y, "h": (0, y[1]), "m": x, "s": (0, x[1])}

    def moved(value, change):
        return (np.add(value, change[0])) * change[1]

    bounds = {name: moved(box[name], change) for name, change in changes.items()}
    found = jbea.fit(bea.regression(curve, moved(T, x), moved(data, y), bounds), key=key)
    assert found.status == status
    if status == "ok":
        for name, (value, stderr) in scipy_fit(
            curve, T, data, {"c": 0, "h": 8, "m": 27, "s": 3}
        ).items():
            estimate, stderr = found.parameters[name], stderr * changes[name][1]
            assert abs(estimate.value - moved(value, changes[name])) < 0.02 * stderr
            assert estimate.stderr == pytest.approx(stderr, rel=0.1)


@settings(max_examples=4)
@given(origin=shifts, widening=st.floats(0, 12).map(lambda power: 10**power))
@example(origin=1.7e9, widening=1)
@example(origin=1e12, widening=1e12)
def test_a_line_through_timestamps_in_any_box(origin, widening):
    y, reach = 2 + T / 10 + 0.3 * NOISE, (10 + abs(origin)) * widening
    bounds = {"a": (-reach, reach), "b": (-widening, widening)}
    found = jbea.fit(bea.regression(line, origin + T, y, bounds), key=0)
    slope, stderr = scipy_fit(line, T, y, {"a": 1, "b": 1})["b"]
    assert found.status == "ok" and abs(found.parameters["b"].value - slope) < 0.02 * stderr
    assert found.parameters["b"].stderr == pytest.approx(stderr, rel=0.1)


DOSE = np.repeat([0, 1, 10, 30, 100, 300, 1000, 10000.0], 3)
RESPONSE = 5 + 90 / (1 + (DOSE / 80) ** 0.8) + 2 * NOISE[:24]
HILL = {"lo": (-20, 50), "hi": (50, 150), "ec": (0.1, 1e4), "n": (0.1, 5)}
SHARES = {
    "power": lambda p, x: 1 / (1 + (x / p["ec"]) ** p["n"]),
    "inverse": lambda p, x: 1 - 1 / (1 + (p["ec"] / x) ** p["n"]),
    "logarithm": jax.jit(lambda p, x: 1 / (1 + jnp.exp(p["n"] * jnp.log(x / p["ec"])))),
}


def hill(share):
    return lambda p, x: p["lo"] + (p["hi"] - p["lo"]) * share(p, x)


@pytest.mark.parametrize(
    "form", ["power", *(pytest.param(n, marks=pytest.mark.slow) for n in ("inverse", "logarithm"))]
)
def test_a_dose_of_zero(form):
    found = jbea.fit(bea.regression(hill(SHARES[form]), DOSE, RESPONSE, HILL), key=0)
    expected = scipy_fit(
        hill(SHARES["power"]), DOSE, RESPONSE, {"lo": 5, "hi": 95, "ec": 80, "n": 1}
    )
    assert found.status == "ok"
    for name, (value, stderr) in expected.items():
        assert abs(found.parameters[name].value - value) < 1e-3 * stderr
        assert found.parameters[name].stderr == pytest.approx(stderr, rel=0.1)


def test_a_power_of_zero_in_any_likelihood():
    def curve(p, x):
        return p["a"] + jnp.sqrt(p["a"] * x) + (x / p["b"]) ** 0.7

    x = np.arange(12.0) ** 2
    y = 3 + np.sqrt(3 * x) + (x / 2) ** 0.7 + NOISE[:12]
    prior = {"a": bea.uniform(0.1, 9), "b": bea.uniform(0.1, 9)}
    model = bea.Model(prior, (x, y), lambda p, row: -((row[1] - curve(p, row[0])) ** 2) / 2)
    found = jbea.fit(model, key=0)
    assert found.status == "ok"
    for name, (value, stderr) in scipy_fit(curve, x, y, {"a": 3, "b": 2}).items():
        assert abs(found.parameters[name].value - value) < 1e-3 * stderr


@pytest.mark.parametrize("y", [2 + 3 * T, 0 * T, 0 * T + 7])
def test_exact_data_give_no_negative_zero(y):
    found = jbea.fit(bea.regression(line, T, y, {"a": (-10, 10), "b": (-10, 10)}), key=0)
    assert found.status == "ok" and found.residual_sum_of_squares < 1e-24
    assert "-0.0," not in found.to_json() and "-0 " not in str(found)
    assert [found.parameters[name].value for name in "ab"] == pytest.approx([y[0], y[1] - y[0]])


def test_bounds_may_be_two_dicts():
    lows, highs = {"a": -10, "b": 0.01}, {"a": 10, "b": 1}
    pairs = {name: (lows[name], highs[name]) for name in lows}
    priors = [bea.regression(line, T, PULSE, bounds).prior for bounds in ((lows, highs), pairs)]
    assert describe(priors[0]) == describe(priors[1])


def test_a_posterior_far_from_zero():
    model = bea.Model(
        bea.uniform(1.7e9, 1.7e9 + 60), 1.7e9 + 30 + NOISE, lambda m, t: -((t - m) ** 2) / 2
    )
    found = jbea.sample(model, key=0)
    agrees(found.parameters["x"], 1.7e9 + 30 + NOISE.mean(), cap=0.01)
