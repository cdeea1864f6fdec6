"""An isotropic strategy in few coordinates has the law that it has in all."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import Best, agrees, refused

import jbea
from jbea import es
from jbea.es.reduction import Reduced, chi
from jbea.results import mean_of


@pytest.mark.parametrize("freedom", [1, 7, 10**6])
def test_the_lengths_have_the_chi_law(freedom):
    draws = np.random.default_rng(0).standard_normal((3, 10, 20_000))
    with jax.enable_x64():
        found = np.asarray(chi(draws, np.full(20_000, freedom), np.float64))
    assert stats.kstest(found, stats.chi(freedom).cdf).pvalue > 1e-3


def logs_on_the_sphere(strategy, seed):
    """ln|X| and ln sigma after 8 generations, in many runs."""

    def generation(state, key):
        candidates, state = strategy.ask(state, key)
        return strategy.tell(state, jnp.sum(candidates**2, 1)), None

    def run(key):
        first = strategy.init(np.eye(strategy.dim)[0], 0.15)
        last, _ = jax.lax.scan(generation, first, jax.random.split(key, 8))
        return jnp.log(jnp.stack([jnp.linalg.norm(last.mean), last.sigma]))

    return np.asarray(jax.jit(jax.vmap(run))(jax.random.split(jax.random.key(seed), 2**14))).T


@pytest.mark.parametrize(
    "strategy",
    [es.two_point(12, mirrored=True), es.self_adaptive(12, population=4)],
    ids=lambda strategy: strategy.name,
)
def test_the_distance_and_the_step_size_have_the_same_law(strategy):
    direct, reduced = logs_on_the_sphere(strategy, 0), logs_on_the_sphere(Reduced(strategy), 1)
    for first, second in zip(direct, reduced, strict=True):
        assert stats.ks_2samp(first, second).pvalue > 1e-3
        truth = mean_of(first)
        agrees(mean_of(second), truth.value, cap=0.006, truth_stderr=truth.stderr)


@pytest.mark.slow
def test_the_reduction_agrees_with_the_direct_simulation():
    strategy = es.csa(8, population=4)
    direct, reduced = (
        jbea.convergence_rate(strategy, key=0, chains=256, steps=1024, reduce=reduce)
        for reduce in (False, True)
    )
    assert reduced.settings["reduced"] and not direct.settings["reduced"]
    assert reduced.settings["dim"] == strategy.dim
    truth = direct.rate
    agrees(reduced.rate, truth.value, cap=truth.value / 200, truth_stderr=truth.stderr)


def test_a_high_dimension_is_reduced_by_itself_and_measured_on_the_distance():
    options = {"key": 0, "chains": 16, "steps": 2000, "sigma": 1.2 / 1000**0.5}
    found = jbea.convergence_rate(es.one_plus_one(1000), **options)
    assert found.settings["reduced"] and found.settings["dim"] == 1000
    agrees(found.rate, 1.70e-4, cap=6e-6, truth_stderr=3e-6)


@pytest.mark.parametrize(
    ("strategy", "f", "cause"),
    [
        (es.cma(50), es.sphere, "no built-in isotropic"),
        (Best(50), es.sphere, "no built-in isotropic"),
        (es.xnes(50), es.ellipsoid(10), "must be es.sphere"),
        (es.xnes(5), es.sphere, "dimension must be above"),
    ],
)
def test_what_cannot_be_reduced_is_told(strategy, f, cause):
    with refused(cause):
        jbea.convergence_rate(strategy, f, key=0, reduce=True)
