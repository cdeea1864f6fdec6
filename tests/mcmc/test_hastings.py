"""A user's own proposal: its Hastings term is tested, and its pairs are coupled maximally."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import agrees, refused

import jbea
from jbea import bea, interop, mcmc
from jbea.analysis.mixing.pairs import lagged
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.engine.stopping import until_stopped
from jbea.mcmc.maximal import MaximalCoupling, matched_draws
from jbea.mcmc.recognition import is_density, recognized

DRAWS = 100_000
EXACT = {5: 0.827, 10: 0.4122, 15: 0.1372, 20: 0.0347}  # of `walk` on N(0, 1) from 10; 25 to 0.01


def walk(x, key):
    return x + 2.4 * jax.random.normal(key, x.shape)


def gamma(x):
    return jnp.where(x > 0, 2 * jnp.log(x) - x, -jnp.inf)


def scaling(x, key):
    return x * jnp.exp(0.8 * jax.random.normal(key))


def log_scaling(x, y):
    return -(jnp.log(y / x) ** 2) / (2 * 0.8**2) - jnp.log(y)


@pytest.mark.parametrize("root", [None, np.ones(1)])
@pytest.mark.parametrize("other", [1.06, 3.0])  # at the first, the search often comes to its end
def test_both_sides_keep_their_laws_and_meet_as_often_as_can_be(root, other):
    def pair(key):
        return MaximalCoupling(None, root)(scaling, log_scaling, *jnp.array([1.0, other]), key)

    with jax.debug_key_reuse(False):
        x, y = map(np.asarray, jax.vmap(pair)(jax.random.split(jax.random.key(0), DRAWS)))
    for draws, start in ((x, 1.0), (y, other)):
        assert stats.kstest(np.log(draws / start) / 0.8, "norm").statistic < 2.2 / DRAWS**0.5
    overlap = 2 * stats.norm.cdf(-np.log(other) / 1.6)
    left = 1 - overlap  # at most, and the search gives up less where less is left over
    error = 4 * (overlap * left / DRAWS) ** 0.5
    assert overlap - left * overlap**32 - error < np.mean(x == y) < overlap + error


def test_matched_lists_keep_both_laws_and_nearly_reach_their_overlap():
    laws = np.array([[0.5, 0.3, 0.2, 0], [0.1, 0.3, 0.2, 0.4]])

    def pair(key):
        return matched_draws(lambda x, k: jax.random.categorical(k, logs[x]), *jnp.arange(2), key)

    logs, size = jnp.log(laws), 20_000
    with jax.debug_key_reuse(False):
        x, y = map(np.asarray, jax.vmap(pair)(jax.random.split(jax.random.key(0), size)))
    seen = np.array([np.bincount(side, minlength=4) for side in (x, y)]) / size
    assert abs(seen - laws).max() < 4 * 0.5 / size**0.5
    assert 0.5 < np.mean(x == y) < 0.6  # a list of 32 misses its law by about 0.1


def test_the_hastings_term_makes_the_target_right_and_its_lack_is_caught():
    kernel = mcmc.metropolis_hastings(gamma, scaling, log_scaling)
    agrees(jbea.run(kernel, 1.0, key=0, burn_in=100).mean["position"], 3.0, cap=0.01)
    assert (
        jbea.mixing(mcmc.metropolis_hastings(gamma, scaling), 1.0, key=0).status == "wrong_target"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("log_proposal", "said"),
    [
        (lambda x, y: 7 - (y - x) ** 2 / 2 / 2.4**2, "can be seen"),
        (lambda x, y: -((y - x) ** 2) / 18, "without it. The steps of propose were measured"),
    ],
)
def test_the_bound_is_just_above_the_truth_whatever_is_said_of_the_density(log_proposal, said):
    kernel = mcmc.metropolis_hastings(bea.normal_target, walk, log_proposal)
    found = jbea.mixing(kernel, 10.0, key=0, chains=8192)
    for step, truth in EXACT.items():
        bound = found.total_variation[step]
        assert bound.value + 4 * bound.stderr >= truth and bound.stderr < 0.007
    assert 23 <= found.mixing_time < 33 and said in found.message
    assert ("measured" in found.message) == ("measured" in said)


@pytest.mark.parametrize(
    ("step", "law"),
    [
        (lambda x, key: np.array([[1, 0], [5, 0.1]]) @ jax.random.normal(key, (2,)), "normal"),
        (lambda x, key: jax.random.uniform(key, (2,), minval=-3, maxval=3), "uniform"),
        (lambda x, key: jnp.array([0, jax.random.laplace(key)]), "Laplace"),
        (lambda x, key: jax.random.t(key, 12, (2,)), None),
        (lambda x, key: jax.random.normal(key, (2,)) + 0.1, None),
        (lambda x, key: jax.random.normal(key, (2,)) - x / 1000, None),
    ],
)
def test_a_law_is_recognized_only_if_the_steps_have_it_everywhere(step, law):
    kernel = mcmc.metropolis_hastings(bea.normal_target, lambda x, key: x + step(x, key))
    seen = recognized(kernel.proposal, np.random.default_rng(0).normal(size=(8, 2)), 0)
    assert (seen.steps and seen.steps.law) == law


@pytest.mark.parametrize(("width", "passes"), [(2.4, True), (2.5, False), (np.inf, False)])
def test_a_density_that_is_a_few_percent_off_does_not_pass(width, passes):
    kernel = mcmc.metropolis_hastings(
        bea.normal_target, walk, lambda x, y: -(((y - x) / width) ** 2) / 2
    )
    functions = kernel.proposal, kernel.proposal.density, kernel.target
    assert is_density(functions, np.linspace(-3, 3, 64), np.ones(1, bool), 0) == passes


WEIGHTS = np.array([1.0, 3, 2, 5, 1, 4])


def hop(state, key):
    return {"site": (state["site"] + jax.random.choice(key, jnp.array([1, 1, -1]))) % 6}


def right_only_where_it_goes(x, y):
    return jnp.log(jnp.where((y["site"] - x["site"]) % 6 == 1, 2 / 3, 1 / 3))


@pytest.mark.slow
def test_a_chain_of_integers_is_bounded_above_its_exact_distance():
    matrix = np.zeros((6, 6))
    for i, (gap, forth) in itertools.product(range(6), ((1, 2 / 3), (-1, 1 / 3))):
        j = (i + gap) % 6
        matrix[i, j] = min(forth, (1 - forth) * WEIGHTS[j] / WEIGHTS[i])
    matrix += np.diag(1 - matrix.sum(1))
    kernel = mcmc.metropolis_hastings(
        lambda x: jnp.log(WEIGHTS)[x["site"]], hop, right_only_where_it_goes
    )
    found = jbea.mixing(kernel, {"site": 0}, key=0, chains=8192)
    laws = (np.linalg.matrix_power(matrix, step)[0] for step in range(200))
    exact = np.array([abs(law - WEIGHTS / WEIGHTS.sum()).sum() / 2 for law in laws])
    for bound, truth in zip(found.total_variation, exact, strict=False):
        assert bound.value + 4 * bound.stderr >= truth and bound.stderr < 0.007
    assert found.mixing_time < 3 * np.argmax(exact < 0.01)


@pytest.mark.slow
def test_blocks_of_a_numpyro_model_meet_in_a_cycle():
    numpyro = pytest.importorskip("numpyro")

    def two_rates():
        numpyro.sample("a", numpyro.distributions.Gamma(3, 1))
        numpyro.sample("b", numpyro.distributions.Gamma(5, 1))

    def block(name):
        return lambda free, key: free | {name: free[name] + jax.random.normal(key)}

    model = interop.from_numpyro(two_rates)
    kernel = mcmc.cycle(*(mcmc.metropolis_hastings(model, block(name)) for name in "ab"))
    agrees(jbea.run(kernel, key=0, burn_in=100, steps=200).mean["position"]["b"], 5, cap=0.02)
    points = dict(zip("ab", np.random.default_rng(0).normal(size=(2, 64)), strict=True))
    (coupled, note), *_ = kernel.kernel.couplings_to_try(points, 0)
    pairs = Starts(None, (points, jax.tree.map(np.flip, points)), None, 64)
    ends = until_stopped(Ensemble(lagged(coupled, 0), pairs, key=0), 0, 200, "coupling")
    assert "normal" in note and ends.stopped.all()


@jbea.pytree
class Walk:
    width: float

    def __call__(self, x, key):
        return x + self.width * jax.random.normal(key)


def test_the_constants_of_a_proposal_can_be_swept():
    kernel = mcmc.metropolis_hastings(bea.normal_target, Walk(1.0))
    found = jbea.sweep(kernel, 0.0, "accepted", key=0, over={"width": [2.0]}, steps=200)
    agrees(found.points[0].mean, 0.5, cap=0.005)


def test_bad_proposals_are_refused():
    with refused("in this order"):
        mcmc.metropolis_hastings(gamma, lambda key, x: x)
    with refused(r"log_proposal must be a function of \(x, y\)"):
        mcmc.metropolis_hastings(gamma, scaling, lambda y: 0.0)
    with refused("the proposal has"):
        jbea.run(mcmc.metropolis_hastings(gamma, lambda x, key: (x, 0.0)), 1.0, key=0)
