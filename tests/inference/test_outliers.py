"""Fits whose best curve follows a few rows that lie far from the others."""

import numpy as np
import pytest
from scipy.optimize import curve_fit

import jbea
from jbea.inference.fitting.outliers import _around_outliers

FORMULA = "y = c + a*exp(-((x - m)/s)**2/2)"
BOUNDS = {"a": (0, 100), "c": (0, 5), "m": (0, 100), "s": (0.001, 20)}


def peak(x, a, c, m, s):
    return c + a * np.exp(-(((x - m) / s) ** 2) / 2)


def spectrum(rows, *lines):
    """Each line is on a wide bump's background, which is the optimum that most starts reach."""
    x = np.linspace(0, 100, rows)
    y = peak(x, 1, 2, 30, 8) + sum(peak(x, a, 0, m, s) for a, m, s in lines)
    return {"x": x, "y": np.random.default_rng(0).normal(y, 0.3)}


def is_least_squares(found, table, a, m, s):
    values, covariance = curve_fit(peak, table["x"], table["y"], [a, 2, m, s], ftol=1e-15)
    assert found.status == "ok"
    assert [found.parameters[name].value for name in "acms"] == pytest.approx(values, rel=1e-6)
    errors = [found.parameters[name].stderr for name in "acms"]
    assert errors == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-3)


def test_noise_has_no_outliers_and_lines_are_drawn_by_their_share_of_the_misfit():
    random = np.random.default_rng(0)
    misfit = random.normal(size=10_000) ** 2 / 2
    assert _around_outliers(misfit, 128, random) is None
    misfit[:100], misfit[100:1100] = 300, 30
    drawn = np.array([_around_outliers(misfit, 128, random)[0] for _ in range(2500)])
    assert drawn.max() < 1100 and abs(np.mean(drawn < 100) - 0.5) < 4 * 0.01


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "bounded"), [(10_000, "acms"), (50_000, "ams")])
def test_a_tall_narrow_line_beats_a_wide_bump(rows, bounded):
    table = spectrum(rows, line := (40, 71.23, 0.01))
    model = jbea.formula_model(FORMULA, table, {name: BOUNDS[name] for name in bounded})
    is_least_squares(jbea.fit(model, key=0), table, *line)


@pytest.mark.slow
def test_the_line_with_the_most_squares_beats_a_taller_one():
    table = spectrum(20_000, (80, 12.5, 0.004), line := (50, 71.23, 0.02))
    is_least_squares(jbea.fit(jbea.formula_model(FORMULA, table, BOUNDS), key=0), table, *line)


@pytest.mark.slow
def test_a_line_with_no_outlying_row_beats_a_wide_bump():
    x = np.arange(20_000.0)
    y = peak(x, 0.3, 2, 6000, 420) + peak(x, 1.5, 0, 16_274.5, 30)
    table = {"x": x, "y": np.random.default_rng(0).normal(y)}
    bounds = {"a": (0, 20), "c": (0, 5), "m": (0, 20_000), "s": (1, 2000)}
    found = jbea.fit(jbea.formula_model(FORMULA, table, bounds), key=0)
    is_least_squares(found, table, 1.5, 16_274.5, 30)


@pytest.mark.slow
def test_a_weak_line_beats_the_wide_bump_that_the_populations_agree_on():
    """With this noise only the search on runs finds the line, which is better by 76 in squares."""

    def line(x, a, m, s):
        return peak(x, a, 0, m, s)

    x = np.arange(20_000.0)
    y = np.random.default_rng(12).normal(line(x, 0.3, 6000, 420) + line(x, 3, 16_274.5, 5.5))
    bounds = {"a": (0, 20), "m": (0, 20_000), "w": (1, 2000)}
    model = jbea.formula_model("y = a*exp(-((x-m)/w)**2/2)", {"x": x, "y": y}, bounds)
    found = jbea.fit(model, key=0)
    values, _ = curve_fit(line, x, y, [3, 16_274.5, 5.5], ftol=1e-15, xtol=1e-15)
    assert found.status == "ok"
    assert [found.parameters[name].value for name in "amw"] == pytest.approx(values, rel=1e-6)
