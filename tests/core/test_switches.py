"""JAX's own switches, which users set for their own code."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import agrees

import jbea
from jbea import bea, es, mcmc
from jbea.core.tracing import public

WALK = bea.random_walk(lambda x: jnp.sum(jnp.log(x) - x))  # NaN below 0
SWITCHES = {
    "jax_disable_jit": True,
    "jax_debug_nans": True,
    "jax_debug_infs": True,
    "jax_numpy_rank_promotion": "raise",
    "jax_numpy_dtype_promotion": "strict",
    "jax_transfer_guard": "disallow",
    "jax_debug_key_reuse": True,
    "jax_legacy_prng_key": "error",
}


@contextlib.contextmanager
def switched_on(*names):
    """For all threads, as the environment would set them."""
    before = {name: jax.config.values[name] for name in names}
    try:
        for name in names:
            jax.config.update(name, SWITCHES[name])
        yield
        assert all(jax.config.values[name] == SWITCHES[name] for name in names)
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


def reuse_a_key():
    key = jax.random.key(0)
    return jax.random.bits(key) + jax.random.bits(key)


FORBIDDEN = {
    "jax_debug_nans": lambda: jax.jit(lambda x: jnp.log(x))(-1.0),
    "jax_debug_infs": lambda: jax.jit(lambda x: jnp.log(x))(0.0),
    "jax_numpy_rank_promotion": lambda: jnp.ones((2, 2)) + jnp.ones(2),
    "jax_numpy_dtype_promotion": lambda: jnp.ones(2) + jnp.ones(2, int),
    "jax_transfer_guard": lambda: jnp.sin(np.ones(2)),
    "jax_debug_key_reuse": reuse_a_key,
}


@pytest.mark.internals
@pytest.mark.parametrize("name", FORBIDDEN)
def test_a_public_call_suspends_a_switch_and_leaves_it_set(name):
    with switched_on(name):
        with pytest.raises((ArithmeticError, RuntimeError, TypeError, ValueError)):
            FORBIDDEN[name]()
        public(FORBIDDEN[name])()


def fitted_slope():
    x = np.arange(6.0)
    line = bea.regression(lambda p, x: p["a"] * x, x, 2 * x + (-1) ** x / 8, {"a": (-9, 9)})
    return jbea.fit(line, key=0, population=64).parameters["a"].value


ANSWERS = {
    "run": lambda: jbea.run(WALK, 1.0, key=0, chains=300, steps=50).mean["position"].value,
    "rate": lambda: jbea.convergence_rate(es.xnes(2), key=0, chains=256, steps=64).rate.value,
    "fit": fitted_slope,
    "minimize": lambda: jbea.minimize(es.sphere, [1.0, 2.0], key=0, budget=300).value,
}


@pytest.mark.parametrize(
    "question",
    ["run", *(pytest.param(name, marks=pytest.mark.slow) for name in ("rate", "fit", "minimize"))],
)
def test_the_switches_change_no_answer(question):
    with switched_on(*SWITCHES):  # first, so that they meet the tracing too
        found = ANSWERS[question]()
    assert found == ANSWERS[question]()


def test_a_function_that_is_first_met_without_jit_is_compiled():
    kernel = jbea.kernel(lambda x, key: 0.37 * x + 1 + jax.random.normal(key))
    with jax.disable_jit():
        found = jbea.expectation(kernel, 0.0, key=0)
    agrees(found.mean, 1 / 0.63, cap=0.01)


PLANE = bea.Model(bea.normal(np.zeros(2)), [1.0, 2.0], lambda p, y: -jnp.sum((p - y) ** 2))
KERNELS = {name: es.normalized(make(2), es.sphere) for name, make in es.STRATEGIES.items()} | {
    "active": es.chain(es.cma(2, active=True), es.ellipsoid(rotated=True)),
    "weights": es.chain(es.csa(2, weights=np.array([0.7, 0.3])), es.noisy(es.star(), 0.1)),
    "walk": bea.random_walk(bea.normal_target, np.array([1.0, 2.0])),
    "ula": mcmc.ula(bea.normal_target, 0.1, preconditioner=np.eye(2)),
    "mixture": mcmc.mixture([mcmc.barker(PLANE, 0.1), mcmc.hmc(PLANE, 0.1, 2, preconditioner=2)]),
    "gibbs": mcmc.gibbs(mcmc.mala(PLANE, 0.1), lambda x, key: jax.random.normal(key, x.shape)),
    "annealed": bea.annealed(PLANE, bea.geometric()),
    "incremental": bea.incremental(PLANE),
    "single_chain": bea.single_chain(PLANE),
    "canonical": bea.canonical(PLANE, population=16),
    "optimizing": bea.canonical(PLANE, population=16, variation=("prior", "crossover", "mutation")),
}


def strictly_traced(kernel):
    """The shape of the position after two steps. JAX makes both checks while it traces."""

    def two_steps(key):
        first, second, third = jax.random.split(key, 3)
        state = kernel.init(jnp.ones(2), first)
        return kernel.step(kernel.step(state, second), third).position

    with jax.numpy_rank_promotion("raise"), jax.debug_key_reuse(True):
        return jax.jit(two_steps).trace(jax.random.key(0)).out_info.shape


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_steps_in_a_users_own_strict_program(name):
    assert strictly_traced(KERNELS[name]) == (2,)


def test_such_a_program_would_refuse_a_kernel_that_reuses_its_key():
    def step(state, key):
        return state._replace(position=jax.random.normal(key, (2,)) + jax.random.uniform(key))

    twice = jbea.kernel(step, KERNELS["walk"].init)
    with pytest.raises(jax.errors.KeyReuseError):
        strictly_traced(twice)
