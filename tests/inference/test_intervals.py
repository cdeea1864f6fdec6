"""Profile intervals against root-finding, and how often bands hold."""

import json

import numpy as np
import pytest
from scipy import optimize, special, stats
from support import GAMMA, refused

import jbea
from jbea import bea

S = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.8, 1.1])
V = 200 * S / (0.3 + S) + np.random.default_rng(0).normal(0, 12, 8)


def saturating(p, s):
    return p["top"] * s / (p["half"] + s)


def squares(half, top=None):
    shape = S / (half + S)
    return np.sum((V - (shape @ V / (shape @ shape) if top is None else top) * shape) ** 2)


def least(function, low, high):
    how = {"method": "bounded", "options": {"xatol": 1e-12}}
    return optimize.minimize_scalar(function, bounds=(low, high), **how)


def roots(function, level, low, middle, high):
    ends = (optimize.brentq(lambda x: function(x) - level, end, middle) for end in (low, high))
    return pytest.approx(tuple(ends), 1e-6)


@pytest.mark.parametrize("errors", [None, 12])
def test_profile_intervals_agree_with_root_finding(errors):
    result = jbea.fit(bea.regression(saturating, S, V, None, errors=errors), key=0)
    best = least(squares, 0, 9)
    level = best.fun * (1 + stats.f.ppf(0.95, 1, 6) / 6)
    level = best.fun + 144 * stats.chi2.ppf(0.95, 1) if errors else level
    assert result.profile["half"] == roots(squares, level, 0.01, best.x, 9)
    top = result.parameters["top"].value
    along = lambda top: least(lambda half: squares(half, top), 0, 9).fun  # noqa: E731
    assert result.profile["top"] == roots(along, level, 50, top, 900)
    assert result.to_dict()["profile"] is None  # it was not asked for


def test_a_parameter_on_its_bound_has_an_interval():
    result = jbea.fit(bea.regression(saturating, S, V, {"half": (0.5, 9), "top": (0, 900)}), key=0)
    level = squares(0.5) * (1 + stats.f.ppf(0.95, 1, 6) / 6)
    end = optimize.brentq(lambda half: squares(half) - level, 0.5, 9)
    assert result.status == "on_bound" and "95% profile" in str(result)
    assert json.loads(result.to_json())["profile"]["half"] == pytest.approx([0.5, end], 1e-6)
    with refused("status on_bound supports no band"):
        result.predict(S, band="confidence")


def test_an_end_that_the_data_leave_open_is_infinite():
    model = bea.regression(
        saturating, S[:4], V[:4], {"half": (0, None), "top": (0, None)}, errors=12
    )
    result = jbea.fit(model, key=0, profile=True)
    assert result.status == "ok" and result.profile["half"][1] == np.inf
    assert 0 < result.profile["half"][0] < result.position["half"] and "no end" in str(result)


def test_any_likelihood_has_a_profile():
    def fall(shape):
        return special.gammaln(shape) - shape * np.log(1.5)

    best, level = least(fall, 0.1, 9), stats.chi2.ppf(0.95, 1) / 2
    assert jbea.fit(GAMMA, key=0).profile["x"] == roots(fall, best.fun + level, 0.01, best.x, 30)


def test_the_bands_of_a_line_are_the_textbooks():
    result = jbea.fit(jbea.formula_model("v = a + b*s", {"s": S, "v": V}), key=0)
    line, new = np.polyfit(S, V, 1), np.array([0.4, 2])
    variance = np.sum((V - np.polyval(line, S)) ** 2) / 6
    leverage = 1 / 8 + (new - S.mean()) ** 2 / (8 * S.var())
    for band, own in (("confidence", 0), ("prediction", 1)):
        expected = stats.t.interval(
            0.95, 6, np.polyval(line, new), (variance * (own + leverage)) ** 0.5
        )
        np.testing.assert_allclose(result.predict({"s": new}, band=band).interval, expected, 1e-7)


def test_new_rows_need_errors_if_the_old_ones_had_their_own():
    result = jbea.fit(bea.regression(saturating, S, V, None, errors=5 + 9 * S), key=0)
    with refused("errors of their own"):
        result.predict(S, band="prediction")
    both = result.predict(S, band="prediction", errors=3), result.predict(S, band="confidence")
    np.testing.assert_allclose(both[0].stderr ** 2 - both[1].stderr ** 2, 9)


SIGMOID = "y = top / (1 + exp(-slope*(x - 2)))"


@pytest.mark.slow
@pytest.mark.parametrize("family", ["normal", "student_t", "poisson", "binomial"])
def test_bands_cover(family):
    """Counts are large here. With few, no interval of whole numbers can hold just 95%."""
    random, x, top = (
        np.random.default_rng(0),
        np.linspace(0, 4, 40),
        0.9 if family == "binomial" else 900,
    )
    truth, trials = top * special.expit(1.5 * (x - 2)), {"trials": 500} if top < 1 else {}
    draw = {
        "normal": lambda: random.normal(truth, 40),
        "student_t": lambda: truth + 40 * random.standard_t(4, 40),
        "poisson": lambda: random.poisson(truth),
        "binomial": lambda: random.binomial(500, truth),
    }[family]
    held, box = [], {"top": (0, 1 if trials else 2000), "slope": (0, 9)}
    for _ in range(200):
        result = jbea.fit(
            jbea.formula_model(SIGMOID, {"x": x, "y": draw()}, box, family=family, **trials), key=0
        )
        bands = (result.predict(x, band=band).interval for band in ("confidence", "prediction"))
        pairs = zip(bands, (truth, draw() / trials.get("trials", 1)), strict=True)
        held.append([np.mean((low <= y + 1e-12) & (y - 1e-12 <= high)) for (low, high), y in pairs])
    print(f"confidence and prediction bands hold in {np.mean(held, 0).round(3)}")
    assert np.all(np.abs(np.mean(held, 0) - 0.95) < 0.02)
