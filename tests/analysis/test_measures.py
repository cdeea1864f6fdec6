"""Efficiency and the mixing time as measures of a sampler, and comparisons."""

import jax
import numpy as np
import pytest
from support import agrees, refused

import jbea
from jbea import bea, es, mcmc


@jbea.pytree
class AR1:
    factor: float

    def init(self, x, key):
        return x

    def step(self, x, key):
        return self.factor * x + (1 - self.factor**2) ** 0.5 * jax.random.normal(key, x.shape)


def test_the_efficiency_is_that_of_the_worse_of_a_coordinate_and_its_square():
    found = jbea.sweep(
        AR1(0.5), np.zeros(3), "ess_per_gradient", key=0, over={"factor": [-0.9, 0.5]}
    )
    agrees(found.points[0].mean, (1 - 0.81) / (1 + 0.81), cap=0.003)
    agrees(found.points[1].mean, 1 / 3, cap=0.006)


@pytest.mark.slow
def test_each_leapfrog_step_is_charged():
    found = jbea.sweep(
        mcmc.hmc(lambda p: -(p["x"] ** 2) / 2, 0.1, 1),
        {"x": 0.0},
        "ess_per_gradient",
        key=0,
        over={"leapfrog_steps": [5, 10]},
    )
    for point, steps in zip(found.points, (5, 10), strict=True):
        factor = np.cos(steps * 2 * np.arcsin(0.05))  # next to no path is rejected
        agrees(point.mean, (1 - factor) / (1 + factor) / steps, cap=0.001)


@pytest.mark.slow
@pytest.mark.full_budget
def test_tuned_mala_accepts_near_the_theorys_share():
    kernel, start = mcmc.mala(bea.normal_target, 0.1), np.random.default_rng(0).normal(size=100)
    tuned = jbea.tune(kernel, start, "squared_jump", key=0, iterations=24).algorithm
    assert abs(jbea.expectation(tuned, start, "accepted", key=1).mean.value - 0.574) < 0.03


@pytest.mark.slow
def test_tuning_shortens_the_mixing_time():
    found = jbea.tune(mcmc.mala(bea.normal_target, 0.2), 5.0, "mixing_time", key=0, iterations=10)
    assert 0.5 < found.constants["step_size"] < 1.3 and found.mean.value < found.initial.value / 3


def test_the_shortest_mixing_time_comes_first_and_a_frozen_chain_last():
    kernels = {"slow": AR1(0.9), "frozen": AR1(1.0), "fast": AR1(0.5)}
    found = jbea.compare(kernels, 1000.0, "mixing_time", key=0, chains=128)
    assert [(e.name, e.status) for e in found.entries] == [
        ("fast", "ok"),
        ("slow", "ok"),
        ("frozen", "stuck"),
    ]
    assert found.ratios[0].ratio.value == pytest.approx(np.log(0.9) / np.log(0.5), 0.02)


def test_strategies_are_ranked_with_their_ratio():
    found = jbea.compare([es.csa(10), es.emna(10), es.xnes(10)], key=0, per="evaluation")
    assert [entry.name for entry in found.entries] == ["xnes", "csa", "emna"]
    agrees(found.entries[0].rate, 0.0133048, cap=4e-5)
    agrees(found.ratios[0].ratio, 0.133048 / 0.073249, cap=0.01)
    assert found.ratios[0].distinct and "emna has no rate" in found.message


def test_equal_kernels_cannot_be_told_apart():
    found = jbea.compare([AR1(0.5), AR1(-0.5)], 0.0, lambda x: x**2, key=0)
    assert not found.ratios[0].distinct and "cannot be told apart" in found.message
    with refused("2 to 64"):
        jbea.compare([AR1(0.5)], 0.0, "position", key=0)


def test_a_mean_that_does_not_exist_is_heavy_tailed_and_its_bounded_twin_is_not():
    cauchy = jbea.kernel(lambda x, key: jax.random.cauchy(key))
    found = jbea.expectation(cauchy, 0.0, lambda x: x**2, key=0, steps=256)
    assert (found.status, found.mean) == ("heavy_tailed", None)
    bounded = jbea.expectation(cauchy, 0.0, lambda x: 1 / (1 + x**2), key=0, steps=256)
    agrees(bounded.mean, 0.5, cap=1e-3)
