"""The numerical pieces, on arrays."""

import jax
import numpy as np
import pytest

from jbea.numerics.batches import in_batches
from jbea.numerics.bisection import bisect
from jbea.numerics.effective_size import kish_ess
from jbea.numerics.moments import Moments
from jbea.numerics.resampling import systematic_resampling


@pytest.mark.parametrize("rows", [1, 4, 7])
def test_batches_have_one_size_and_give_one_result_for_each_row(rows):
    x, y, seen = np.arange(2.0 * rows).reshape(rows, 2), np.arange(rows), []

    def function(x, y):
        seen.append((x.shape, y.shape))
        return {"sum": x.sum(1) + y, "pair": (x, None)}

    found = in_batches(function, 4, x, y)
    assert seen == [((4, 2), (4,))] * -(-rows // 4)
    np.testing.assert_array_equal(found["sum"], x.sum(1) + y)
    np.testing.assert_array_equal(found["pair"][0], x)


def test_kishs_size_is_the_count_over_one_plus_the_squared_variation():
    weights = np.random.default_rng(0).exponential(size=(50, 3))
    expected = 50 / (1 + weights.var(0) / weights.mean(0) ** 2)
    assert kish_ess(weights) == pytest.approx(expected)
    assert kish_ess(np.zeros(5)) == 0


def test_bisection_brackets_many_roots_from_either_side():
    squares = np.array([2.0, 3.0, 10.0])
    low, high = bisect(lambda x: x * x < squares, np.zeros(3), np.full(3, 4.0), 30)
    assert (low <= squares**0.5).all() and (high >= squares**0.5).all()
    assert high - low == pytest.approx(4 / 2**30)
    assert bisect(lambda x: x * x > 2, 4.0, 0.0, 30)[0] == pytest.approx(2**0.5)


def test_bisection_under_a_trace_traces_its_condition_once():
    traced = []

    def holds(x):
        traced.append(x)
        return x * x < 2

    ends = jax.jit(lambda low, high: bisect(holds, low, high, 10))(0.0, 2.0)
    assert [float(end) for end in ends] == [724 / 512, 725 / 512] and len(traced) == 1


def test_systematic_resampling_is_unbiased_and_within_one_copy():
    weights, offsets = np.array([0, 0.5, 2.3, 0, 1.2, 0]), (np.arange(40) + 0.5) / 40
    chosen = [systematic_resampling(weights, 10, offset) for offset in offsets]
    copies = np.array([np.bincount(indices, minlength=6) for indices in chosen])
    assert copies.mean(0) == pytest.approx(2.5 * weights) and abs(copies - 2.5 * weights).max() < 1
    traced = jax.jit(jax.vmap(lambda offset: systematic_resampling(weights, 10, offset)))
    np.testing.assert_array_equal(traced(offsets), chosen)
    for offset in (0.0, 1 - 2.0**-53):
        assert weights[systematic_resampling(weights, 10, offset)].all()


def test_the_moments_of_two_stretches_are_those_of_both_far_from_zero():
    x = 1e8 + np.random.default_rng(0).normal(size=(4, 30))

    def moments(part):
        return Moments(part.shape[1], part.mean(1), part.var(1) * part.shape[1], part[:, -1])

    both = moments(x[:, :7]).then(moments(x[:, 7:]))
    assert both.steps == 30 and both.variance == pytest.approx(x.var(), rel=1e-6)
    np.testing.assert_array_equal(both.last, x[:, -1])
