"""Newton steps from a quadratic model, against linear algebra."""

import numpy as np
import pytest

from jbea.numerics.newton import balancing_units, quadratic_model

RANDOM = np.random.default_rng(0)
FACTORS = RANDOM.normal(size=(5, 3, 3))
HESSIANS, GRADIENTS = FACTORS @ FACTORS.mT + np.eye(3), RANDOM.normal(size=(5, 3))


def solved(matrices, vectors):
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def test_a_damped_step_is_levenbergs_and_in_balanced_units_marquardts():
    dampings = np.array([0, 0.1, 30])
    levenberg = quadratic_model(GRADIENTS, HESSIANS)
    marquardt = quadratic_model(GRADIENTS, HESSIANS, balancing_units(HESSIANS, 1))
    for model, matrix in ((levenberg, np.eye(3)), (marquardt, HESSIANS * np.eye(3))):
        expected = [-solved(HESSIANS + damping * matrix, GRADIENTS) for damping in dampings]
        np.testing.assert_allclose(model.damped_step(dampings[:, None, None]), expected, 1e-10)


def test_balanced_units_keep_the_digits_of_coordinates_of_any_size():
    units = np.array([1e-40, 1, 1e40])
    hessian = HESSIANS[0] / np.outer(units, units)
    model = quadratic_model(GRADIENTS[0] / units, hessian, balancing_units(hessian, 1))
    np.testing.assert_allclose(model.newton_step() / units, -solved(HESSIANS, GRADIENTS)[0], 1e-10)


def test_newtons_step_goes_to_a_saddle_and_a_damped_one_leaves_it():
    model = quadratic_model(np.array([2.0, -4.0]), np.diag([2.0, -4.0]))  # at (1, 1)
    assert model.newton_step() == pytest.approx([-1, -1])
    assert model.damped_step(0) == pytest.approx([-1, 1])


def test_newtons_step_at_a_singular_hessian_is_that_of_the_pseudo_inverse():
    hessian = np.outer([1.0, 2, 3], [1, 2, 3])
    step = quadratic_model(GRADIENTS[0], hessian).newton_step()
    np.testing.assert_allclose(step, -np.linalg.pinv(hessian) @ GRADIENTS[0])


def test_a_coordinate_without_curvature_gets_the_default_unit_and_0_holds_it():
    hessian = np.diag([4.0, 0, -16])
    assert balancing_units(hessian, 7).tolist() == [0.5, 7, 0.25]
    model = quadratic_model(np.ones(3), hessian, balancing_units(hessian, 0))
    assert model.damped_step(1) == pytest.approx([-1 / 8, 0, -1 / 32])
