"""A fit depends on no origin and no unit, and takes the data that people have."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import curve_fit

import jbea
from jbea import bea

T = np.arange(61.0)
NOISE = np.random.default_rng(3).normal(size=61)


def pulse(p, t):
    return p["c"] + p["h"] * jnp.exp(-(((t - p["m"]) / p["s"]) ** 2) / 2)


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


SLOW = pytest.mark.slow
FAR = (1e12, 1e-12), (-1e12, 1e12)  # the shift and the factor of x, and those of y


@pytest.mark.parametrize(
    ("case", "x", "y"),
    [
        ("regular", (-1e3, 1e12), (1e3, 1e-12)),
        pytest.param("regular", (1.7e9, 1), (0, 1), marks=SLOW),
        *(pytest.param(case, *FAR, marks=SLOW) for case in CASES),
    ],
)
def test_a_change_of_origin_and_unit_changes_only_those(case, x, y):
    curve, data, box, status = CASES[case]
    changes = {"c": y, "h": (0, y[1]), "m": x, "s": (0, x[1])}

    def moved(value, change):
        return (np.add(value, change[0])) * change[1]

    bounds = {name: moved(box[name], change) for name, change in changes.items()}
    found = jbea.fit(bea.regression(curve, moved(T, x), moved(data, y), bounds), key=0)
    assert found.status == status
    if status == "ok":
        for name, (value, stderr) in scipy_fit(
            curve, T, data, {"c": 0, "h": 8, "m": 27, "s": 3}
        ).items():
            estimate, stderr = found.parameters[name], stderr * changes[name][1]
            assert abs(estimate.value - moved(value, changes[name])) < 0.02 * stderr
            assert estimate.stderr == pytest.approx(stderr, rel=0.1)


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
    "form", ["power", pytest.param("inverse", marks=SLOW), pytest.param("logarithm", marks=SLOW)]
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
