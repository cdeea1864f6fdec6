"""Keys, and the normal draws that every built-in kernel makes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import refused

from jbea.core import draws
from jbea.engine.backend import Accelerator

pytestmark = pytest.mark.internals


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
    x, y = jax.jit(draws.box_muller)(jnp.asarray(first), jnp.asarray(second))
    radius = np.sqrt(-2 * np.log((first >> 1 | 1) / 2**31))
    np.testing.assert_allclose(np.hypot(x, y), radius, rtol=1e-6, atol=1e-4)


@pytest.mark.parametrize("shape", [(7, 3), (4,)])
def test_an_accelerator_fuses_the_same_normals(shape):
    plain = draws.normal(jax.random.key(0), shape, jnp.float32)
    with Accelerator(tuple(jax.local_devices())).tracing():
        fused = draws.normal(jax.random.key(0), shape, jnp.float32)
    np.testing.assert_allclose(fused, plain, rtol=1e-6)


def test_coarse_draws_in_float64_are_those_of_float32():
    single = draws.normal(jax.random.key(0), (4,), jnp.float32)
    with jax.enable_x64(), draws.coarsely(True):
        double = draws.normal(jax.random.key(0), (4,), jnp.float64)
    assert double.dtype == np.float64
    np.testing.assert_array_equal(double, single)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: draws.key_words(np.arange(3)), r"one JAX key, got shape \(3,\)"),
        (lambda: draws.key_words(2**64), "key must be at most"),
        (lambda: jax.eval_shape(draws.key_words, 1), "key is traced"),
    ],
)
def test_what_is_not_one_concrete_key_is_refused(call, message):
    with refused(message):
        call()
