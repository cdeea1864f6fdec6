import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import Search, agrees, refused

import jbea
from jbea import es
from jbea.analysis.runtime.expected import target_of


class Blind:
    """Draws from one normal for ever, so that each evaluation hits with a known chance."""

    dim = 2

    def init(self, mean, sigma):
        return Search(mean, sigma)

    def ask(self, state, key):
        return state.mean[None] + state.sigma * jax.random.normal(key, (7, 2)), state

    def tell(self, state, values):
        return state


def test_blind_search_has_a_geometric_time_whatever_the_noise():
    f, targets = es.noisy(es.sphere, 5.0, additive=True), [0.2, 0.0002, 0.01]
    found = jbea.runtime(Blind(), f, 0.0, key=0, targets=targets, budget=500, chains=4096)
    assert [target.value for target in found.targets] == targets
    assert found.times[np.isfinite(found.times)].max() <= 500
    chances = stats.chi2.cdf(targets, 2)
    for target, chance in zip(found.targets, chances, strict=True):
        agrees(target.evaluations, 1 / chance, cap=0.1 / chance)
        agrees(target.success, 1 - (1 - chance) ** 500, cap=0.01)
    agrees(found.targets[2].quantiles["0.5"], stats.geom.median(chances[2]), cap=5)
    assert found.targets[1].quantiles["0.5"] is None
    exact = np.mean([stats.geom.cdf(found.ecdf["evaluations"], p) for p in chances], 0)
    assert np.abs(found.ecdf["share"] - exact).max() < 4 * 0.01


def test_a_decade_on_the_sphere_costs_what_the_rate_says():
    strategy = es.one_plus_one(3)
    rate = jbea.convergence_rate(strategy, key=0, chains=256, steps=4096).rate
    times = jbea.runtime(strategy, key=0, targets=[3, 1e-4, 1e-24]).times
    assert (times[:, 0] == 1).all()  # the start itself
    truth = np.log(10) / rate.value
    decade = jbea.results.mean_of((times[:, 2] - times[:, 1]) / 10)
    agrees(decade, truth, cap=0.2, truth_stderr=truth * rate.stderr / rate.value)


@pytest.mark.parametrize("share", [0.03, 0.5, 0.98, 1])
def test_the_intervals_cover_also_when_most_runs_fail(share):
    draws, truth, held = np.random.default_rng(0), 300 + 1000 * (1 / share - 1), []
    for _ in range(1000):
        times = np.where(draws.random(400) < share, draws.gamma(30, 10, 400), np.inf)
        low, high = target_of(0, times, 1000).evaluations.interval
        held.append(low <= truth <= high)
    assert abs(np.mean(held) - 0.95) < 4 * (0.95 * 0.05 / 1000) ** 0.5


class Exploding(Blind):
    def tell(self, state, values):
        return state._replace(sigma=state.sigma * 1e100)


class Fleeing(Blind):
    def init(self, mean, sigma):
        return Search(mean + 100, sigma)


def test_runs_that_overflow_fail_and_leave_only_a_bound():
    found = jbea.runtime(Exploding(), key=0, targets=-1, budget=10**9, chains=100)
    (target,) = found.targets
    assert (found.status, found.broken, target.evaluations) == ("not_reached", 100, None)
    assert target.at_least == pytest.approx(10**9 * 100 / 1.96**2, rel=1e-3)
    assert "overflowed" in found.message


def test_runtimes_are_compared_in_pairs():
    algorithms = {"blind": Blind(), "lost": Fleeing(), "twin": Blind(), "xnes": es.xnes(2)}
    found = jbea.compare(algorithms, es.sphere, 3.0, key=0, targets=1.0, budget=999, chains=512)
    assert found.entries[0].name == "xnes"
    agrees(found.entries[1].runtime, 1 / stats.ncx2.cdf(1, 2, 18), cap=400)
    assert [ratio.distinct for ratio in found.ratios] == [True, True, False]
    assert (found.entries[-1].name, found.entries[-1].status) == ("lost", "not_reached")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": []}, "number of targets"),
        ({"targets": [np.nan]}, "targets must lie in"),
        ({"budget": 0}, "budget must be"),
        ({"start": [1, 2, 3]}, "has 3 numbers"),
        ({"f": es.noisy(lambda x, key: jnp.sum(x) + jax.random.normal(key))}, "noise_free"),
    ],
)
def test_bad_input_is_refused(options, message):
    with refused(message):
        jbea.runtime(es.xnes(2), key=0, **options)
