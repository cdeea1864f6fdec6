"""The surface of a general model, with the polish and the profile on it, from a given start."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats
from support import GAMMA, GAMMA_MLE, unit_normal

from jbea import bea
from jbea.core.tracing import public
from jbea.core.vectors import flat
from jbea.inference.fitting.covariance import from_curvature
from jbea.inference.fitting.polish import polish
from jbea.inference.fitting.profile import Profiler
from jbea.inference.surface import Surface

ONE = np.array(1.0)


@public
def climbed(model, start, with_prior=False):
    """The surface, its optimum, and the covariance there."""
    surface = Surface(model, start, np.ones(flat(start).size), with_prior=with_prior)
    x = polish(surface, flat(start)[None]).best
    covariance = from_curvature(surface, x, surface.rounding(x))
    return surface, x, covariance and covariance.root.T @ covariance.root


def test_any_likelihood_has_its_maximum_its_information_and_a_profile():
    def fall(shape):
        return special.gammaln(shape) - shape * np.log(1.5)

    surface, x, covariance = climbed(GAMMA, ONE)
    assert x == pytest.approx([GAMMA_MLE], abs=1e-5)
    assert covariance == pytest.approx(1 / special.polygamma(1, x)[None])
    level = fall(x[0]) + stats.chi2.ppf(0.95, 1) / 2
    ends = tuple(optimize.brentq(lambda a: fall(a) - level, end, x[0]) for end in (0.01, 30))
    assert Profiler(surface, x, np.ones(1)).profiles == ({"x": pytest.approx(ends, 1e-6)}, False)
    assert Profiler(surface, x + 0.5, np.ones(1)).profiles.improved


def test_a_map_counts_the_prior():
    model = bea.Model(bea.normal(0, 1), [1.0, 2.0, 3.0], unit_normal)
    _, x, covariance = climbed(model, ONE, with_prior=True)
    assert [x[0], covariance[0, 0]] == pytest.approx([1.5, 0.25])


def test_flat_with_one_bound_is_improper_and_bounds_a_fit_and_its_profile():
    model = bea.Model(
        bea.flat(0), [-1.0, -2.0], lambda m, y: -((y - m) ** 2), initial=bea.half_normal()
    )
    surface, x, covariance = climbed(model, ONE)
    assert (model.prior.proper, x.tolist(), covariance) == (False, [0], None)
    interval = Profiler(surface, x, np.ones(1)).profiles.intervals["x"]
    assert interval == pytest.approx((0, (2.25 + 0.96036) ** 0.5 - 1.5), 1e-4)


def test_a_power_of_zero_in_any_likelihood():
    def curve(x, a, b, sqrt=np.sqrt):
        return a + sqrt(a * x) + (x / b) ** 0.7

    def log_likelihood(p, row):
        return -((row[1] - curve(row[0], p["a"], p["b"], jnp.sqrt)) ** 2) / 2

    x = np.arange(12.0) ** 2
    y = curve(x, 3, 2) + np.random.default_rng(3).normal(size=12)
    model = bea.Model(bea.uniform({"a": 0.1, "b": 0.1}, 9), (x, y), log_likelihood)
    _, found, covariance = climbed(model, {"a": ONE, "b": ONE})
    best, expected = optimize.curve_fit(curve, x, y, [3, 2])
    assert covariance is not None and (abs(found - best) < 1e-3 * np.diag(expected) ** 0.5).all()
