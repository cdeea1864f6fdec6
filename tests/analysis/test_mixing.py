from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm
from support import GAMMA, agrees, refused

import jbea
from jbea import bea
from jbea.analysis.mixing.forgetting import extremes_come_together, relaxation_of
from jbea.analysis.mixing.giving_up import Standstill
from jbea.analysis.target import Target
from jbea.engine.backend import Backend

EXACT = {  # by scale, for N(0, 1) from 10: the second eigenvalue, total variations, steps to 0.01
    0.5: (0.9177, {40: 0.7307, 50: 0.488, 60: 0.2768, 80: 0.0645, 100: 0.0124}, 103),
    2.4: (0.6517, {5: 0.827, 10: 0.4122, 15: 0.1372, 20: 0.0347}, 25),
}
AR1 = jbea.kernel(lambda x, key: 0.9 * x + 0.19**0.5 * jax.random.normal(key))


@pytest.mark.parametrize("scale", EXACT)
def test_the_spectrum_and_the_exact_total_variation(scale):
    eigenvalue, distances, time = EXACT[scale]
    result = jbea.spectrum(bea.random_walk(bea.normal_target, scale), 10.0)
    assert result.second_eigenvalue == pytest.approx(eigenvalue, abs=2e-4)
    assert {t: result.total_variation[t] for t in distances} == pytest.approx(distances, abs=3e-4)
    assert result.mixing_time == time


def test_the_cauchy_gap_closes_as_the_grid_widens():
    result = jbea.spectrum(bea.random_walk(bea.cauchy_target, 2.4), 0.0)
    assert (result.status, result.second_eigenvalue) == ("no_gap", None)


def test_the_spectrum_of_two_states():
    result = jbea.spectrum(bea.annealed([0.0, 1.0], 1.0), 0)
    assert result.second_eigenvalue == pytest.approx(1 - (1 + np.exp(-1)) / 2)


def test_the_figures_of_reflection_coupling():
    result = jbea.mixing(bea.random_walk(bea.normal_target, 0.5), 10.0, key=0, lag=150)
    found = [result.total_variation[t].value for t in (40, 50, 60, 80, 100)]
    assert found == pytest.approx([0.769, 0.518, 0.290, 0.068, 0.013], abs=0.02)


@pytest.mark.parametrize("scale", EXACT)
def test_no_bound_is_below_the_truth(scale):
    _, distances, time = EXACT[scale]
    result = jbea.mixing(bea.random_walk(bea.normal_target, scale), 10.0, key=0)
    for step, truth in distances.items():
        bound = result.total_variation[step]
        assert bound.interval[1] >= truth
        assert bound.stderr < 0.004
    assert time - 2 <= result.mixing_time < 1.3 * time


def test_the_single_chain_mixes_at_its_exact_rate():
    bounds = jbea.mixing(bea.single_chain(GAMMA), 1.97337, key=0).total_variation
    agrees(bounds[3], (1 - 0.46585) ** 3, cap=0.003)  # the worst start is the maximum


def test_two_modes_that_are_never_crossed_give_no_mixing_time(monkeypatch):
    monkeypatch.setattr(Backend, "stage_work", 2.0**32)  # the pilot never settles, and spends all
    kernel = bea.random_walk(lambda x: jnp.logaddexp(-((x - 20) ** 2), -((x + 20) ** 2)), 0.5)
    result = jbea.mixing(kernel, starts=[-20.0, 20.0], key=0, steps=2000)
    assert (result.status, result.mixing_time, result.total_variation) == ("stuck", None, [])
    assert result.unmet > 0


@pytest.mark.parametrize(
    ("meetings", "given_up_at"),
    [
        ({100: 900}, 6400),  # 64 times as long without a meeting
        ({10: 950}, 5300),  # until several of the 50 would have met, if all were to meet in time
        ({100: 900, 5000: 1}, None),  # a late meeting shows that they still do
        ({100: 990}, None),  # too few are left to tell
        ({}, None),  # all may still be on their way
    ],
)
def test_pairs_are_given_up_early_only_after_a_long_standstill(meetings, given_up_at):
    ensemble, going = SimpleNamespace(chains=1000, steps=0), np.ones(1000, bool)
    awaited, found = Standstill(ensemble, 2**16), None
    for ensemble.steps in (10, *range(100, 2**16, 100)):
        going[np.flatnonzero(going)[: meetings.get(ensemble.steps, 0)]] = False
        found = found or (None if awaited(going).any() else ensemble.steps)
    assert found == given_up_at


def test_total_variation_needs_a_coupled_step():
    with refused("has no coupled_step"):
        jbea.mixing(AR1, 0.0, key=0, distance="total_variation")


def test_extremes_come_together_unless_the_chain_keeps_them_apart():
    def two_wells(x, key):
        return jnp.sign(x) * (5 + jax.random.uniform(key))

    assert extremes_come_together(target := Target(AR1, 0.0, None, 0))
    assert 8 <= relaxation_of(target).steps <= 16  # -1 / ln 0.9, in powers of 2
    assert not extremes_come_together(Target(jbea.kernel(two_wells), None, jax.random.normal, 0))


def test_the_effective_size_and_the_minorization_of_an_autoregression():
    result = jbea.diagnostics(AR1, 0.0, key=0, steps=2000)
    assert result.holds
    assert result.effective_size == pytest.approx(
        1024 * 1000 * 0.1 / 1.9, rel=4 * (2 / 1024) ** 0.5
    )
    overlap = 2 * norm.cdf(-0.9 * 0.5 / 0.19**0.5)  # of the steps from -0.5 and from 0.5
    assert jbea.minorization(AR1, 0.0, key=0, radius=0.5).constant == pytest.approx(
        overlap, abs=0.04
    )
