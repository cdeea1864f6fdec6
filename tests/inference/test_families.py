"""Weights, fixed parameters and families, against SciPy and against the textbook's GLM."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats
from support import refused

import jbea
from jbea import bea

RANDOM = np.random.default_rng(0)
T = np.linspace(0, 5, 40)
ERRORS = RANDOM.uniform(0.03, 0.3, 40)
Y = 3 * np.exp(-0.7 * T) + 1 + ERRORS * RANDOM.normal(size=40)
BOX = {"a": (0, 10), "c": (-5, 5), "k": (0.01, 10)}


def fading(p, t):
    return p["a"] * jnp.exp(-p["k"] * t) + p["c"]


def in_numpy(t, a, c, k):
    return a * np.exp(-k * t) + c


def slopes(t, a, c, k):
    return np.transpose([np.exp(-k * t), 1 + 0 * t, -a * t * np.exp(-k * t)])


def values(result):
    return [estimate.value for estimate in result.parameters.values()]


@pytest.mark.parametrize("absolute", [True, False])
def test_weighted_fits_agree_with_curve_fit(absolute):
    given = {"errors": ERRORS} if absolute else {"weights": 7 / ERRORS**2}
    result = jbea.fit(bea.regression(fading, T, Y, BOX, **given), key=0)
    best, covariance = optimize.curve_fit(
        in_numpy, T, Y, [3, 1, 1], ERRORS, absolute, jac=slopes, xtol=1e-14, ftol=1e-14
    )
    np.testing.assert_allclose(values(result), best, 1e-6)
    np.testing.assert_allclose(result.covariance, covariance, 1e-5)
    assert result.correlation[0, 1] == pytest.approx(
        covariance[0, 1] / np.diag(covariance)[:2].prod() ** 0.5, 1e-5
    )
    squares = np.sum(((Y - in_numpy(T, *best)) / ERRORS) ** 2)
    scale, size = (1, 3) if absolute else ((squares / 40) ** 0.5, 4)
    peak = stats.norm.logpdf(Y, in_numpy(T, *best), scale * ERRORS).sum()
    assert [result.aic, result.bic] == pytest.approx(-2 * peak + size * np.array([2, np.log(40)]))
    expected = (squares, stats.chi2.sf(squares, 37)) if absolute else (None, None)
    assert (result.chi_square, result.p_value) == pytest.approx(expected)


@pytest.mark.parametrize(("factor", "verdict"), [(0.2, "too small"), (5, "too large")])
def test_errors_that_cannot_be_right_are_called_so(factor, verdict):
    result = jbea.fit(bea.regression(fading, T, Y, BOX, errors=factor * ERRORS), key=0)
    assert verdict in result.message


def test_a_fixed_parameter_is_held_and_costs_no_degree_of_freedom():
    result = jbea.fit(bea.regression(fading, T, Y, BOX, fixed={"c": 1}), key=0)
    best, covariance = optimize.curve_fit(lambda t, a, k: in_numpy(t, a, 1, k), T, Y, xtol=1e-14)
    assert (result.names, result.degrees_of_freedom) == (["a", "k"], 38)
    np.testing.assert_allclose(result.covariance, covariance, 1e-4)
    np.testing.assert_allclose(result.predict(T), in_numpy(T, best[0], 1, best[1]), 1e-5)
    assert "(fixed)" in str(result)


def reweighted(y, trials, inverse, variance):
    """Iteratively reweighted least squares, for a canonical link."""
    design, beta = np.column_stack([1 + 0 * T, T]), np.zeros(2)
    for _ in range(200):
        mean = inverse(design @ beta)
        information = design.T * trials * variance(mean) @ design
        beta += np.linalg.solve(information, design.T @ (trials * (y - mean))).clip(-1, 1)
    return beta, np.linalg.inv(information), mean


def test_poisson_counts_agree_with_a_glm():
    counts = np.random.default_rng(1).poisson(np.exp(3 - 0.8 * T))
    model = jbea.formula_model("n = exp(a + b*t)", {"t": T, "n": counts}, family="poisson")
    result = jbea.fit(model, key=0)
    beta, covariance, mean = reweighted(counts, 1, np.exp, lambda m: m)
    assert counts.min() == 0 and result.status == "ok"
    np.testing.assert_allclose(values(result), beta, 1e-7)
    np.testing.assert_allclose(result.covariance, covariance, 1e-6)
    assert result.log_likelihood == pytest.approx(stats.poisson.logpmf(counts, mean).sum())
    assert result.deviance == pytest.approx(2 * special.kl_div(counts, mean).sum())
    half = 1.959964 * np.sqrt([1, 2] @ covariance @ [1, 2])
    band = np.ravel(result.predict(2, band="confidence").interval)
    np.testing.assert_allclose(band, np.exp(beta @ [1, 2] + [-half, half]), 1e-6)


def test_counts_that_scatter_too_much_have_the_errors_of_a_quasi_likelihood():
    counts = np.random.default_rng(1).negative_binomial(2, 0.02, 40)
    model = jbea.formula_model("n = exp(a + b*t)", {"t": T, "n": counts}, family="poisson")
    found, design = jbea.fit(model, key=0), np.stack([np.ones(40), T], 1)
    means = np.exp(design @ [found.position["a"], found.position["b"]])
    factor = np.sum((counts - means) ** 2 / means) / 38
    stderr = (factor * np.linalg.inv(design.T * means @ design)[1, 1]) ** 0.5
    assert found.parameters["b"].stderr == pytest.approx(stderr, 1e-5) and "quasi" in found.message
    assert found.profile["b"] == pytest.approx(found.parameters["b"].interval, abs=0.1 * stderr)
    with refused("no band for a new one"):
        found.predict(T, band="prediction")


@pytest.mark.parametrize(
    ("left", "given", "most"),
    [("k", {"trials": "n"}, 30), ("k/n", {"weights": "n"}, 30), ("k", {}, 1)],
)
def test_binomial_counts_agree_with_a_glm(left, given, most):
    random = np.random.default_rng(2)
    won = random.binomial(trials := random.integers(1, most + 1, 40), special.expit(1.5 * T - 3))
    table, formula = {"t": T, "k": won, "n": trials}, f"{left} = 1/(1 + exp(-a - b*t))"
    result = jbea.fit(jbea.formula_model(formula, table, family="binomial", **given), key=0)
    beta, covariance, mean = reweighted(won / trials, trials, special.expit, lambda m: m * (1 - m))
    np.testing.assert_allclose(values(result), beta, 1e-7)
    np.testing.assert_allclose(result.covariance, covariance, 1e-6)
    assert result.log_likelihood == pytest.approx(stats.binom.logpmf(won, trials, mean).sum())
    assert most > 1 or result.p_value is None


def test_student_errors_ignore_an_outlier():
    y = Y + 9 * (np.arange(40) == 20)
    result = jbea.fit(bea.regression(fading, T, y, BOX, family="student-t", df=3), key=0)
    best = optimize.minimize(
        lambda p: -stats.t.logpdf(y, 3, in_numpy(T, *p[:3]), abs(p[3])).sum(),
        [3, 1, 0.7, 0.2],
        method="Nelder-Mead",
        options={"xatol": 1e-9, "fatol": 1e-12, "maxiter": 10_000},
    )
    assert result.names == ["a", "c", "k", "sigma"]
    np.testing.assert_allclose(values(result), best.x, 1e-5)
    assert result.log_likelihood == pytest.approx(-best.fun)


@pytest.mark.parametrize(
    ("a", "bounds"), [(3, None), (3e9, {"k": (0, None)}), (-3e-9, {"a": (None, 0)})]
)
def test_bounds_may_be_left_out(a, bounds):
    result = jbea.fit(bea.regression(fading, T, Y * a / 3, bounds), key=0)
    best, _ = optimize.curve_fit(in_numpy, T, Y, [3, 1, 1], xtol=1e-14, ftol=1e-14)
    np.testing.assert_allclose(values(result), best * [a / 3, a / 3, 1], 1e-5)
    assert set(result.searched) == set("ack")
    assert "it searched" in result.message


def spoiled(column, value):
    return np.where(np.arange(40) == 7, value, column)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"errors": spoiled(ERRORS, 0)}, r"row 7 \(from 0\): the error is zero"),
        ({"errors": spoiled(ERRORS, -1)}, "row 7 .* negative"),
        ({"errors": spoiled(ERRORS, np.nan)}, "row 7 .* missing"),
        ({"weights": spoiled(ERRORS, -1)}, "row 7 .* weight is negative"),
        ({"errors": ERRORS[1:]}, "one for each of the 40 rows"),
        ({"errors": 1, "weights": 1}, "not both"),
        ({"errors": 1, "family": "poisson"}, "errors of their own"),
        ({"y": spoiled(np.ones(40), -2), "family": "poisson"}, "row 7 .* negative"),
        ({"y": spoiled(np.ones(40), 2.5), "family": "poisson"}, r"row 7 .* not whole \(2.5\)"),
        ({"y": spoiled(np.ones(40), 9), "family": "binomial", "trials": 8}, "row 7 .* more succ"),
        ({"y": spoiled(np.ones(40), 0.5), "family": "binomial"}, "row 7 .* not whole"),
        ({"fixed": {"d": 1}}, "d is fixed, but is not in the curve"),
        ({"fixed": {"c": 9}}, "outside its bounds"),
        ({"bounds": {"a": (0, 1), "c": (0, 1), "K": (0, 1)}}, "K has bounds.*asks for 'k'"),
        ({"family": "gamma"}, "unknown family"),
    ],
)
def test_what_cannot_be_is_refused(given, message):
    with refused(message):
        bea.regression(fading, T, **{"y": Y, "bounds": BOX} | given)
