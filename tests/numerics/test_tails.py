import numpy as np
import pytest
from scipy import stats

from jbea.numerics.convergence import contracting
from jbea.numerics.tails import heavy_tailed, upper_tail


@pytest.mark.parametrize("shape", [-0.3, 0.0, 0.5, 1.5])
def test_the_shape_of_a_pareto_tail_whatever_its_place_and_scale(shape):
    draws = stats.genpareto(shape, -1e3, 1e-2).rvs((4096, 32), np.random.default_rng(0))
    shapes = upper_tail(draws - np.median(draws)).shape
    stderr = shapes.std() / 32**0.5
    assert abs(shapes.mean() - shape) < 4 * stderr < 0.15


RANDOM = np.random.default_rng(0)
LAWS = {  # and whether the variance is infinite
    "normal": (RANDOM.standard_normal, False),
    "exponential": (RANDOM.standard_exponential, False),
    "Student, 5": (lambda size: RANDOM.standard_t(5, size), False),
    "a count of rare events": (lambda size: 1.0 * (RANDOM.random(size) < 0.01), False),
    "a constant": (np.ones, False),
    "Student, 1.3": (lambda size: RANDOM.standard_t(1.3, size), True),
    "Pareto, 1.3": (lambda size: RANDOM.pareto(1.3, size), True),
    "Cauchy": (RANDOM.standard_cauchy, True),
}


@pytest.mark.parametrize("name", LAWS)
def test_an_infinite_variance_is_told_from_a_finite_one(name):
    draw, infinite = LAWS[name]
    x = draw((512, 12, 64))
    assert heavy_tailed(x.mean(-1), x.var(-1)).tolist() == [infinite] * 12


@pytest.mark.parametrize("chains", [4, 8, 32, 100])
def test_a_few_short_chains_are_not_taken_for_heavy_by_chance(chains):
    assert not heavy_tailed(np.random.default_rng(0).normal(size=(chains, 200))).any()


def test_paths_that_shrink_are_seen_though_one_carries_their_mean():
    before = np.random.default_rng(0).lognormal(0, 5, (256, 1))
    after = np.vstack([1e6 * before[:1], before[1:] / 100])
    assert contracting(before, after) and not contracting(before, before[::-1])
