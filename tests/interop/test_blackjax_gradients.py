"""The count of gradients is that of the evaluations which a step makes."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax

from jbea import interop
from jbea.core.precision import own_switches
from jbea.interop.blackjax_gradients import counting_gradients, marked

pytestmark = pytest.mark.internals
slope = jax.grad(lambda x: marked(-(x**2) / 2))


def halved(x):
    return x + slope(x) / 2


@pytest.mark.parametrize(
    ("step", "gradients"),
    [
        (lambda x: jax.jit(halved)(halved(x)), 2),
        (lambda x: lax.fori_loop(0, 5, lambda _, x: halved(x), x), 5),
        (lambda x: lax.while_loop(lambda x: x > 1, halved, x), 3),
        (lambda x: lax.cond(x > 0, lambda: halved(halved(x)), lambda: x), 2),
        (lambda x: jax.vmap(halved)(x * jnp.ones(7)).sum(), 7),
        (jax.grad(jax.jit(lambda x: marked(-(x**2) / 2))), 1),
    ],
)
def test_gradients_are_counted_through_calls_loops_and_branches(step, gradients):
    found, health = counting_gradients(step, jnp.float32(8))
    assert found == step(8.0) and health == {"gradients": gradients}


def test_a_count_is_right_or_absent():
    assert counting_gradients(marked, 8.0)[1] == {}
    tested = counting_gradients(lambda x: lax.while_loop(lambda x: slope(x) < -1, halved, x), 8.0)
    assert tested == (1, {"uncounted_gradients": 1})


@own_switches()
def test_the_iterations_of_an_implicit_integrator_are_counted():
    blackjax, calls = pytest.importorskip("blackjax"), []

    def backward(x, cotangent):
        jax.debug.callback(lambda _: calls.append(1), x)
        return (-cotangent * x,)

    density = jax.custom_vjp(lambda x: -x @ x / 2)
    density.defvjp(lambda x: (-x @ x / 2, x), backward)
    kernel = interop.from_blackjax(blackjax.rmhmc, density, 0.5, jnp.ones(2), 4)
    first = kernel.init(jnp.ones(2), jax.random.key(0))
    jax.effects_barrier()
    calls.clear()
    counted = int(jax.jit(kernel.step)(first, jax.random.key(1)).health["gradients"])
    jax.effects_barrier()
    assert counted == len(calls) > 3 * 4
