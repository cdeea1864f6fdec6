"""The search for the step of a difference, on responses that are known without any chain."""

import numpy as np
import pytest

from jbea.analysis.sensitivity.differences import (
    OFFSETS,
    along_an_entry,
    along_directions,
)
from jbea.analysis.sensitivity.step_search import ROUNDS, Search


def searched(response, first, noise=0.05):
    """Each chain adds noise of its own, as one does whose common draws have parted."""
    random, search = np.random.default_rng(0), Search.starting(np.float64(first), 1)
    for _ in range(ROUNDS):
        means = response(np.append(0, OFFSETS[0]) * search.step)
        nominal, *around = np.nan_to_num(means)[:, None] + noise * random.normal(size=(5, 4096))
        trial = along_an_entry(nominal, np.array(around), 0, search.step, "float64")
        if (search := search.after(trial, np.isfinite(means).all(), np.inf)).done:
            break
    return search


@pytest.mark.parametrize("first", [1e-9, 0.03, 100.0])
@pytest.mark.parametrize("unit", [1e-6, 1e-2, 1.0, 1e4])
def test_the_step_follows_the_scale_of_the_response(first, unit):
    found = searched(lambda x: 2 + np.tanh(x / unit + 0.5), first)
    truth = 1 / np.cosh(0.5) ** 2 / unit
    assert not found.jumps and abs(found.slope - truth) < 4 * found.stderr < 0.3 * truth


def test_a_step_that_has_no_value_is_shortened():
    found = searched(lambda x: np.where(abs(x) < 0.01, 1 + 10 * x, np.nan), 1.0)
    assert abs(found.slope - 10) < 4 * found.stderr < 4 and found.taken < 0.005


def test_a_jump_has_no_derivative():
    assert searched(lambda x: 1.0 * (x > 0), 0.1).jumps


@pytest.mark.parametrize("size", [40, 2000])
def test_random_directions_give_each_entry_with_an_honest_error(size):
    random = np.random.default_rng(0)
    signs, truth, steps = random.choice([-1.0, 1], (512, size)), *random.uniform(0.5, 2, (2, size))
    around = OFFSETS[0][:, None] * (signs @ (truth * steps)) + random.normal(size=(4, 512))
    found = along_directions(random.normal(size=512), around, signs, steps)
    scores = (found.slope - truth) / found.stderr
    assert abs(scores.std() - 1) < 4 / (2 * size) ** 0.5 and abs(scores.mean()) < 4 / size**0.5


@pytest.mark.parametrize("first", np.geomspace(0.3, 3, 12))
def test_a_step_at_which_the_third_difference_happens_to_vanish_is_too_large(first):
    found = searched(lambda x: 2 + np.tanh(x + 0.66), first)
    assert abs(found.slope - 1 / np.cosh(0.66) ** 2) < 4 * found.stderr < 0.15


@pytest.mark.parametrize(
    ("response", "first", "truth"),
    [
        (lambda x: 2 * np.sin(63 + x), 6.3, 2 * np.cos(63)),
        (lambda x: np.ceil(10.5 + x) / 2, 1.05, 0),
        (lambda x: 2 * np.minimum(0.99 + x, 1), 0.099, 2),
        (lambda x: 2 * np.minimum(1.02 + x, 1), 0.102, 0),
    ],
)
@pytest.mark.parametrize("noise", [1e-3, 0.1])
def test_waves_stairs_and_kinks_give_no_wrong_slope(response, first, truth, noise):
    found = searched(response, first, noise)
    assert found.jumps or abs(found.slope - truth) < 4 * found.stderr
