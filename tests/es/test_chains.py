import jax.numpy as jnp
import numpy as np
import pytest
from support import Best, agrees

import jbea
from jbea import es
from jbea.analysis.rate.growth import slope


@pytest.mark.parametrize("strategy", [es.csa(3), es.one_plus_one(3), Best(3)])
def test_the_normalized_chain_is_the_raw_one_over_sigma(strategy):
    optimum = np.array([3.0, -1.0, 200.0])

    def f(x):
        return es.ellipsoid()(x - optimum)

    options = {"key": 0, "chains": 8, "steps": 20, "dtype": "float64"}
    raw = jbea.run(es.chain(strategy, f, sigma=2), [1, 2, 190], **options).state
    normal = jbea.run(es.normalized(strategy, f, optimum, sigma=2), [1, 2, 190], **options)
    z = (raw.position - optimum) / raw.sigma[:, None]
    np.testing.assert_allclose(normal.state.position, z, atol=1e-7)
    np.testing.assert_allclose(2 * np.exp(20 * normal.chain_means["log_eta"]), raw.sigma)


def test_a_pytree_position_is_minimized_and_nan_ranks_last():
    def f(p):
        return jnp.where(p["b"] > 2.5, jnp.nan, jnp.sum((p["a"] - 1) ** 2) + (p["b"] - 2) ** 2)

    result = jbea.run(es.chain(es.xnes(3), f), {"a": [0, 0], "b": 0}, key=0, chains=9, steps=150)
    np.testing.assert_allclose(result.state.position["a"], 1, atol=1e-3)
    np.testing.assert_allclose(result.state.position["b"], 2, atol=1e-3)
    assert result.health["nan"] > 0


def test_ties_are_counted():
    result = jbea.run(es.chain(es.xnes(2), lambda x: 1), 0, key=0, chains=3, steps=4)
    assert result.health["ties"] == 3 * 4 * (es.xnes(2).population - 1)


@pytest.mark.parametrize(
    ("strategy", "truth", "stderr"),
    [
        (es.one_plus_one(10), 0.125, 0),
        (es.xnes(10), 0.034749, 0),
        (es.xnes(10, population=2), 0, 0),
        (es.xnes(10, population=3), 0.013783, 0),
        (es.csa(10), 0.189586, 4.2e-5),
        (es.self_adaptive(10), 0.147017, 1.02e-4),
        (es.emna(10), -0.1557, 4.3e-5),
    ],
)
def test_step_size_growth_on_a_linear_function(strategy, truth, stderr):
    result = jbea.run(slope(strategy), 0, key=0, chains=2048, steps=1000, burn_in=100)
    agrees(result.mean, truth, truth_stderr=stderr, cap=2.5e-4)
