"""The arithmetic between an ensemble's output and a result, on arrays with known answers."""

import numpy as np
import pytest
from support import agrees

from jbea.analysis.ergodicity.geometric.lower_bound import _slowest
from jbea.analysis.ergodicity.geometric.upper_bound import _decay
from jbea.analysis.ergodicity.probes.steps import _fate, sticking, transient
from jbea.analysis.mixing.lagged import total_variation_bounds
from jbea.analysis.mixing.pairs import of_waits
from jbea.analysis.rate.growth import _exponent
from jbea.analysis.sensitivity.chosen import Chosen
from jbea.analysis.sensitivity.comparison import _ratio
from jbea.analysis.sensitivity.differences import FINE, OFFSETS, first_steps, side_of
from jbea.core.constants import FRACTION, POSITIVE

RADII = 64.0 ** np.arange(8)


def test_pairs_that_meet_by_a_coin_give_its_powers():
    waits = np.random.default_rng(0).geometric(0.25, 2**15)
    agrees(total_variation_bounds(waits, lag=1000)[5], 0.75**5, cap=0.003)
    # With a short lag, later multiples of it count too.
    agrees(total_variation_bounds(waits, lag=3)[5], 0.75**5 / (1 - 0.75**3), cap=0.006)
    agrees(_decay(of_waits(waits), 1, 0.0), 0.75, cap=0.03)


def test_pairs_that_are_not_seen_to_come_together_give_no_rate():
    assert "long enough" in _decay(of_waits(np.full(4096, 50)), 1, 0.0)


@pytest.mark.parametrize(("turn", "reversible"), [(0.0, True), (0.8, False)])
def test_the_slowest_function_of_a_turning_autoregression(turn, reversible):
    random = np.random.default_rng(0)
    z = np.zeros((256, 220), complex)
    for t in range(1, 220):
        z[:, t] = 0.7 * np.exp(1j * turn) * z[:, t - 1] + random.normal(size=(256, 2)) @ [1, 1j]
    rate, *found = _slowest(np.dstack([z.real, z.imag])[:, 20:], may_be_reversible=True)
    assert found == [True, reversible]  # z is an eigenfunction, and so gives a bound either way
    agrees(rate, 0.7, cap=0.005 if reversible else 0.02)


def test_an_autocorrelation_that_falls_ever_faster_is_no_bound():
    """A sum of the last 12 draws has the lag-one autocorrelation 11 / 12, and the rate 0."""
    sums = np.random.default_rng(0).normal(size=(256, 412)).cumsum(1)
    assert _slowest((sums[:, 12:] - sums[:, :-12])[..., None], True)[1:] == (False, False)


def test_the_largest_exponent_of_a_normal_log_eta_is_twice_its_mean_over_its_variance():
    sums = np.random.default_rng(0).normal(0.1, 0.5, (256, 512))
    agrees(_exponent(sums)[0], 0.8, cap=0.02)
    assert _exponent(abs(sums))[0] is None


@pytest.mark.parametrize(
    ("moving", "expected"),
    [
        ([0.4, 0.05, 0.004, 0.001], (0.4, 0.001)),
        ([0.4, 0.3, 0.25, 0.25], None),
        ([0.4, 0.001, 0.001, 0.001], None),  # rare, but no longer falling
        ([0.4, 0.001, None, None], None),
    ],
)
def test_a_chance_of_moving_that_tends_to_0(moving, expected):
    assert sticking(moving) == expected


def test_a_chain_is_transient_if_it_runs_off_from_both_outer_radii():
    assert transient([0, 0.9, 1, None]) and not transient([1, 0, 1]) and not transient([1])


@pytest.mark.parametrize(
    ("shares", "twice", "fate"),
    [
        (1 / RADII, 2 / RADII, None),
        (np.full(8, 0.5), np.full(8, 0.7), None),
        (np.array([0.1, 0.5, 1.5, 0, 0, 0, 0, 0]), np.zeros(8), "rejected"),
        (RADII, RADII**2, "thrown"),
        (1e-6 * RADII**0.1, 2e-6 * RADII**0.1, "growing"),
    ],
)
def test_what_becomes_of_steps_far_out(shares, twice, fate):
    found = _fate(shares, twice, RADII)
    assert (found and found.fate) == fate


def test_the_intervals_of_three_ratios_hold_together():
    random, held = np.random.default_rng(0), []
    for a, b, c in random.normal([[4.0], [2], [1]], 0.3, (1000, 3, 64)):
        pairs = (a, b, 2), (a, c, 4), (b, c, 2)
        ends = [(_ratio(x, y, 3, (None, None))[0].interval, truth) for x, y, truth in pairs]
        held.append(all(low <= truth <= high for (low, high), truth in ends))
    assert abs(np.mean(held) - 0.95) < 4 * (0.95 * 0.05 / 1000) ** 0.5


def test_numbers_of_two_signs_differ_but_have_no_ratio():
    noise = np.random.default_rng(0).normal(size=(2, 256))
    assert _ratio(noise[0] + 1, noise[1] - 1, 1, (None, None)) == (None, True)


def test_differences_stay_in_the_domain_and_are_exact_for_a_cubic():
    chosen = Chosen(("a", "b"), (("a",), ("b",)), ((), ()), (POSITIVE, FRACTION))
    x = np.array([0.01, 1.0])
    step, (low, high) = first_steps(chosen, x), chosen.bounds
    side = side_of(step, x - low, high - x)
    points = x[:, None] + np.pad(OFFSETS[side], ((0, 0), (1, 0))) * step[:, None]
    assert POSITIVE.contains(points[0]) and FRACTION.contains(points[1])
    assert np.sum(FINE[side] * points**3, 1) / step == pytest.approx(3 * x**2)
