"""JAX's coming implementations of scans, checkpoints and custom derivatives."""

import contextlib

import jax
import jax.numpy as jnp
import pytest

import jbea
from jbea.core.tracing import Trace
from jbea.engine.batching.saturation import has_exponentials, saturated

pytestmark = [
    pytest.mark.internals,
    pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="needs the switches of JAX 0.12"),
]


def with_vjp(function):
    wrapped = jax.custom_vjp(function)
    wrapped.defvjp(lambda x: (function(x), x), lambda x, bar: jax.vjp(function, x)[1](bar))
    return wrapped


def with_jvp(function):
    wrapped = jax.custom_jvp(function)
    wrapped.defjvp(lambda primals, tangents: jax.jvp(function, primals, tangents))
    return wrapped


WRAPPERS = {"jax_remat3": jax.checkpoint, "jax_custom_vjp3": with_vjp, "jax_custom_jvp3": with_jvp}


@contextlib.contextmanager
def switched_on(*names):
    try:
        for name in names:
            jax.config.update(name, True)
        yield
    finally:
        for name in names:
            jax.config.update(name, False)


@pytest.mark.parametrize(("switch", "wrap"), WRAPPERS.items())
def test_what_a_call_holds_is_seen(switch, wrap):
    def key_of(factor):
        return Trace(wrap(lambda x: factor * jnp.exp(x)), 1.0).key

    with switched_on(switch):
        assert has_exponentials(jax.make_jaxpr(wrap(jnp.exp))(1.0))
        assert jnp.isfinite(saturated(wrap(jnp.exp), jnp.float32(1000)))
        assert key_of(2) == key_of(2) != key_of(3)


def test_a_run_is_the_same_under_all_the_switches():
    def accepted():
        density = jax.checkpoint(with_vjp(with_jvp(lambda x: -x @ x / 2)))
        found = jbea.run(jbea.mcmc.hmc(density, 1.2, 3), [1.0, 1.0], key=0, chains=16, steps=8)
        return found.mean["accepted"].value

    with switched_on("jax_scan3", *WRAPPERS):
        found = accepted()
        assert jax.config.jax_scan3
    assert found == accepted()
