"""The pieces of a minimization that need no strategy: its box, and its log of evaluations."""

import jax
import numpy as np
import pytest
from support import refused

from jbea.core.precision import working_in
from jbea.es.chains import as_objective
from jbea.inference.minimizing.box import as_box
from jbea.inference.minimizing.evaluation_log import EvaluationLog
from jbea.inference.minimizing.objective import Objective


@pytest.mark.parametrize(
    ("start", "bounds", "low", "high"),
    [
        ([0.5, 50], [(0, 1), (10, 100)], [0, 10], [1, 100]),
        ([0.5, 50], ([0, 1], [10, 100]), [0, 1], [10, 100]),
        ([0.5, 0.5], ((0, 1), (0, None)), [0, 0], [1, np.inf]),
        ([0.5, 0.5], [[0, 0], [1, 1]], [0, 0], [1, 1]),
        ([3, 3], ([2, None], 5), [2, -np.inf], [5, 5]),
        ([0, 0], (-1.7e308, 1e20), [-np.inf] * 2, [1e20] * 2),
    ],
)
def test_bounds_by_coordinate_or_by_end(start, bounds, low, high):
    box = as_box(np.array(start, float), bounds, None)
    assert (box.low.tolist(), box.high.tolist()) == (low, high)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [([[0, 1], [10, 100]], "two ways"), (3, "bounds must be"), ({"a": (0, 1)}, "bounds must be")],
)
def test_bounds_with_two_readings_or_none_are_refused(bounds, message):
    with refused(message):
        as_box(np.array([0.5, 50]), bounds, None)


def test_the_box_maps_all_numbers_into_the_bounds_and_has_an_inverse_there():
    box = as_box(np.ones(3), ([0, 0, None], [4, None, None]), None)
    x = np.array([[0, 0, -7], [0.01, 3, 0], [2, 1e9, 1], [4, 0.01, 1e9]])
    u = np.vstack([box.coordinates(x), np.random.default_rng(0).normal(0, 100, (500, 3))])
    with working_in("float64"):
        points = np.asarray(jax.jit(jax.vmap(box.point))(u))
    np.testing.assert_allclose(points[:4], x, atol=1e-12)
    assert ((box.low <= points) & (points <= box.high)).all()
    assert np.mean(points[:, 0] == 4) < 0.01  # far points are mirrored, and not clipped


def log_of(f, start, bounds=None):
    start = np.array(start)
    log = EvaluationLog(Objective(as_objective(f), start), as_box(start, bounds, None), start, True)
    log.evaluate(start)
    return log


def test_a_probe_finds_a_slope_that_small_steps_cannot_feel():
    log = log_of(lambda x: (x[0] / 6e23 - 1) ** 2 + (x[1] - 1) ** 2, [0.0, 1], [(0, 1e25), (-5, 5)])
    steps = log.probe_for_descent(1000)
    assert 6e21 < steps[0] == log.x[0] < 12e23 and steps[1] < 1e-5 and log.value < 1


def test_a_probe_finds_nothing_at_a_minimum_and_does_not_look_twice():
    log = log_of(lambda x: x @ x, [0.0, 0])
    assert log.probe_for_descent(1000) is log.probe_for_descent(1000) is None
    assert log.evaluations == 1 + 4
