"""The geometric rate and the bounds on a distance, beside grids and closed forms."""

import bracket
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import grids, known
from support import agrees

import jbea
from jbea import bea, es, interop, mcmc
from jbea.results import mean_of

CASES = {name: rest for name, *rest in bracket.cases()}
QUICK = ["random walk, normal, scale 5"]
SLOW = ["Gibbs, correlation 0.9", "random walk, logistic, scale 1.5", "AR(1), factor -0.8"]


def holds(found, rate):
    low, high = found.at_least, found.at_most
    assert low.stderr < (1 - rate) / 10 and high.stderr < 0.03
    assert low.value - 4 * low.stderr <= rate <= high.value + 4 * high.stderr


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(n, marks=pytest.mark.slow) for n in SLOW)])
def test_the_bracket_holds_the_rate(name):
    kernel, start, exact = CASES[name]
    found, rate = jbea.geometric_rate(kernel, start, key=0), exact()
    holds(found, rate)
    assert (found.nature, found.reversible) == ("bound", "Gibbs" not in name)
    assert found.at_least.value > rate - (0.05 if "logistic" in name else 0.01)
    assert found.at_most.value < rate + 0.06


@pytest.mark.slow
def test_a_momentum_is_not_taken_for_slowness():
    """The position alone has a lag-one autocorrelation of 0.94."""

    def step(s, key):
        x = 1.6 * s["position"] - 0.7 * s["before"] + jax.random.normal(key)
        return {"position": x, "before": s["position"]}

    kernel = jbea.kernel(step, lambda x, key: {"position": x, "before": x})
    found = jbea.geometric_rate(kernel, 0.0, key=0)
    assert not found.reversible
    agrees(found.at_least, 0.7**0.5, cap=0.003)
    assert 0.7**0.5 <= found.at_most.value < 1  # though the distance swings as it falls


@pytest.mark.slow
def test_there_is_no_upper_side_across_modes_and_no_rate_on_a_heavy_tail():
    two = mcmc.random_walk(lambda x: jnp.logaddexp(-(x**2) / 2, -((x - 30) ** 2) / 2), 2.0)
    found = jbea.geometric_rate(two, 0.0, key=0)
    assert found.at_most is None and "modes" in found.message
    heavy = jbea.geometric_rate(mcmc.mala(bea.cauchy_target, 0.5), 0.0, key=0)
    assert (heavy.status, heavy.at_least) == ("not_geometric", None)


def above(bounds, exact):
    steps = min(len(bounds), len(exact))
    values, stderrs = np.array([(b.value, b.stderr) for b in bounds[:steps]]).T
    assert stderrs.max() < 0.02 and np.all(values + 4 * stderrs >= exact[:steps] - 1e-3)


@pytest.mark.parametrize(
    ("make", "proposal"),
    [
        (mcmc.mala, grids.langevin),
        pytest.param(mcmc.barker, grids.barker, marks=pytest.mark.slow),
        pytest.param(mcmc.ula, grids.langevin, marks=pytest.mark.slow),
    ],
)
def test_the_bound_on_the_total_variation_lies_above_the_grids(make, proposal):
    found = jbea.mixing(make(bea.normal_target, 0.5), 4.0, key=0)
    grid = grids.Grid(grids.normal, proposal(0.5), 12, tested=make is not mcmc.ula)
    exact = grid.distances(4.0, 200)[0]
    above(found.total_variation, exact)
    assert found.mixing_time < 2 * np.argmax(exact < 0.01)


def test_common_keys_bound_the_wasserstein_distance_in_any_units():
    kernel = jbea.kernel(lambda x, key: 0.8 * x + 6e-4 * jax.random.normal(key))
    found, steps = jbea.mixing(kernel, 1.0, key=0), np.arange(50)
    assert not found.total_variation and found.unit == pytest.approx(1e-3, 0.2)
    above(found.wasserstein, 0.8**steps)
    assert [found.wasserstein[t].value for t in steps] == pytest.approx(0.8**steps, 1e-3)
    assert abs(found.mixing_time - np.log(1e-5) / np.log(0.8)) < 2


@pytest.mark.slow
def test_a_sampler_of_blackjax_has_a_bound_or_says_why_not():
    blackjax = pytest.importorskip("blackjax")
    found = jbea.mixing(interop.from_blackjax(blackjax.mala, bea.normal_target, 0.5), 4.0, key=0)
    above(
        found.wasserstein, grids.Grid(grids.normal, grids.langevin(0.5), 12).distances(4.0, 30)[1]
    )
    walk = interop.from_blackjax(blackjax.normal_random_walk, bea.normal_target, 2.0)
    refused = jbea.mixing(walk, 4.0, key=0)
    assert (refused.status, refused.wasserstein) == ("not_contracting", [])


@pytest.mark.slow
def test_the_bound_on_hmc_says_what_it_is_for():
    kernel = mcmc.hmc(bea.normal_target, 0.3, 4)
    found = jbea.mixing(kernel, np.full(5, 3.0), key=0, chains=4096)
    assert 5 <= found.mixing_time < 25 and "not for hmc alone" in found.message
    own = jbea.mixing(kernel, np.full(5, 3.0), key=0, distance="wasserstein")
    assert own.wasserstein and "not for hmc alone" not in own.message


@pytest.mark.slow
def test_far_starts_that_freeze_void_no_bound_but_a_transient_chain_has_none():
    found = jbea.mixing(mcmc.mala(known.power(4), 0.05), 0.5, key=0, chains=4096)
    assert found.status == "ok" and "for this start only" in found.message
    assert jbea.mixing(mcmc.ula(known.power(4), 0.01), 0.5, key=0, steps=500).status == "unstable"


@pytest.mark.slow
def test_there_is_no_bound_where_the_chain_cannot_enter_the_neck_of_a_funnel():
    def funnel(x):
        return -(x[0] ** 2) / 2 - jnp.sum(x[1:] ** 2 * jnp.exp(-2 * x[0]) / 2 + x[0])

    found = jbea.mixing(mcmc.mala(funnel, 0.3), np.full(6, 0.5), key=0, steps=2000)
    assert (found.status, found.mixing_time) == ("stuck", None)


def test_a_strategys_chain_forgets_at_the_rate_of_its_autocorrelation():
    """Its direction is what Z remembers longest. That fades ever more slowly, up to the rate."""
    kernel = es.normalized(es.xnes(10), es.sphere)
    found = jbea.geometric_rate(kernel, key=0)

    def direction(state):
        return state.position / jnp.linalg.norm(state.position)

    options = {"chains": 4096, "burn_in": 300, "steps": 600, "thin": 4, "observe": direction}
    x = jbea.run(kernel, 1.0, key=1, **options).trace
    lagged = [(x[:, n:] * x[:, : 150 - n]).reshape(16, -1).mean(1) for n in range(5)]
    early, late = (mean_of((lagged[n + 1] / lagged[n]) ** (1 / 4)) for n in (0, 3))
    assert max(early.stderr, late.stderr) < 0.005
    assert early.interval[1] < found.at_least.value < late.value + 4 * late.stderr
    assert (found.at_most, found.reversible) == (None, False)
