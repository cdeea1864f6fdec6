"""Runs of neighbouring rows on one side of a curve, which no single row gives away."""

import numpy as np
import pytest

import jbea
from jbea.core.tracing import public
from jbea.inference.fitting.runs import unlikely_runs

ROWS = 40_000
X, Z, NOISE = np.random.default_rng(0).normal(size=(3, ROWS))


@public
def runs_of(y, level=0.0, family="normal", formula="y = c + 0*x"):
    model = jbea.formula_model(formula, {"x": X, "z": Z, "y": y}, family=family).for_maximum()
    return unlikely_runs(model, {"c": level}, 3)


def test_noise_of_any_size_has_no_run():
    assert runs_of(1e-6 * NOISE) == runs_of(1e6 * NOISE) == []


def test_rare_counts_that_happen_to_be_neighbours_are_no_run():
    assert runs_of(np.random.default_rng(1).poisson(0.005, ROWS), 0.005, "poisson") == []


@pytest.mark.parametrize("side", [1, -1])
def test_a_weak_line_is_found_in_unsorted_rows_with_its_farthest_row_first(side):
    inside = np.abs(X - 1) < 0.02
    y = NOISE + side * 0.6 * inside
    run = runs_of(y)[0]
    assert inside[run].mean() > 0.6 and side * y[run[0]] == (side * y[run]).max()


def test_a_spot_is_found_that_neither_predictor_shows_alone():
    inside = np.hypot(X - 0.3, Z + 0.3) < 0.1
    assert runs_of(NOISE + inside) == []
    assert inside[runs_of(NOISE + inside, formula="y = c + 0*x*z")[0]].mean() > 0.5
