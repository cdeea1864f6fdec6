"""Floating point is no evidence. The known answers are those of Roberts and Tweedie (1996)."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbea
from jbea import bea
from jbea.engine.batching.saturation import saturated


def quartic(x):
    return -jnp.sum(x**4)


def wrapped(sampler, log_density):
    return jbea.kernel(
        lambda state, key: sampler.step(key, state)[0],
        lambda x, key: sampler.init(x),
        log_density=log_density,
    )


def test_only_an_overflow_that_matters_changes_under_saturation():
    def three(x):
        looped = jax.lax.fori_loop(0, 2, lambda _, y: jnp.log1p(jnp.exp(y)), x)
        return looped, jnp.minimum(1, jnp.exp(x)), jax.nn.softplus(x)

    with jax.enable_x64():
        plain, bounded = np.array([three(800.0), saturated(three, 800.0)])
        assert np.array(saturated(three, 3.0)) == pytest.approx(np.array(three(3.0)))
    assert plain.tolist() == [np.inf, 1, 800] and bounded[1:].tolist() == [1, 800]
    assert 600 < bounded[0] < 709


def test_mala_on_a_light_tail_freezes():
    mala = pytest.importorskip("blackjax").mala(quartic, 0.2)
    found = jbea.ergodicity(wrapped(mala, quartic), [0.5], key=0)
    assert found.verdict == "not_geometric" and "chance of moving tends to 0" in found.message


@pytest.mark.parametrize("slope", [jax.grad(quartic), lambda x: -2 * jnp.sinh(x), lambda x: x])
def test_a_chain_that_runs_off_is_transient(slope):
    def ula(x, key):
        return x + 0.1 * slope(x) + 0.2**0.5 * jax.random.normal(key, x.shape)

    found = jbea.ergodicity(jbea.kernel(ula), [0.5], key=0)
    assert found.verdict == "not_geometric" and "transient" in found.message
    assert not found.parts["drift"].holds


def test_an_overflow_inside_a_sampler_is_named_with_its_radius():
    barker = pytest.importorskip("blackjax").barker(bea.normal_target, 1.0)
    found = jbea.ergodicity(wrapped(barker, bea.normal_target), [0.5], key=0)
    radius = found.parts["drift"].overflow_radius
    assert found.verdict == "geometric"
    # A fixed BlackJAX has none. Else exp(z x) overflows at 709 / z, for steps z of up to 3.
    assert radius is None or (200 < radius < 1000 and f"radius {radius:.3g}" in found.message)


def logarithm(density):
    """Some versions of the compiler would cancel it against the exponential."""
    return jnp.log(jax.lax.optimization_barrier(density))


def test_a_density_that_underflows_has_no_bounded_support():
    def stretched(x):
        return logarithm(jnp.exp(-((1 + x**2) ** 0.3)))

    found = jbea.ergodicity(bea.random_walk(stretched, 2.0), 0.0, key=0)
    assert found.verdict == "not_geometric" and "heavier than any exponential" in found.message
    assert 2e4 < found.parts["tails"].overflow_radius < 2e5  # 709^(1 / 0.6) is 56,000


def test_probes_outside_an_unknown_support_refute_nothing():
    def step(x, key):
        y = x + 0.3 * jax.random.normal(key)
        return jnp.where(abs(y) < 1, y, x)

    unknown = jbea.ergodicity(jbea.kernel(step), 0.0, key=0)
    assert unknown.verdict == "inconclusive" and "log_density" in unknown.message
    known = jbea.kernel(step, log_density=lambda x: jnp.where(abs(x) < 1, 0, -jnp.inf))
    assert jbea.ergodicity(known, 0.0, key=0).verdict == "geometric"


@pytest.mark.parametrize("known", [True, False])
def test_a_power_that_underflows_hides_no_heavy_tail(known):
    def student(x):
        return logarithm((1 + x**2 / 100) ** -50.5)

    def step(x, key):
        first, second = jax.random.split(key)
        y = x + 2 * jax.random.normal(first)
        return jnp.where(jnp.log(jax.random.uniform(second)) < student(y) - student(x), y, x)

    found = jbea.ergodicity(jbea.kernel(step, log_density=student if known else None), 0.5, key=0)
    assert found.verdict != "geometric"
    assert 1e4 < found.parts["drift"].overflow_radius < 2.2e4  # the power is 1e-308 at 11,000
