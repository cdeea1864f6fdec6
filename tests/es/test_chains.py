"""A strategy on an objective: the raw chain, the normalized one, and growth on a slope."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import Best, agrees, refused

import jbea
from jbea import es
from jbea.analysis.rate.growth import slope
from jbea.core.precision import own_switches


@own_switches()  # as in any analysis
def states_of(kernel, start, steps):
    """The state after each step of one chain, with the same keys for any kernel."""

    def step(state, key):
        state = kernel.step(state, key)
        return state, state

    def run():
        first, rest = jax.random.split(jax.random.key(0))
        return jax.lax.scan(step, kernel.init(start, first), jax.random.split(rest, steps))[1]

    return jax.device_get(jax.jit(run)())


@pytest.mark.parametrize(
    "strategy",
    [es.sep_cma(3), es.two_point(3), es.median_success(3), es.one_plus_one(3), Best(3)],
    ids=lambda strategy: type(strategy).__name__,
)
def test_the_normalized_chain_is_the_raw_one_over_sigma(strategy):
    start, optimum = np.array([1.0, 2.0, 190.0]), np.array([3.0, -1.0, 200.0])

    def f(x):
        return es.ellipsoid()(x - optimum)

    with jax.enable_x64():
        raw = states_of(es.chain(strategy, f, sigma=2), start, 20)
        normal = states_of(es.normalized(strategy, f, optimum, sigma=2), start, 20)
    z = (raw.position - optimum) / raw.sigma[:, None]
    np.testing.assert_allclose(normal.position, z, atol=1e-7)
    np.testing.assert_allclose(2 * np.exp(np.cumsum(normal.log_eta)), raw.sigma)


def test_a_pytree_position_is_minimized_and_nan_ranks_last():
    def f(p):
        return jnp.where(p["b"] > 2.5, jnp.nan, jnp.sum((p["a"] - 1) ** 2) + (p["b"] - 2) ** 2)

    result = jbea.run(es.chain(es.xnes(3), f), {"a": [0, 0], "b": 0}, key=0, chains=9, steps=150)
    np.testing.assert_allclose(result.state.position["a"], 1, atol=1e-3)
    np.testing.assert_allclose(result.state.position["b"], 2, atol=1e-3)
    assert result.health["nan"] > 0


def test_ties_are_counted():
    states = states_of(es.chain(es.xnes(2), lambda x: 1), 0.0, 4)
    assert states.health["ties"].tolist() == [es.xnes(2).population - 1] * 4


def test_a_parent_that_keeps_its_noise_is_replaced_only_at_a_record():
    """Of n independent values, the last is the least with probability 1 / n."""
    f = es.noisy(lambda x, key: jax.random.uniform(key), reevaluate=False)
    positions = states_of(es.chain(es.one_plus_one(2), f), 0.0, 200).position
    records = np.diff(positions, axis=0).any(1).sum()
    assert 1 <= records < 15  # about ln 200, where fresh noise would give 100


def test_an_optimum_of_another_dimension_is_refused():
    with refused("optimum has 2 numbers, but the dimension is 3"):
        states_of(es.normalized(es.xnes(3), es.sphere, [0, 0]), 1.0, 1)


@pytest.mark.parametrize(
    ("strategy", "truth", "stderr"),
    [
        (es.one_plus_one(10), 0.125, 0),
        (es.xnes(10), 0.034749, 0),
        (es.xnes(10, population=2), 0, 0),
        (es.csa(10), 0.189586, 4.2e-5),
        (es.self_adaptive(10), 0.147017, 1.02e-4),
        (es.emna(10), -0.1557, 4.3e-5),
    ],
)
def test_step_size_growth_on_a_linear_function(strategy, truth, stderr):
    result = jbea.run(slope(strategy), 0, key=0, chains=2048, steps=1000, burn_in=100)
    agrees(result.mean, truth, truth_stderr=stderr, cap=2.5e-4)
