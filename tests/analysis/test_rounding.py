"""Chains far from 0, where float32 is coarse."""

import jax
import pytest
from support import agrees

import jbea
from jbea import bea


@jbea.pytree
class AR:
    rho: float
    centre: float = 0.0

    def init(self, position, key):
        return position

    def step(self, x, key):
        return self.centre + self.rho * (x - self.centre) + jax.random.normal(key)


@pytest.mark.parametrize("centre", [1e5 + 0.0039, 1.7e9 + 60])
def test_a_mean_is_not_that_of_the_rounded_constants(centre):
    found = jbea.expectation(AR(0.5, centre), centre, lambda x: x - centre, key=0)
    agrees(found.mean, 0, cap=3e-3)
    assert found.settings["dtype"] == "float64"
    agrees(jbea.expectation(AR(0.5, centre), centre, key=0).mean, centre, cap=0.02)


def test_a_walk_whose_steps_are_lost_in_float32_is_not_stuck():
    walk = bea.random_walk(lambda x: bea.normal_target(x - 1.7e9), 2.0)
    agrees(jbea.expectation(walk, 1.7e9, "accepted", key=0).mean, 0.5, cap=2e-3)


def test_float32_that_was_asked_for_is_refused_only_where_it_is_too_coarse():
    found = jbea.expectation(AR(0.5, 1e5), 1e5, key=0, dtype="float32")
    assert found.status == "imprecise" and "float64" in found.message
    agrees(jbea.expectation(AR(0.5, 10.0), 0.0, key=0, dtype="float32").mean, 10, cap=0.02)


def test_a_sweep_may_change_the_sign_of_a_users_constant():
    found = jbea.sweep(AR(0.5), 0.0, lambda x: x**2, key=0, over={"rho": [-0.6, 0.0]})
    for point, variance in zip(found.points, [1 / 0.64, 1], strict=True):
        agrees(point.mean, variance, cap=5e-3)


def test_a_start_that_fades_far_from_0_is_waited_for():
    agrees(jbea.expectation(AR(-0.996, 1e7), 1e7 - 500, key=0).mean, 1e7, cap=1e-3)
