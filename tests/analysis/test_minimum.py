"""The search for the minimum below a start, and the test of whether it is a regular one."""

import jax.numpy as jnp
import numpy as np
import pytest

from jbea import es
from jbea.analysis.rate.landscape import Landscape
from jbea.analysis.rate.minimum import minimum_of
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


@pytest.mark.parametrize(
    "kink", [lambda x: x[1] - x[0], lambda x: x[1] - x[0] ** 2], ids=["straight", "curved"]
)
def test_the_search_follows_a_kink_to_a_smooth_minimum_off_it(kink):
    best = np.array([4.0, 1, 0])

    def f(x):
        return 30 * jnp.maximum(kink(x), 0) + jnp.sum(np.array([1, 9, 1]) * (x - best) ** 2)

    for found in minima(f, [[0.1, 0.5, 1], [0.2, -2, 1], [0.3, 0.3, 1]]):
        assert found.point == pytest.approx(best, abs=1e-9)


def test_a_kink_is_named_only_at_the_minimum():
    def f(x):
        return 10 * jnp.abs(x[0] - x[1]) + jnp.sum((x - np.array([3, 1, 0])) ** 2)

    (found,), (stated,) = minima(f, [START]), minima(f, [[1, 1, 0]], stated=True)
    assert found.status == "not_smooth" and stated.status == "wrong_optimum"
    place = found.message.partition("(")[2].partition(")")[0].split(",")
    assert np.array(place, float) == pytest.approx([2, 2, 0], abs=1e-5)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[0] ** 3 + x[1:] @ x[1:],
        lambda x: 5 + jnp.sum(x**3),
        lambda x: (x[1] - x[0] ** 2) ** 2 + x[0] ** 5 + x[2] ** 2,
    ],
)
def test_an_inflection_is_no_minimum(f):
    assert minima(f, [np.abs(START)])[0].status in ("no_minimum", "saddle")
    assert minima(f, [0 * START], stated=True)[0].status in ("wrong_optimum", "saddle")


def test_the_search_goes_on_past_an_inflection_but_not_past_a_flat_minimum():
    (past,) = minima(lambda x: x[0] ** 3 + x[0] ** 4 + x[1:] @ x[1:], [START])
    assert past.point == pytest.approx([-0.75, 0, 0], abs=1e-9)
    assert minima(lambda x: jnp.sum(x**4), [0 * START], stated=True)[0].status == "singular"
