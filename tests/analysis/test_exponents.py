"""Lyapunov exponents, exponents of moments and tail indices against exact values."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems.exponents import (
    GARCH,
    SGD,
    Diagonal,
    Kaczmarz,
    Matrix,
    Particle,
    Switching,
    tail_index,
)
from released.pin import cut
from support import agrees, refused

import jbea
from jbea.analysis.driver.driver import Reading
from jbea.analysis.exponents.degrees import tested_scaling as scaling_test
from jbea.analysis.exponents.lyapunov import _convex
from jbea.analysis.exponents.products import Products
from jbea.analysis.exponents.trials import Trials
from jbea.core.adapters.adoption import as_kernel
from jbea.engine.starts import as_starts
from jbea.results import mean_of, with_error

normal = jax.random.normal


def measured(kernel, start, **options):
    kernel = jbea.kernel(kernel) if callable(kernel) else kernel
    return jbea.lyapunov_exponent(kernel, start, key=0, **{"tail": False} | options)


def fibonacci(x, key):
    return jnp.stack([x[1], x[1] + jax.random.rademacher(key, ()) * x[0]])


@pytest.mark.slow
@pytest.mark.full_budget
def test_viswanaths_constant_to_four_digits_and_the_golden_ratio_of_its_second_moment():
    found = measured(fibonacci, [1, 1], precision=2e-4)
    agrees(found.exponent, math.log(1.13198824), cap=2.5e-5)
    assert round(math.exp(found.exponent.value), 3) == 1.132
    agrees(measured(fibonacci, [1, 1], moments=2).moments[2], math.log((1 + 5**0.5) / 2), cap=1e-3)


def test_kaczmarz_has_its_moments_up_to_their_pole_and_no_tail():
    kernel = Kaczmarz(4)
    found = measured(kernel, np.ones(4), moments=[2, 0.5, 0, -0.5, -3], tail=True)
    agrees(found.exponent, kernel.exponent(), cap=3e-4)
    for order in (2, 0.5, 0, -0.5):
        agrees(found.moments[order], kernel.moment(order), cap=5e-4)
    assert (found.status, found.moments[-3]) == ("heavy_tailed", None)
    assert "order -3 may be infinite" in found.message
    assert found.tail_index is None and found.tail_resolved


def test_sgd_with_noisy_labels_shrinks_while_its_second_moment_grows(tmp_path):
    kernel = SGD(0.8, noise=1.0)
    found = measured(kernel, 0.0, moments=[2], tail=True)
    agrees(found.exponent, kernel.exponent(), cap=1e-3)
    agrees(found.moments[2], math.log(1 - 2 * 0.8 + 3 * 0.8**2), cap=4e-3)
    agrees(found.tail_index, tail_index(kernel), cap=0.01)
    assert found.status == "ok" and "only far from 0" in found.message

    (tmp_path / "r.json").write_text(found.to_json())
    saved = jbea.load(tmp_path / "r.json")
    assert saved.moments == found.moments and saved.moments[2] == found.moments[2]
    assert repr(saved) == repr(found)


def test_there_is_no_tail_index_if_paths_grow_and_a_large_one_is_left_open():
    growing = measured(SGD(4.0, 1.0), 1.0, tail=True)
    assert growing.exponent.value > 0 and growing.tail_index is None and growing.tail_resolved
    light = measured(SGD(0.1, 1.0), 1.0, tail=True)
    assert light.status == "ok" and light.tail_index is None
    assert not light.tail_resolved and "there may be one" in light.message


def test_the_second_moment_of_a_particle_changes_sign_within_1_percent_of_polis_boundary():
    for inertia in (-0.5, 0.0, 0.4, 0.7, 0.9):
        boundary = 12 * (1 - inertia**2) / (7 - 5 * inertia)
        over = {"pull": [0.99 * boundary, 1.01 * boundary]}
        kernel = Particle(inertia, 1.0, gap=1.0)
        found = jbea.sweep(kernel, [1.0, 0.0], "lyapunov_exponent", moment=2, key=0, over=over)
        inside, outside = (point.mean for point in found.points)
        assert inside.interval[1] < 0 < outside.interval[0]
        agrees(outside, Particle(inertia, over["pull"][1]).second_moment(), cap=1.5e-3)


def test_a_map_of_stability_has_the_curve_on_which_the_sign_changes():
    from matplotlib.contour import ContourSet

    over = {"step_size": [2.0, 2.5, 3.0, 3.5], "noise": [0.0, 1.0]}
    found = jbea.sweep(SGD(1.0, 1.0), 1.0, "lyapunov_exponent", key=0, over=over)
    for point in found.points:
        agrees(point.mean, SGD(point.constants["step_size"]).exponent(), cap=3e-3)
    (curve,) = found.plot().findobj(ContourSet)
    crossing = curve.get_paths()[0].vertices[:, 0].mean()
    assert SGD(crossing - 0.05).exponent() < 0 < SGD(crossing + 0.05).exponent()


@pytest.mark.slow
def test_the_studies_find_the_step_size_at_which_the_second_moment_of_sgd_falls_fastest():
    kernel, problem = SGD(0.2, 1.0), (1.0, "lyapunov_exponent")
    options = {"key": 0, "moment": 2, "chains": 8, "steps": 256}
    slope = jbea.expectation_gradient(kernel, *problem, wrt="step_size", **options)
    agrees(slope.gradient["step_size"], (6 * 0.2 - 2) / (1 - 0.4 + 3 * 0.2**2), cap=0.02)
    tuned = jbea.tune(kernel, *problem, wrt="step_size", iterations=12, **options)
    assert tuned.algorithm.step_size == pytest.approx(1 / 3, rel=0.1)
    ranked = jbea.compare({"small": kernel, "large": SGD(0.8, 1.0)}, *problem, key=0)
    assert [entry.name for entry in ranked.entries] == ["large", "small"]


@pytest.mark.slow
def test_garch_has_the_tail_index_2_where_its_two_constants_add_up_to_1():
    found = measured(GARCH(0.3, 0.7), {"x": 0.0, "variance": 1.0}, tail=True)
    agrees(found.exponent, GARCH(0.3, 0.7).exponent(), cap=3e-4)
    agrees(found.tail_index, 2, cap=0.03)


@pytest.mark.slow
def test_a_regime_that_lasts_sets_the_moments():
    kernel = Switching(np.array([0.5, -1.2]), np.array([0.05, 0.1]))
    found = measured(kernel, 0.0, moments=[2])
    agrees(found.exponent, kernel.exponent(), cap=2e-3)
    agrees(found.moments[2], kernel.moment(2), cap=1e-3)


@pytest.mark.parametrize(
    "matrix",
    [[[1, 1], [0, 1]], [[0.6, 2.4], [-0.8 / 3, 0.6]], [[0, 3], [-1 / 3, -1]], [[1, 0], [0, 0]]],
)
@pytest.mark.parametrize("radius", [0.9, 1.0])
def test_a_fixed_matrix_has_the_logarithm_of_its_spectral_radius(matrix, radius):
    found = measured(
        Matrix(np.array(matrix, float), radius, 0.0), [1.0, 1.0], moments=[3], steps=2**16
    )
    agrees(found.exponent, math.log(radius), cap=3e-4)
    agrees(found.moments[3], 3 * math.log(radius), cap=1e-3)


@pytest.mark.parametrize("small", [0.0, 1e-100])
def test_a_start_in_an_invariant_subspace_has_its_own_exponent_and_one_near_it_the_largest(small):
    found = measured(Matrix(np.diag([1.0, 0.98]), 0.5, 0.0), [small, 1.0])
    agrees(found.exponent, math.log(0.5 if small else 0.49), cap=1e-3)
    assert ("Starts outside it have the exponent -0.693" in found.message) == (not small)


def test_two_directions_that_never_mix_and_have_one_exponent_are_measured_apart_or_not_at_all():
    def tied(basis):
        return measured(Diagonal(np.full(2, -0.1), np.full(2, 0.5), basis), [1.0, 0.5])

    agrees(tied(np.eye(2)).exponent, -0.1, cap=1e-3)
    turned = tied(np.array([[0.6, -0.8], [0.8, 0.6]]))
    assert turned.status == "unconverged" and "never mix" in turned.message


@pytest.mark.slow
def test_members_that_carry_their_own_key_part_after_they_are_copied():
    def step(state, key):
        following, drawing = jax.random.split(state["key"])
        return {"key": following, "position": state["position"] * normal(drawing) / 2}

    kernel = jbea.kernel(step, lambda position, key: {"key": key, "position": position})
    found = measured(kernel, 1.0, moments=[2], precision=5e-4)
    agrees(found.moments[2], np.log(1 / 4), cap=1e-3)


def test_chains_that_share_one_chaotic_orbit_have_the_error_of_one_path():
    """The angle doubles, and ln(1.25 + cos) has the mean 0 and the standard deviation 0.73."""

    def step(z, key):
        (x, y), size = z, jnp.linalg.norm(z)
        return (1.25 + x / size) * jnp.stack([x * x - y * y, 2 * x * y]) / size

    found = measured(step, [0.3, 1.0], steps=4096).exponent
    error = 0.73 / 4096**0.5
    assert abs(found.value) < 4 * error
    # The gap between the halves, whose spread is twice that error, is counted three times.
    assert error / 2 < found.stderr < 4 * 6 * error


@pytest.mark.slow
def test_a_moment_that_a_lost_direction_carries_gives_no_number():
    carried, harmless = (
        Diagonal(np.array([0.0, -0.3]), np.array([0.05, sd]), np.eye(2)) for sd in (0.6, 0.3)
    )
    lost = measured(carried, [1.0, 1e-6], moments=[2])
    assert (lost.status, lost.moments[2]) == ("reducible", None)
    agrees(lost.exponent, 0, cap=1e-4)
    agrees(measured(harmless, [1.0, 1.0], moments=[2]).moments[2], harmless.moment(2), cap=1e-4)


@pytest.mark.slow
def test_paths_that_turn_together_lie_in_no_subspace():
    kernel = Matrix(np.array([[0.96, 0.42], [-0.28 / 1.5, 0.96]]), 1.0, 0.4)
    agrees(measured(kernel, [1.0, 1.0], moments=[1]).moments[1], kernel.moment(1), cap=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("angle", "shear"), [(1.854, 2.295), (0.093, 2.3)])
def test_a_moment_of_a_rotation_has_its_cycle_in_its_error(angle, shear):
    cosine, sine = np.cos(angle), np.sin(angle)
    kernel = Matrix(np.array([[cosine, shear * sine], [-sine / shear, cosine]]), 0.6, 0.4)
    agrees(measured(kernel, [1.0, 4.0], moments=[1]).moments[1], kernel.moment(1), cap=2e-3)


def projections(rows):
    def step(x, key):
        row = jax.random.choice(key, rows)
        return x - row * (row @ x) / (row @ row)

    return step


ORTHOGONAL = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]


@pytest.mark.slow
def test_orthogonal_rows_take_a_path_to_0_though_rounding_hides_it():
    found = measured(projections(ORTHOGONAL), np.ones(3), moments=[2, -1])
    assert (found.status, found.exponent, found.moments[-1]) == ("vanishes", None, None)
    agrees(found.moments[2], math.log(2 / 3), cap=1e-3)
    assert "minus infinity" in repr(found)
    rounded = measured(projections(ORTHOGONAL.astype(np.float32)), np.ones(3))
    assert (rounded.status, rounded.exponent) == ("imprecise", None)


def test_a_factor_of_0_is_not_hidden_by_noise_and_a_tiny_one_is_no_0():
    def step(x, key):
        chance, noise = jax.random.split(key)
        return x * jax.random.bernoulli(chance, 0.99) + normal(noise)

    assert measured(step, 1.0).status == "vanishes"
    tiny = measured(Matrix(np.eye(2), 1e-30, 0.0), [1.0, 1.0])
    agrees(tiny.exponent, math.log(1e-30), cap=1e-6)


@pytest.mark.slow
def test_float32_gives_the_exponent_or_says_that_it_cannot_tell_a_0():
    agrees(
        measured(Kaczmarz(4), np.ones(4), dtype="float32").exponent,
        Kaczmarz(4).exponent(),
        cap=3e-4,
    )
    rows = ORTHOGONAL.astype(np.float32)
    assert measured(projections(rows), np.ones(3), dtype="float32").status == "imprecise"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "status"),
    [
        (lambda x, key: x * jnp.exp(jax.random.pareto(key, 1.5) / 1000), "heavy_tailed"),
        (lambda x, key: x * jnp.sqrt(normal(key) + 3.5), "unstable"),
        (lambda x, key: x * jnp.where(normal(key) > 2.9, jnp.log(abs(x)), 0.9), "not_invariant"),
    ],
)
def test_what_only_rare_steps_show_is_not_missed(step, status):
    found = measured(step, 2.0, steps=256)
    assert (found.status, found.exponent) == (status, None)


@pytest.mark.slow
def test_a_schedule_has_no_exponent():
    def step(state, key):
        size = 1 / (2 + state["t"] / 1000)
        return {"x": (1 - size * normal(key) ** 2) * state["x"], "t": state["t"] + 1}

    assert measured(step, {"x": 1.0, "t": 0}).status == "unconverged"


@pytest.mark.slow
def test_an_interrupted_call_goes_on_to_the_same_result(tmp_path):
    def call(**options):
        return measured(SGD(0.8, 1.0), 0.0, moments=[1], steps=256, **options)

    assert cut(call, 24, tmp_path) > 0
    assert call(checkpoint=tmp_path).to_dict() == call().to_dict()


@pytest.mark.parametrize(
    ("step", "seen"),
    [
        (lambda x, key: 4 * x * (1 - x), "doubling the state multiplies the next state by 4"),
        (lambda x, key: jnp.tanh(2 * x), "does not grow with the size"),
    ],
)
def test_a_map_with_a_scale_of_its_own_is_refused_with_what_it_does(step, seen):
    found = measured(step, 0.3, moments=[2])
    assert (found.status, found.exponent, found.moments) == ("not_invariant", None, {2: None})
    assert seen in found.message and "nearby trajectories" in found.message


def _volatile(s, key):
    first, second = normal(key, (2,))
    return {"h": 0.9 * s["h"] + first, "x": jnp.tanh(s["h"]) * s["x"] + second}


def _garch(s, key):
    variance = 0.1 + 0.2 * s[0] ** 2 + 0.7 * s[1]
    return jnp.stack([jnp.sqrt(variance) * normal(key), variance])


def _fed(s, key):
    return {"a": 0.9 * s["a"] + normal(key), "b": 0.5 * s["b"] + s["a"]}


def _counted(s, key):
    x = normal(key) * s["x"]
    return {"mean": 0.9 * s["mean"] + 0.1 * jnp.sign(x), "t": s["t"] + 1, "x": x}


def _recorded(s, key):
    return {"position": normal(key) * s["position"], "sum": s["sum"] + s["position"]}


def _chaotic(s, key):
    return {"mean": 0.9 * s["mean"] + 0.1 * s["x"], "x": 3.9 * s["x"] * (1 - s["x"])}


@pytest.mark.parametrize(
    ("step", "start", "degrees"),
    [
        (_volatile, {"h": 0.5, "x": 1.0}, {1: 1}),
        (_garch, [0.0, 1.0], {0: (1, 2)}),
        (_fed, {"a": 0.0, "b": 0.0}, {0: 1, 1: 1}),
        (_counted, {"mean": 0.0, "t": 0.0, "x": 1.0}, {2: 1}),
        (_recorded, {"position": 1.0, "sum": 0.0}, {0: 1}),
        (_chaotic, {"mean": 0.0, "x": 0.3}, {}),
    ],
)
def test_the_degree_of_each_part_is_found(step, start, degrees):
    tested = scaling_test(Trials(as_kernel(jbea.kernel(step)), as_starts(start, None, None)))
    assert dict(tested.scaling.degrees) == degrees and bool(tested.fault) == (not degrees)


def test_the_products_of_small_islands_have_no_bias_though_their_logarithms_do():
    """Each mean weight is lognormal with the mean 1, and is correlated with the next."""
    draws = np.random.default_rng(0).normal(0, 0.05, (32, 8001))
    logs = draws[:, 1:] + draws[:, :-1] - 2 * 0.05**2
    products = Products(logs[..., None] * [1, 2, 4], size=1, batch=16)
    agrees(mean_of(products.samples), 0, cap=3e-4)
    assert mean_of(logs.mean(1)).interval[1] < -4e-3
    assert not products.linked and not products.drifting
    stuck = logs + np.linspace(-0.05, 0.05, 32)[:, None]
    assert Products(stuck[..., None] * [1, 2, 4], size=1, batch=16).linked


@pytest.mark.parametrize(
    ("start", "options", "message"),
    [
        (np.zeros(4), {}, "a start is 0"),
        (np.ones(4), {"moments": [math.inf]}, "moments must lie in"),
        (np.ones(4), {"moments": [[1, 2]]}, "a list of numbers"),
        (np.ones(4), {"tail": "no"}, "tail must be true or false"),
        (None, {}, "give either start"),
    ],
)
def test_bad_input_is_refused(start, options, message):
    with refused(message):
        measured(Kaczmarz(4), start, **options)


def test_a_study_refuses_a_moment_of_anything_else():
    with refused("moment applies only"):
        jbea.sweep(SGD(1.0), 1.0, "position", moment=2, key=0, over={"step_size": [1]})


@pytest.mark.slow
@pytest.mark.parametrize(("valley", "order"), [(0.01, 2), (0.1, 4)])
def test_a_regime_behind_a_step_that_shrinks_the_state_carries_its_moment(valley, order):
    gains = np.array([0.9, valley, 1.2])
    chances = np.array([[0.99, 0.01, 0], [0.9, 0, 0.1], [0.05, 0, 0.95]])

    def step(state, key):
        mode = jax.random.choice(key, 3, p=jnp.asarray(chances)[state["mode"]])
        return {"mode": mode, "x": jnp.asarray(gains)[mode] * state["x"]}

    start = {"mode": 0, "x": 1.0}
    found = jbea.lyapunov_exponent(jbea.kernel(step), start, key=0, moments=order, tail=False)
    truth = np.log(np.abs(np.linalg.eigvals(chances * gains**order)).max())
    agrees(found.moments[order], truth, cap=0.005)


def test_a_moment_below_what_convexity_allows_is_refused():
    noise = np.random.default_rng(0).normal(0, 1e-3, 32)
    found = {
        order: Reading(None, value + noise) for order, value in ((1, 0.1), (2, -0.2), (-1, 0.3))
    }
    judged = _convex(found, with_error(-0.1, 1e-4), with_error(0.3, 0.01))
    assert [order for order, reading in judged.items() if reading.fault] == [2]
