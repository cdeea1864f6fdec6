"""Profile intervals against root-finding, and how often bands hold."""

import jax
import numpy as np
import pytest
from scipy import optimize, special, stats
from support import refused

import jbea
from jbea import bea
from jbea.core.tracing import public
from jbea.core.vectors import as_position, flat, shaped
from jbea.inference.fitting import bands
from jbea.inference.fitting.covariance import from_curvature
from jbea.inference.fitting.polish import polish
from jbea.inference.surface import Surface
from jbea.models.families import as_family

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


def test_an_end_that_the_data_leave_open_is_infinite():
    model = bea.regression(
        saturating, S[:4], V[:4], {"half": (0, None), "top": (0, None)}, errors=12
    )
    result = jbea.fit(model, key=0, profile=True)
    assert result.status == "ok" and result.profile["half"][1] == np.inf
    assert 0 < result.profile["half"][0] < result.position["half"] and "no end" in str(result)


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


@pytest.mark.parametrize(
    ("family", "weight", "law"),
    [("t", 4, stats.t(4, 0.4, 0.5)), ("poisson", 1, stats.poisson(40)), ("binomial", 50, None)],
)
def test_about_a_known_curve_a_prediction_band_has_the_familys_quantiles(family, weight, law):
    mean = np.array([law.mean() if law else 0.4])
    expected = law.interval(0.95) if law else np.divide(stats.binom.interval(0.95, 50, 0.4), 50)
    band = bands.prediction(as_family(family, None), mean, 0 * mean, np.array(weight), np.inf)
    assert np.ravel(band.interval) == pytest.approx(expected, abs=1e-4)


def test_the_confidence_band_of_a_chance_is_even_on_the_logit_scale():
    band = bands.confidence(as_family("binomial", None), np.array(0.9), np.array(0.09), np.inf)
    assert special.logit(band.interval) == pytest.approx(stats.norm.interval(0.95, np.log(9)))


def test_a_curve_without_derivatives_has_a_line_to_plot_and_no_band():
    def line(p, s):
        return jax.lax.nextafter(p["a"] * s, np.inf)  # which JAX has no rule for

    model = bea.regression(line, S, V, {"a": (0, 9)})
    uncertainty = bands.Uncertainty(np.ones((1, 1)), 7, 1.0)
    curve, means = bands.curve_for_plots(model, {"a": np.array(2.0)}, uncertainty, False)
    assert means == pytest.approx(2 * S) and curve["line"] == pytest.approx(2 * curve["grid"])
    assert "confidence" not in curve


X = np.linspace(0, 4, 40)


def bands_of(model, start):
    """Both bands at the rows, as `fit` and `predict` give them after a search that ends well."""
    surface = Surface(model, start, np.ones(len(start)), with_prior=False)
    x = polish(surface, flat(start)[None]).best
    summary, position = model.summary(surface.log_likelihood_at(x)), shaped(x, start)
    root = from_curvature(surface, x, surface.rounding(x)).root * summary.dispersion**0.5
    curve = model.response.family, *bands.linearized(model.predict, position, {"x": X}, 40, root)
    weight = bands.absolute_weight(model, position, model.weights, summary.dispersion)
    freedom = summary.freedom or np.inf
    return bands.confidence(*curve, freedom), bands.prediction(*curve, weight, freedom)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["normal", "student_t", "poisson", "binomial"])
def test_bands_cover(family):
    """Counts are large here. With few, no interval of whole numbers can hold just 95%."""
    random, top = np.random.default_rng(0), 0.9 if family == "binomial" else 900.0
    truth, trials = top * special.expit(1.5 * (X - 2)), {"trials": 500} if top < 1 else {}
    draw = {
        "normal": lambda: random.normal(truth, 40),
        "student_t": lambda: truth + 40 * random.standard_t(4, 40),
        "poisson": lambda: random.poisson(truth),
        "binomial": lambda: random.binomial(500, truth),
    }[family]
    start = {"top": top, "slope": 1.5} | ({"sigma": 40.0} if family == "student_t" else {})
    held, box = [], {"top": (0, 1 if trials else 2000), "slope": (0, 9)}
    for _ in range(200):
        formula, table = "y = top / (1 + exp(-slope*(x - 2)))", {"x": X, "y": draw()}
        model = jbea.formula_model(formula, table, box, family=family, **trials)
        found = (band.interval for band in public(bands_of)(model, as_position(start)))
        pairs = zip(found, (truth, draw() / trials.get("trials", 1)), strict=True)
        held.append([np.mean((low <= y + 1e-12) & (y - 1e-12 <= high)) for (low, high), y in pairs])
    print(f"confidence and prediction bands hold in {np.mean(held, 0).round(3)}")
    assert np.all(np.abs(np.mean(held, 0) - 0.95) < 0.02)
