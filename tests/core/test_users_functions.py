"""Mistakes that JAX would let pass with a wrong number."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbea
from jbea import bea, es


@pytest.mark.internals
@pytest.mark.parametrize(
    ("f", "index"),
    [
        (lambda x: x[0] ** 2 + x[2] ** 2, 2),
        (lambda x: jnp.abs(x)[-3], -3),
        (lambda x: jnp.sum(x[np.array([0, 4])] ** 2), 4),
        (lambda x: jnp.outer(x, x)[1, 2], 2),
        (jax.jit(lambda x: x[5] ** 2), 5),
    ],
)
def test_an_index_past_the_end_is_refused(f, index):
    for call in (
        lambda: jbea.convergence_rate(es.xnes(2), f, key=0),
        lambda: jbea.minimize(f, [1.0, 1.0], key=0),
        lambda: jbea.run(bea.random_walk(f), [1.0, 1.0], key=0),
        lambda: jbea.run(jbea.kernel(lambda x, key: x + f(x)), [1.0, 1.0], key=0),
    ):
        with pytest.raises(jbea.InputError, match=f"index {index} of an array of 2"):
            call()


@pytest.mark.internals
def test_indices_inside_the_array_pass():
    def step(x, key):
        return jnp.stack([x[-2], x[np.array([1, -1])].sum() + x[1:9].sum()])

    found = jbea.run(jbea.kernel(step), [1.0, 2.0], key=0, chains=2, steps=1)
    np.testing.assert_array_equal(found.state[0], [1, 6])


@pytest.mark.internals
def test_numpy_random_numbers_are_refused():
    random = np.random.default_rng(0)

    @jbea.pytree
    class Keyless(type(es.xnes(2))):
        __module__ = __name__

        def ask(self, state, key):
            draws = random.standard_normal((self.population, 2))
            return state.mean + state.sigma * draws, state._replace(draws=jnp.asarray(draws))

    for call in (
        lambda: jbea.run(jbea.kernel(lambda x, key: x / 2 + random.normal()), 0.0, key=0),
        lambda: jbea.convergence_rate(es.xnes(2), lambda x: x @ x * random.lognormal(), key=0),
        lambda: jbea.convergence_rate(Keyless(**vars(es.xnes(2))), es.sphere, key=0),
    ):
        with pytest.raises(jbea.InputError, match="changes from call to call"):
            call()


def test_minimize_calls_a_function_with_its_own_noise_on_the_host():
    random = np.random.default_rng(0)
    found = jbea.minimize(lambda x: x @ x + random.normal(), [1.0, 1.0], key=0, budget=50)
    assert found.settings["host"]


def test_an_error_names_its_line():
    with pytest.raises(jbea.InputError, match=r"ZeroDivision.*test_users_functions.py, line \d+"):
        jbea.convergence_rate(es.xnes(2), lambda x: 1 / 0, key=0)
