"""A user's coupling is tested before its meeting times bound anything."""

import jax
import jax.numpy as jnp
import pytest

import jbea

SD = 0.2**0.5


def step(x, key):
    return 0.9 * x + SD * jax.random.normal(key)


def reflected(x, y, key):
    first, second = jax.random.split(key)
    z, gap = jax.random.normal(first), 0.9 * (x - y) / SD
    meet = jnp.log(jax.random.uniform(second)) < (z**2 - (z + gap) ** 2) / 2
    return 0.9 * x + SD * z, jnp.where(meet, 0.9 * x + SD * z, 0.9 * y - SD * z)


def snapping(x, y, key):
    x, y = step(x, key), step(y, key)
    return x, jnp.where(abs(x - y) < 0.1, x, y)


def cooler(x, y, key):
    return tuple(0.97 * each for each in reflected(x, y, key))


def test_a_true_coupling_gives_the_exact_mixing_time_or_a_little_more():
    assert (
        57 <= jbea.mixing(jbea.kernel(step, coupled_step=reflected), 10.0, key=0).mixing_time < 62
    )


@pytest.mark.parametrize("coupled", [snapping, cooler])
def test_a_side_with_another_law_is_refused(coupled):
    found = jbea.mixing(jbea.kernel(step, coupled_step=coupled), 10.0, key=0)
    assert (found.status, found.mixing_time) == ("invalid_coupling", None)
    assert coupled is cooler or "second chain" in found.message


@pytest.mark.slow
def test_equal_positions_are_no_meeting_while_the_states_differ():
    def held(state, key):
        first, second = jax.random.split(key)
        side = jnp.where(jax.random.bernoulli(first, 1e-9), -state["side"], state["side"])
        return {"position": jax.random.normal(second) + 9 * (side != state["side"]), "side": side}

    def init(x, key):
        return {"position": x, "side": jax.random.rademacher(key, ())}

    kernel = jbea.kernel(held, init, coupled_step=lambda x, y, key: (held(x, key), held(y, key)))
    found = jbea.mixing(kernel, 0.0, key=0, steps=64)
    assert found.status == "stuck" and "`side` is not" in found.message
