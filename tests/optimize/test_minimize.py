import math
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from support import Best, refused

import jbea
from jbea import es


def bowl(x):
    return jnp.sum((x - 1) ** 2)


SOLVABLE = {
    "dimension 1 with bounds": (bowl, 2.5, (-3, 3), 1),
    "an optimum on a bound": (bowl, [3.0, 3.0], ([2, None], 5), [2, 1]),
    "a plateau": (lambda x: jnp.minimum(jnp.sum(x**2), 1), [4, 0], None, 0),
    "NaN on half the space": (lambda x: jnp.where(x[0] < 0, jnp.nan, bowl(x)), [-2, 0], None, 1),
    "an offset": (lambda x: 1e4 + bowl(x), [3, 3], None, 1),
    "a tiny objective": (lambda x: 1e-30 * bowl(x), [3, 3], None, 1),
    "scales": (lambda x: bowl(x / jnp.array([1e-3, 1e3])), [0, 0], None, [1e-3, 1e3]),
}


@pytest.mark.parametrize(
    ("case", "host"), [*((case, True) for case in SOLVABLE), ("NaN on half the space", False)]
)
def test_awkward_problems_are_solved(case, host):
    f, start, bounds, optimum = SOLVABLE[case]
    found = jbea.minimize(f, start, key=0, bounds=bounds, host=host or None)
    assert found.settings["host"] == host
    assert found.status == "ok" and found.stop.endswith("tolerance")
    np.testing.assert_allclose(found.position, optimum, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize(
    ("f", "options", "status", "stop"),
    [
        (lambda x: 3.0, {}, "flat", "flat"),
        (lambda x: math.nan, {}, "not_finite", "not_finite"),
        (lambda x: x[0], {}, "unbounded", "diverged"),
        (lambda x: x @ x, {"budget": 100}, "unconverged", "budget"),
        (lambda x: x @ x, {"goal": 1e-3}, "ok", "goal"),
        (lambda x: x @ x, {"strategy": es.emna, "sigma": 0.1, "restarts": 0}, "stuck", "stalled"),
    ],
)
def test_the_true_reason_is_given(f, options, status, stop):
    found = jbea.minimize(f, [30.0, 30.0], key=0, host=True, **options)
    assert (found.status, found.stop) == (status, stop)


def test_a_compiled_run_that_diverges_keeps_its_reason():
    found = jbea.minimize(lambda x: x[0], [30.0, 30.0], key=0)
    assert (found.status, found.stop, found.settings["host"]) == ("unbounded", "diverged", False)


def test_compiled_restarts_grow_until_the_global_minimum_is_found_and_repeat_exactly():
    options = {"bounds": (-5, 5), "goal": 1e-9, "chains": 16}
    first, again = (jbea.minimize(es.rastrigin, [3] * 4, key=0, **options) for _ in range(2))
    assert first.stop == "goal" and first.value < 1e-9 and not first.settings["host"]
    assert first.to_json() == again.to_json()
    # Outside the runs are the start and, between rounds, a few steps along each of the 8 half axes.
    outside = first.evaluations - sum(run["evaluations"] for run in first.runs)
    later_rounds = len({run["population"] for run in first.runs}) - 1
    assert 1 + 8 * later_rounds <= outside <= 1 + 32 * later_rounds


def test_a_start_at_0_does_not_hide_that_the_minimum_lies_on_a_far_finer_scale():
    centre = 1e-9 * (np.array([0.3, -1.2, 0.7]) - 7e4)
    found = jbea.minimize(lambda x: 1e-8 * (((x - centre) / 1e-9) ** 2).sum(), np.zeros(3), key=0)
    assert found.status == "ok" and np.abs(found.position - centre).max() < 1e-5 * 1e-9


def test_a_numpy_function_of_a_pytree_stays_within_bounds_and_budget():
    seen = []

    def simulator(p):
        seen.append((float(np.sum(np.asarray(p["b"]) ** 2) + math.cosh(p["a"])), float(p["a"])))
        return seen[-1][0]

    start = {"a": 2, "b": [1.0, 2.0]}
    found = jbea.minimize(simulator, start, key=0, bounds={"a": (1, 3)}, budget=5000, restarts=1)
    values, a = np.array(seen).T
    assert found.evaluations == len(seen) <= 5000 and found.value == values.min()
    assert a.min() >= 1 and a.max() <= 3 and found.position["a"] == pytest.approx(1)
    assert [run["population"] for run in found.runs][:2] == [7, 14]


@pytest.mark.parametrize("strategy", [es.one_plus_one, Best(2)])
def test_any_strategy_serves(strategy):
    found = jbea.minimize(bowl, [5, -3], key=0, strategy=strategy)
    assert found.status == "ok" and found.value < 1e-18


def test_a_simulator_that_fails_loses_nothing():
    values = []

    def fragile(x):
        if len(values) == 200:
            raise RuntimeError("out of licences")
        values.append(float(x @ x))
        return values[-1]

    found = jbea.minimize(fragile, [3, 3], key=0, host=True)
    assert found.status == "failed" and "out of licences" in found.message
    assert found.value == min(values)


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (lambda x: x, {}, "must return one real number"),
        (lambda x: x.missing, {}, "raised AttributeError"),
        (bowl, {"bounds": (2, 3)}, r"x\[0\] = 1, outside 2 to 3"),
        (bowl, {"bounds": (3, 0)}, "bounds are .low, high."),
        (bowl, {"bounds": ([0, 0, 0], 3)}, "the start's shape"),
        (bowl, {"sigma": 0}, "sigma must lie in"),
        (bowl, {"strategy": es.xnes(3)}, "the strategy has dim 3"),
    ],
)
def test_bad_input_is_refused(f, options, message):
    with refused(message):
        jbea.minimize(f, [1, 1], key=0, **options)


@pytest.mark.parametrize(
    ("start", "end"),
    [(0, 1e12), (0, 1e20), (0, sys.float_info.max), (1e15, None)],
)
def test_a_wide_box_or_a_far_start_costs_no_digits(start, end):
    found = jbea.minimize(off_centre, [start] * 2, key=0, bounds=end and [(-end, end)] * 2)
    assert found.status == "ok" and found.position == pytest.approx([1.5, -2], abs=1e-9)


def off_centre(x):
    return (x[0] - 1.5) ** 2 + (x[1] + 2) ** 2


def test_a_coordinate_that_small_steps_cannot_feel_is_still_searched():
    def f(x):
        return (x[0] / 6e23 - 1) ** 2 + (x[1] - 1) ** 2

    found = jbea.minimize(
        f, [0, 0], key=0, bounds=[(0, 1e25), (-5, 5)], chains=1, host=True, goal=1e-13
    )
    assert found.status == "ok" and found.position == pytest.approx([6e23, 1])
