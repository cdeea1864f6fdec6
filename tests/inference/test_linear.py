"""The parameters that enter a curve linearly."""

import numpy as np
import pytest
from scipy import optimize

import jbea
from jbea.inference.fitting.linear import linear_coordinates, solved
from jbea.inference.islands import first_draws
from jbea.inference.surface import Surface

X = np.linspace(1, 5, 40)
Y = np.random.default_rng(0).normal(2 + 3 * np.exp(-X), 0.1)


def surface_and_draws(formula, **options):
    bounds = {"a": (-50, 50), "b": (-50, 50), "k": (0.5, 2)}
    model = jbea.formula_model(formula, {"x": X, "y": Y}, bounds, **options).for_maximum()
    draws, like = first_draws(model, 8, 0)
    return Surface(model, like, np.ones(3), with_prior=False), draws


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("y = a + b*exp(-k*x)", {}, [True, True, False]),
        ("y = a + b*x + k*x^2", {"errors": 0.1}, [True, True, True]),
        ("y = a*b*x^k", {}, [True, False, False]),  # each is linear, but not both together
        ("y = a + b*x + k*x^2", {"family": "student_t", "errors": 0.1}, [False] * 3),
    ],
)
def test_they_are_found_by_test(formula, options, expected):
    surface, draws = surface_and_draws(formula, **options)
    assert linear_coordinates(surface, *draws[:2]).tolist() == expected


def test_they_get_the_values_of_linear_least_squares():
    surface, draws = surface_and_draws("y = a + b*exp(-k*x)")
    found = solved(surface, draws, np.array([True, True, False]))
    for (a, b, k), start in zip(found, draws, strict=True):
        exact = np.linalg.lstsq(np.c_[np.ones_like(X), np.exp(-k * X)], Y)[0]
        assert (a, b, k) == pytest.approx((*exact, start[2]), abs=1e-7)


@pytest.mark.parametrize("rows", [150, 3000])
def test_an_optimum_with_its_amplitude_on_a_bound_beats_a_worse_one_inside(rows):
    x = np.linspace(0, 10, rows)
    dip, peak = (np.exp(-((x - centre) ** 2) / 0.1) for centre in (3, 7))
    y = np.random.default_rng(3).normal(2 + peak - 6 * dip, 0.1)
    bounds = {"a": (-0.3, 5), "m": (0, 10)}
    model = jbea.formula_model("y = a*exp(-(x - m)^2/0.1) + c", {"x": x, "y": y}, bounds)
    found = jbea.fit(model, key=0)
    assert found.status == "on_bound" and found.position["m"] == pytest.approx(3, abs=0.01)
    assert found.residual_sum_of_squares <= rows * np.var(y + 0.3 * dip)


def test_least_squares_on_bounds_needs_no_populations():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 30)) + 0.7 * random.normal(size=(200, 1))
    y = random.normal(x @ np.where(np.arange(30) % 3, 1, -0.1), 0.5)
    bounds = {f"b{i:02}": (0, 10) for i in range(30)}
    table = {f"x{i:02}": x[:, i] for i in range(30)} | {"y": y}
    formula = "y = " + " + ".join(f"{name}*x{name[1:]}" for name in bounds)
    found = jbea.fit(jbea.formula_model(formula, table, bounds), key=0)
    assert (found.status, found.route) == ("on_bound", "descents")
    best = [found.position[name] for name in bounds]
    np.testing.assert_allclose(best, optimize.nnls(x, y)[0], atol=1e-9)
