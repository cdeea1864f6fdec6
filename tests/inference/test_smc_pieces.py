"""The pieces of the sampler, on NumPy arrays: increments, checks and evidence."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from scipy import optimize, stats
from support import agrees

from jbea.inference.sampling import bridge_sampling, differences, gradients, populations
from jbea.inference.sampling.draws import check_edges, is_precise, mean_over
from jbea.models.distribution import as_distribution
from jbea.models.priors import normal
from jbea.models.supports import Chart
from jbea.numerics.bijectors import TailBijector
from jbea.numerics.convergence import drifting
from jbea.numerics.preconditioning import covariance_root
from jbea.smc.tempering import Data, Scores, increment

NORMAL = np.random.default_rng(0).normal(size=(8, 1000, 2))
GAINS = -50 * NORMAL[0, :, 0] ** 2


def test_the_data_are_added_until_half_the_population_is_effective():
    def excess(amount):
        weights = np.exp(amount * GAINS)
        return weights.sum() ** 2 / (weights @ weights) - 500

    truth, impossible = optimize.brentq(excess, 0, 1), np.append(GAINS, [-np.inf] * 300)
    assert 0.985 < (populations.next_share(impossible, 0.25) - 0.25) / truth <= 1
    assert populations.next_share(GAINS, 1 - truth / 2) == 1
    scores, zero = Scores(*np.zeros((3, 1300)), impossible), np.float32(0)
    traced = jax.jit(lambda data, most: increment(scores, data, most, "likelihood"))
    assert 0.985 < traced(Data(0, 9, zero, zero + 1), 1.0).share / truth <= 1
    assert 0.985 < traced(Data(0, 9, zero + 1, zero), 1.0).power / truth <= 1
    assert traced(Data(0, 9, zero + 1, zero), 2.0**-10).power == 2.0**-10


def test_rows_grow_by_whole_blocks():
    assert populations.stage_ends(100_000, grow=True) == [1024, 6144, 24576, 100_000]
    assert populations.stage_ends(100_000, grow=False) == [100_000]


def test_the_map_of_heavy_tails_has_its_inverse_and_its_jacobian():
    bijector = TailBijector(np.array([True, False]), np.array([3.0, 1.0]), np.array([2.0, 5.0]))
    u = np.array([1.5, -4.0])
    assert bijector.expand(u) == pytest.approx([3 + 2 * np.sinh(1.5), -4])
    assert bijector.compress(bijector.expand(u)) == pytest.approx(u)
    assert bijector.log_det_jacobian(u) == pytest.approx(np.log(2 * np.cosh(1.5)))


def test_few_draws_and_their_gradients_give_the_covariance_of_a_normal():
    covariance = np.array([[1e-6, 0.999], [0.999, 1e6]])
    x = NORMAL[0, :9] @ np.linalg.cholesky(covariance).T
    root = covariance_root(x, -x @ np.linalg.inv(covariance), dense=True)
    np.testing.assert_allclose(root @ root.T, covariance, 1e-4)
    x = NORMAL[0, :9] * [2, 300]
    scales = covariance_root(x, -x / [4, 9e4], dense=False)
    assert scales == pytest.approx([2, 300])


def test_bridge_sampling_gives_the_normalizing_constant_of_a_skewed_law():
    def log_density(x):
        return stats.gamma.logpdf(x, 3).sum(-1) - 700

    random = np.random.default_rng(0)
    x = random.gamma(3, size=(8, 1000, 2))
    bridges = bridge_sampling.bridge_sampling(x, log_density(x), log_density, random)
    agrees(bridge_sampling.pooled(bridges, None)[0], -700, cap=0.01)
    assert 0.5 < bridges.error / bridges.logs.std() < 2


def test_a_bridge_needs_a_draw_of_the_normal_that_the_posterior_allows():
    assert bridge_sampling.bridge_estimate(np.zeros(4), np.full(4, -np.inf)) == (-np.inf, np.inf)
    one = np.array([0, -np.inf, -np.inf, -np.inf])
    assert bridge_sampling.bridge_estimate(np.zeros(4), one)[0] == pytest.approx(np.log(1 / 4))


SCATTER = np.linspace(-1, 1, 8)


@pytest.mark.parametrize(
    ("spread", "weights", "value", "words"),
    [
        (0.01, SCATTER / 10 + 0.02, 0, ""),
        (0.1, SCATTER / 1000 + 0.02, 0.02, ""),  # the weights are clearly better
        (0.01, SCATTER - 3, 0, ""),  # and here too scattered to be trusted when they are low
        (9, None, None, "disagree on the evidence"),
        (0.01, SCATTER / 100 - 0.92, None, "normalized"),  # as a normal prior without its constant
    ],
)
def test_two_estimates_of_the_evidence_check_each_other(spread, weights, value, words):
    found, remark = bridge_sampling.pooled(
        bridge_sampling.LogEvidences(spread * SCATTER, 0), weights
    )
    assert (found and found.value) == pytest.approx(value, abs=1e-3)
    assert words in remark and bool(remark) == bool(words)


def test_a_drift_of_place_or_spread_is_named_and_none_is_seen_in_one_law():
    before, after = NORMAL[:2]
    assert drifting(before, after, ["a", "b"]) == ""
    assert drifting(before, after + np.array([0, 0.4]), ["a", "b"]) == "b"
    assert drifting(before, after * [1.5, 1], ["a", "b"]) == "a"


def test_populations_must_agree_and_none_may_have_collapsed():
    assert differences.disagreement(NORMAL, ["a", "b"]) == ""
    apart = NORMAL + np.outer(SCATTER, [0, 1])[:, None]
    assert "means of b differ" in differences.disagreement(apart, ["a", "b"])
    assert "collapsed" in differences.disagreement(NORMAL * [1, 0], ["a", "b"])


def snapshots(u, divergent=0.0):
    counts = {"moves": 10_000, "accepted": 8500, "blocked": 0, "divergent": 10_000 * divergent}
    return populations.Stretch(u, -u, -np.sum(u**2, -1) / 2, counts)


CHAINS = np.random.default_rng(1).normal(size=(8, 32, 32, 2))


def test_chains_that_mix_slowly_or_still_drift_are_named():
    def message(offsets):
        return gradients.failure_of(snapshots(CHAINS + offsets * [0, 1]), ["a", "b"])

    assert message(np.zeros(2)) == ""
    assert "In b, an individual's last stretch was worth only" in message(CHAINS[:, :1])
    assert "changed the law of b" in message(np.linspace(-1, 1, 32)[:, None, None])


def test_paths_that_diverge_get_shorter_steps_and_at_last_a_message():
    steps = []

    def note(tuning):
        steps.append(tuning.step_size)

    moved = SimpleNamespace(set=note, move=lambda _: snapshots(CHAINS, 0.01), modes=None)
    scheme = gradients.ByGradients(None, np.ones(2), 2)
    assert "1.00% of the gradient paths diverged" in scheme.settle(moved, "ab")[1]
    assert steps == pytest.approx(0.6 ** np.arange(6))


def test_more_draws_are_wanted_for_slow_chains_and_for_a_long_tail():
    assert is_precise(CHAINS)
    assert not is_precise(CHAINS.repeat(2, 1)[:, :32]) and not is_precise(np.exp(CHAINS))


def test_draws_that_crowd_within_rounding_of_a_bound_are_named():
    like = {"a": np.zeros(()), "b": np.zeros(())}
    bounds = np.zeros(2), np.full(2, np.inf)
    chart = Chart(as_distribution({"a": normal(), "b": normal()}, "prior"))
    random = np.random.default_rng(0)
    assert check_edges(random.gamma(0.1, size=(8, 500, 2)), bounds, like, chart) is None
    fault = check_edges(random.gamma([1, 1e-3], size=(8, 500, 2)), bounds, like, chart)
    assert fault.status == "imprecise" and "b is at the edge of its support" in fault.message


def test_the_error_of_a_mean_comes_from_independent_chains_and_has_a_floor():
    stuck = np.tile(NORMAL[:, :32, 0], 10)  # each of 32 chains repeats its one draw
    assert mean_over(stuck, 32).stderr == pytest.approx(NORMAL[:, :32, 0].std(ddof=1) / 16)
    alike = np.tile(NORMAL[0, :, 0], (8, 1))
    assert mean_over(alike).stderr == pytest.approx(0.7 * alike.std() / 8000**0.5)
