"""The driver, on autoregressions in NumPy."""

import numpy as np
import pytest
from support import agrees, refused
from windows import Chains

from jbea.analysis.checks import CHECKS
from jbea.analysis.driver.driver import Driver
from jbea.analysis.driver.estimand import Estimand, stuck_share
from jbea.analysis.driver.sample_size import (
    Doubling,
    Goal,
    RequestedPrecision,
    as_sample_size,
    within,
)
from jbea.results import Fault, Status, mean_of


class Mean(Estimand):
    def samples(self, window):
        return window.moments["value"].mean

    def checks(self):
        return CHECKS

    def unsettled(self, steps, earlier, later):
        return stuck_share(steps, later) or Fault(Status.UNCONVERGED, f"{steps} steps")


def autoregression(factor, centre=3.0):
    noise = np.sqrt(1 - np.square(factor))
    return lambda x, t, random: centre + factor * (x - centre) + noise * random.normal(size=len(x))


def read(step, start, *, points=1, most=2048, share=0.01, budget=10**4, estimand=None, **size):
    sample_size = as_sample_size(size.get("chains"), size.get("steps"))
    driver = Driver(Chains(step, start), estimand or Mean(), points)
    return driver.read(Goal(sample_size, within(share), budget), Doubling(16, most), most)


def test_each_point_is_burned_in_for_as_long_as_it_needs():
    fast, slow = read(autoregression(np.repeat([0.5, 0.98], 256)), [1000] * 512, points=2)
    # The start fades to a standard error after ln(1000 / 0.01) / -ln(factor) steps.
    assert 17 < fast.burn_in <= 128 and 570 < slow.burn_in <= 2048
    for reading in (fast, slow):
        agrees(mean_of(reading.samples), 3, cap=0.03)


def test_a_point_that_fails_spoils_no_other():
    walking, settling = read(
        lambda x, t, random: np.repeat([1, 0], 256) * x + random.normal(size=512),
        [0] * 512,
        points=2,
        most=256,
    )
    assert walking.fault == ("unconverged", "256 steps") and not len(walking.samples)
    agrees(mean_of(settling.samples), 0, cap=0.005)


def test_it_measures_until_the_goal_is_reached_or_the_budget_is_spent():
    (reached,) = read(autoregression(0.0), [0] * 256, share=5e-4)
    assert 3e-4 < mean_of(reached.samples).stderr / 3 <= 5e-4
    (spent,) = read(autoregression(0.0), [0] * 256, share=1e-6, budget=1000)
    assert 1000 <= spent.steps <= 1250


def test_steps_and_chains_that_are_asked_for_are_those_of_the_reading():
    (reading,) = read(autoregression(0.0), [0] * 256, share=1e-6, steps=11, chains=5)
    assert (reading.steps, len(reading.samples)) == (11, 5)


def test_a_drift_during_the_measurement_makes_it_burn_in():
    def step(x, t, random):
        return (t > 200) + random.normal(size=len(x))

    (reading,) = read(step, [0] * 256, steps=256)
    assert reading.burn_in > 200
    agrees(mean_of(reading.samples), 1, cap=0.005)


def test_a_drift_in_every_measurement_ends_as_unconverged():
    class Credulous(Mean):
        def settled(self, earlier, later):
            return True

    (reading,) = read(lambda x, t, random: x + 1, [0] * 256, steps=8, most=64, estimand=Credulous())
    assert reading.fault.status == "unconverged"


@pytest.mark.parametrize(
    ("step", "start", "status"),
    [
        (lambda x, t, random: np.sign(x) * random.uniform(5, 6, 256), [-1, 1], "unconverged"),
        (lambda x, t, random: np.where(x > 0, x, -random.uniform(size=256)), [-1, 1], "stuck"),
        (lambda x, t, random: random.standard_cauchy(256) ** 2, [0, 0], "heavy_tailed"),
    ],
    ids=["two wells", "half frozen", "no variance"],
)
def test_no_number_and_the_cause(step, start, status):
    assert read(step, start * 128, most=512, steps=256)[0].fault.status == status


def test_a_fault_that_lasts_ends_the_burn_in_early_and_one_of_the_start_does_not():
    chains = Chains(lambda x, t, random: x * np.nan, [0] * 256)
    assert not (driver := Driver(chains, Mean())).settle([0], Doubling(16, 2**20))
    assert (driver.readings[0].fault.status, chains.steps) == ("not_finite", 1024)
    (reading,) = read(lambda x, t, r: r.normal(size=256) * (1 if t > 40 else np.nan), [0] * 256)
    assert reading.fault is None


def test_a_precision_that_was_asked_for_has_no_budget_unless_the_mean_may_be_0():
    goal = RequestedPrecision(as_sample_size(None, None, 1e-9), within(1e-9), budget=100)
    noise = np.random.default_rng(0).normal(size=256)
    assert (goal.more({0: 10 + noise}, 1000), goal.more({0: noise}, 1000)) == (3000, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1, None), "chains must be a whole number of at least 2"),
        ((None, 0.5), "steps must be a whole number"),
        ((None, None, 2), "precision must lie in"),
        ((None, 10, 0.1), "either steps or precision"),
        ((None, None, None, 10), "max_burn_in must be a whole number of at least 64"),
    ],
)
def test_a_bad_sample_size(arguments, message):
    with refused(message):
        as_sample_size(*arguments)


def test_a_slow_oscillation_is_waited_for_though_it_cancels_in_the_means():
    (reading,) = read(autoregression(-0.995), [5] * 256, steps=256, most=8192)
    assert reading.burn_in >= 512
    agrees(mean_of(reading.samples), 3, cap=3e-4)
