"""The search for the minimum below a start, and the test of whether it is a regular one."""

import jax.numpy as jnp
import numpy as np
import pytest

from jbea import es
from jbea.analysis.rate.minimum import Landscape, minimum_of
from jbea.core.tracing import public
from jbea.es.chains import as_objective

CENTRE, START = np.array([1.5, -2, 0.3]), np.array([0.7, -0.4, 0.9])


@public
def minima(f, starts, stated=False):
    landscape = Landscape(as_objective(f), START)
    return [minimum_of(landscape, np.array(start, float), stated=stated) for start in starts]


def test_the_search_stays_in_the_basin_of_its_start():
    random = np.random.default_rng(0)
    basins = random.integers(-3, 4, (12, 3))
    found = minima(es.rastrigin, basins + random.uniform(-0.4, 0.4, (12, 3)))
    np.testing.assert_array_equal([each.point.round() for each in found], basins)


def test_a_bent_valley_gives_its_minimum_and_only_that_may_be_stated():
    (found,) = minima(es.rosenbrock, [-START])
    assert found.point == pytest.approx(np.ones(3), abs=1e-12)
    assert np.diag(found.hessian) == pytest.approx([802, 1002, 200])
    near, wrong = minima(es.rosenbrock, [[1 + 1e-6] * 3, [1.001] * 3], stated=True)
    assert near.point == pytest.approx(np.ones(3), abs=1e-12) and wrong.status == "wrong_optimum"


def saddle(x):
    return x[1:] @ x[1:] - x[0] ** 2 + x[0] ** 4


def test_a_saddle_is_named_whether_it_is_stated_or_reached():
    stated, reached = minima(saddle, [0 * START], True) + minima(saddle, [START * [0, 1, 1]])
    assert stated.status == reached.status == "saddle"


@pytest.mark.parametrize(
    ("f", "status"),
    [
        (lambda x: (x @ x - 1) ** 2, "singular"),
        (lambda x: 1e-4 * jnp.abs(x[0] - 1) + jnp.sum((x - 1) ** 2), "not_smooth"),
        (lambda x: jnp.sum(jnp.where(x > CENTRE, 100, 1) * (x - CENTRE) ** 2), "not_smooth"),
        (lambda x: x @ x + (x[0] < 0), "not_smooth"),
        (lambda x: jnp.sum(jnp.exp(x)), "no_minimum"),
        (lambda x: jnp.log(x[1]), "no_minimum"),
    ],
)
def test_a_minimum_that_is_no_quadratic_is_named(f, status):
    assert minima(f, [START])[0].status == status
