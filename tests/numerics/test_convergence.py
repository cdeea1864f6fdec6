import numpy as np
import pytest
from support import refused

from jbea.numerics.convergence import correlated, nested_rhat, rhat_threshold, settled, shifted
from jbea.numerics.effective_size import carried_by_few, chain_ess
from jbea.numerics.moments import Moments


@pytest.mark.parametrize("columns", [1, 50])
def test_settled_chains_seldom_raise_an_alarm_however_many_columns(columns):
    draws = np.random.default_rng(0).normal(size=(400, 2, 256, columns))
    assert np.mean([not settled(*pair, "float64") for pair in draws]) < 0.03


def test_a_shift_or_a_memory_in_one_column_is_seen():
    before, after = np.random.default_rng(0).normal(size=(2, 256, 8))
    last = np.eye(8)[-1]
    assert not shifted(before, after) and shifted(before, after + 0.7 * last)
    assert not correlated(before, after) and correlated(before, after + 0.7 * last * before)
    assert shifted(before, after * np.nan)


def test_a_change_that_float32_can_cause_counts_only_in_float64():
    before = np.full((256, 1), 1e7)
    assert settled(before, before + 1, "float32") and not settled(before, before + 1, "float64")


def test_perfect_draws_exceed_the_threshold_of_nested_rhat_as_often_as_it_says():
    rhats = nested_rhat(np.random.default_rng(0).normal(size=(8, 16, 1, 4000)))
    assert abs(np.mean(rhats > rhat_threshold(8, 16, 0.1)) - 0.1) < 4 * (0.09 / 4000) ** 0.5
    with refused("needs the axes"):
        nested_rhat(np.zeros((1, 4, 4)))


def test_the_effective_size_of_draws_that_each_come_four_times():
    x = np.random.default_rng(0).normal(size=(4096, 50)).repeat(4, 1)
    halves = [Moments(100, h.mean(1), 100 * h.var(1), h[:, -1]) for h in np.hsplit(x, 2)]
    whole = halves[0].then(halves[1])
    assert whole.variance == pytest.approx(x.var())
    assert chain_ess(whole) == pytest.approx(50, rel=4 * (2 / 4096) ** 0.5)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_one_outlier_carries_the_variance_in_any_unit(unit):
    x = np.random.default_rng(0).normal(size=256)
    assert not carried_by_few(unit * x, 10) and carried_by_few(unit * np.append(x, 100), 10)
    assert not carried_by_few(np.full(256, unit) * 0, 10)
