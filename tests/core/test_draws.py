import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from jbea.core import draws


def test_fold_on_the_host_is_jax_fold_in():
    expected = [jax.random.key_data(jax.random.fold_in(jax.random.key(7), i)) for i in range(3)]
    np.testing.assert_array_equal(draws.fold(draws.key_words(7), np.arange(3)).T, expected)


def test_an_integer_and_its_keys_are_one_seed():
    assert draws.seed_of(jax.random.key(5)) == draws.seed_of(jax.random.PRNGKey(5)) == 5


def test_normals_are_normal_and_independent():
    x = np.asarray(draws.normal(jax.random.key(0), (2, 2**21), jnp.float32), float)
    assert stats.kstest(x.ravel(), "norm").pvalue > 1e-3
    for values, truth in [(x**2, 1), (x**4, 3), (x[0] * x[1], 0), ((x[0] * x[1]) ** 2, 1)]:
        assert abs(values.mean() - truth) < 4 * values.std() / values.size**0.5 < 0.025


def test_box_muller_is_accurate_and_finite_at_the_extreme_words():
    edges = np.array([0, 1, 2**29, 2**30 - 1, 2**30, 2**31, 3 * 2**30 + 12345, 2**32 - 1], "uint32")
    first, second = (grid.ravel() for grid in np.meshgrid(edges, edges))
    x, y = draws.box_muller(jnp.asarray(first), jnp.asarray(second))
    radius = np.sqrt(-2 * np.log((first >> 1 | 1) / 2**31))
    np.testing.assert_allclose(np.hypot(x, y), radius, rtol=1e-6, atol=1e-4)
