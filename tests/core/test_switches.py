"""JAX's own switches, which users set for their own code."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import agrees

import jbea
from jbea import bea, es, mcmc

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


def answers():
    x = np.arange(6.0)
    line = bea.regression(lambda p, x: p["a"] * x, x, 2 * x + (-1) ** x / 8, {"a": (-9, 9)})
    return [
        jbea.run(WALK, 1.0, key=0, chains=300, steps=50).mean["position"].value,
        jbea.convergence_rate(es.xnes(2), key=0, chains=256, steps=64).rate.value,
        jbea.fit(line, key=0, population=64).parameters["a"].value,
        jbea.minimize(es.sphere, [1.0, 2.0], key=0, budget=300).value,
    ]


@pytest.mark.parametrize("name", SWITCHES)
def test_a_switch_changes_no_answer_and_stays_set(name):
    expected, before = answers(), jax.config.values[name]
    jax.config.update(name, SWITCHES[name])  # for all threads, as the environment would
    try:
        assert answers() == expected and jax.config.values[name] == SWITCHES[name]
    finally:
        jax.config.update(name, before)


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


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_steps_in_a_users_own_strict_program(name):
    def two_steps(key):
        first, second, third = jax.random.split(key, 3)
        state = KERNELS[name].init(jnp.ones(2), first)
        return KERNELS[name].step(KERNELS[name].step(state, second), third).position

    with jax.numpy_rank_promotion("raise"), jax.debug_key_reuse(True):
        assert np.isfinite(jax.jit(two_steps)(jax.random.key(0))).all()
