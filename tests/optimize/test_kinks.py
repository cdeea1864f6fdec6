"""A point on a kink is `ok` only if it is a minimum."""

import numpy as np
import pytest
from scipy import optimize

import jbea

DESIGN, Y = np.split(np.random.default_rng(0).normal(size=(15, 3)), [2], axis=1)
ONE_RUN = {"key": 0, "host": True, "chains": 1, "restarts": 0}


def least_by_linear_program(slacks):
    """Of the sum of the slacks that bound the absolute residuals."""
    rows = np.block([[DESIGN, -slacks], [-DESIGN, -slacks]])
    costs = np.append([0, 0], np.ones(slacks.shape[1]))
    return optimize.linprog(costs, rows, np.append(Y, -Y), bounds=(None, None)).fun


@pytest.mark.parametrize(("norm", "slacks"), [(np.sum, np.eye(15)), (np.max, np.ones((15, 1)))])
def test_a_minimum_at_a_kink_is_confirmed_at_a_small_cost(norm, slacks):
    found = jbea.minimize(lambda x: norm(np.abs(DESIGN @ x - Y[:, 0])), [1.0, 1.0], **ONE_RUN)
    assert found.status == "ok" and found.value == pytest.approx(least_by_linear_program(slacks))
    assert found.evaluations < 2 * found.runs[0]["evaluations"]


def test_a_ridge_of_equal_minima_is_confirmed():
    found = jbea.minimize(lambda x: abs(x @ x - 1), [2.0, 0.0], **ONE_RUN)
    assert found.status == "ok" and found.value < 1e-9


@pytest.mark.slow
def test_a_stall_on_the_ridge_of_an_exact_penalty_is_named():
    found = jbea.minimize(lambda p: 1e10 * abs(p @ p - 1) + p[0] + 2 * p[1], [1.0, 0.0], **ONE_RUN)
    assert (found.status, found.stop) == ("stuck", "ridge") and found.value > -(5**0.5)
