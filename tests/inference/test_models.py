"""Priors, families and the ranges of parameters, without a fit or a sample."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import refused, unit_normal

import jbea
from jbea import bea
from jbea.core.adapters.naming import describe
from jbea.core.precision import cast, working_in
from jbea.models.bayesian import with_priors
from jbea.models.families import as_family
from jbea.models.model import as_model
from jbea.models.parameters import as_ends, search_box
from jbea.models.weights import weights_for

TABLE = {"x": [0, 1, 2, 3], "y": [1, 3, 4, 8]}
BOX = {"a": (-50, 50), "b": (0.01, 100)}


def line(bounds=BOX, formula="y = a + b*x", **options):
    return jbea.formula_model(formula, TABLE, bounds, **options)


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (bea.half_normal(2), stats.halfnorm(scale=2)),
        (bea.half_cauchy(2), stats.halfcauchy(scale=2)),
        (bea.gamma(0.5, 3), stats.gamma(0.5, scale=1 / 3)),
        (bea.beta(2, 0.7), stats.beta(2, 0.7)),
        (bea.flat(-2, 3), stats.uniform(-2, 5)),
    ],
)
def test_a_prior_has_its_density_and_draws_from_it(prior, law):
    points, keys = np.array([-3, 0.01, 0.6, 1.5]), jax.random.split(jax.random.key(0), 4000)
    with working_in("float64"):
        both = jax.jit(lambda x, keys: (jax.vmap(prior.log_prob)(x), jax.vmap(prior.sample)(keys)))
        densities, draws = jax.device_get(both(points, keys))
    np.testing.assert_allclose(densities, law.logpdf(points), 1e-10)
    assert stats.kstest(draws, law.cdf).statistic * 4000**0.5 < 2.2  # once in 8,000


@pytest.mark.parametrize(
    ("name", "weight", "law", "unit"),
    [
        ("normal", 4.0, stats.norm(0.3, 0.5), 1),
        ("t", 4.0, stats.t(4, 0.3, 0.5), 1),
        ("poisson", 1.0, stats.poisson(0.3), 1),
        ("binomial", 4.0, stats.binom(4, 0.3), 4),  # its responses are shares
    ],
)
def test_a_family_has_its_density_its_distribution_and_its_draws(name, weight, law, unit):
    family, y = as_family(name, None), np.array([0, 1, 2, 4.0])
    with working_in("float64"):
        found = jax.jit(family.log_density)(y / unit, np.full(4, 0.3), weight)
    np.testing.assert_allclose(found, law.logpmf(y) if hasattr(law, "pmf") else law.logpdf(y))
    np.testing.assert_allclose(family.cdf(y / unit, 0.3, weight), law.cdf(y))
    draws = family.draw(np.random.default_rng(0), np.full(4000, 0.3), np.full(4000, weight))
    assert np.abs(np.mean(draws[:, None] <= y / unit, 0) - law.cdf(y)).max() * 4000**0.5 < 2.2


def test_bounds_may_be_two_dicts():
    lows, highs = {"a": -50, "b": 0.01}, {"a": 50, "b": 100}
    assert describe(line((lows, highs)).prior) == describe(line().prior)


def test_a_search_starts_evenly_over_decades_and_within_what_a_float_can_square():
    end = np.finfo(float).max
    ends = as_ends({"narrow": (1, 9), "wide": (1, 90), "vast": (-end, end), "half": (2, None)})
    box = describe(search_box(ends, np.array([0.0, 5]), np.array([1.0, 20])))
    assert [part["name"] for part in box.values()] == ["uniform", "log_uniform", "uniform", "open"]
    assert (box["vast"]["high"], box["half"]["high"]) == (1e30, 2 + 1000 * 20)
    assert box["half"]["opened"] == [False, True]  # its name in saved results and checkpoints


def log_posterior(model, **parameters):
    with working_in("float64"):
        return float(jax.jit(cast(model, "float64").posterior())(parameters))


def test_counts_with_a_prior_have_their_whole_joint_density():
    counts = np.array([3, 0, 4, 1])
    model = jbea.formula_model("n = rate", {"n": counts}, family="poisson")
    joint = stats.poisson.logpmf(counts, 2).sum() + stats.gamma.logpdf(2, 2, scale=2)
    full = with_priors(model, {"rate": bea.gamma(2, 0.5)})
    assert full.prior.proper and log_posterior(full, rate=2.0) == pytest.approx(joint)


def test_bounds_cut_a_prior_off_which_then_gives_no_evidence():
    model = jbea.formula_model("y = m", {"y": [0.3, -0.9]}, {"m": (0, None)}, errors=1)
    full = with_priors(model, {"m": bea.normal(0, 1)})
    assert log_posterior(full, m=0.5) == pytest.approx(stats.norm.logpdf([0.5, 0.2, 1.4]).sum())
    assert log_posterior(full, m=-0.1) == -np.inf and not full.prior.proper


def with_prior(bounds, **priors):
    return lambda: with_priors(line(bounds), priors)


def curve(p, x):
    return p["a"] * x


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (with_prior({"a": (0, 1)}), "b needs two bounds or a proper prior"),
        (with_prior(BOX, c=bea.normal()), "'c'; known: a, b, sigma"),
        (with_prior(BOX | {"a": (-2, -1)}, a=bea.half_normal()), "outside its bounds"),
        (with_prior(BOX, a=bea.normal(np.zeros(2))), "shape"),
        (lambda: with_priors(line(), [1]), "priors must be a dict"),
        (lambda: with_priors(bea.Model(bea.normal(), [1], unit_normal), BOX), "its own prior"),
        (lambda: bea.uniform(0, np.inf), "high must lie in"),
        (lambda: bea.uniform({"a": 0}, {"b": 1}), "the same names"),
        (lambda: bea.normal([0, 0], [1, 1, 1]), "the same shape"),
        (lambda: bea.log_uniform(-1, 1), "the same sign"),
        (lambda: bea.Model({}, [1], unit_normal), "an empty dict"),
        (lambda: bea.Model(3, [1], unit_normal), "must have sample"),
        (lambda: bea.Model({"a": bea.flat()}, [1], max, initial={"b": 0}), "initial names 'b'"),
        (lambda: bea.Model(bea.normal(), {"a": [1], "b": [1, 2]}, max), "one number of rows"),
        (lambda: as_model(jnp.sum), "must be a bea.Model"),
        (lambda: line(({"a": 0}, {"b": 1})), "the same names"),
        (lambda: line([0, 1]), "bounds must be a dict"),
        (lambda: line({"a": 3}), "the bounds of a: they must be"),
        (lambda: line({"y": (0, 1)}), "cannot be on the left side"),
        (lambda: line({"d": (0, 1)}), "d has bounds, but is not in the formula"),
        (lambda: line(fixed=3), "fixed must be a dict"),
        (lambda: line(fixed={"a": 1, "b": 1}), "no parameter is left"),
        (lambda: line(df=3), "df belongs to"),
        (lambda: line(trials=3), "trials belong to"),
        (lambda: line(None, curve), "must be text"),
        (lambda: line(None, "1 = a*x"), "must use a column"),
        (lambda: line(None, "y = a*e^x"), "write exp"),
        (lambda: line(None, "y = a*t"), "no name on the right side"),
        (lambda: line(None, "log(y - 1) = a*x"), "not finite there"),
        (lambda: line(None, "y = a + b*x + c*x^2 + d*x^3"), "4 rows are too few for 4 parameters"),
        (lambda: line(None, "y = np.exp(x)"), "a stray"),
        (lambda: line(None, "y = (a*x"), r"needs an operator or '\)'"),
        (lambda: line(None, "y = a x"), "write products with"),
        (lambda: line(None, "y = a*"), "but has its end"),
        (lambda: line(None, "a*x"), "the form 'y = ...'"),
        (lambda: line(None, "y = max(a*x)"), "max takes 2 arguments"),
        (lambda: line(None, "y = " + "-" * 500 + "x"), "levels of nesting"),
        (lambda: line(None, "y = x" + " " * 10**6), "longer than"),
        (lambda: line().predictors({"x": [1, np.nan]}), "row 1 to predict"),
        (lambda: weights_for(line(), 2, errors=1, weights=None), "takes weights for new rows"),
        (lambda: weights_for(line(), 2, weights=[1, 2, 3]), "one for each of the 2 rows"),
        (lambda: bea.regression(curve, [1, 2], [[1], [2]], None), "y must be a vector"),
        (lambda: bea.regression(lambda p, x: x, [1, 2], [1, 2], None), "bounds must be a dict"),
    ],
)
def test_what_is_no_model_is_refused(make, message):
    with refused(message):
        make()
