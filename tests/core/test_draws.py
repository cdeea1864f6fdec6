"""Keys, and the normal draws that every built-in kernel makes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import refused

import jbea
from jbea.core import draws
from jbea.core.box_muller import cosine, radius
from jbea.core.generators import splitmix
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


def test_neighbouring_chains_and_steps_draw_independently():
    kernel = jbea.kernel(lambda x, key: draws.normal(key, x.shape, x.dtype))
    trace = jbea.run(kernel, np.zeros(4), key=0, chains=1024, steps=256, thin=1).trace
    x = trace["position"].astype(float)
    for first, second in [(x[1:], x[:-1]), (x[:, 1:], x[:, :-1]), (x[1:, :-1], x[:-1, 1:])]:
        for a, b in [(first, second), ((first**2 - 1) / 2**0.5, (second**2 - 1) / 2**0.5)]:
            count = a[..., 0].size
            correlations = np.einsum("csi,csj->ij", a, b) / count
            assert np.abs(correlations).max() < 4 / count**0.5 < 0.01


def test_splitmix_gives_its_published_outputs():
    high, low = jax.jit(splitmix)(np.uint32(0), np.uint32(1234567), np.arange(3, dtype="uint32"))
    outputs = [int(a) * 2**32 + int(b) for a, b in zip(high, low, strict=True)]
    assert outputs == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def test_box_muller_is_exact_to_float32_from_the_centre_to_the_last_tail():
    edges = np.array([0, 1, 2**29, 2**30 - 1, 2**30, 2**31, 3 * 2**30, 2**32 - 1], "uint32")
    words = np.random.default_rng(0).integers(0, 2**32, (2, 2**18), "uint32")
    words[0] >>= np.arange(2**18, dtype="uint32") % 32
    high, low = np.hstack([words, np.reshape(np.meshgrid(edges, edges), (2, -1))])
    u = ((high >> 1) + (low % 512 + 0.5) / 512) / 2**31
    exact, eps = np.sqrt(-2 * np.log(u.astype("float32").astype(float))), np.finfo("float32").eps
    # Near u = 1, rounding it twice to float32 moves the square of the radius by up to 2 eps.
    squares = np.asarray(jax.jit(radius)(high, low), float) ** 2
    np.testing.assert_allclose(squares, exact**2, rtol=4 * eps, atol=2 * eps)
    assert exact.max() > 7.5
    angles = 2 * np.pi * (low | 1) / 2**32
    np.testing.assert_allclose(jax.jit(cosine)(low), np.cos(angles), rtol=3 * eps, atol=1e-14)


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
