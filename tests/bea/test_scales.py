"""A scale has the shape of the position: a dict for a dict."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import agrees, refused

import jbea
from jbea import bea, es

START = {"a": 0.0, "b": np.zeros(2)}
SCALE, VECTOR = {"b": 100.0, "a": 1.0}, [1.0, 100.0, 100.0]


def log_density(p):
    return -(p["a"] ** 2 + jnp.sum((p["b"] / 100) ** 2)) / 2


MODEL = bea.Model(bea.normal(START, 1e3), [0.0], lambda p, row: log_density(p))
MAKERS = {
    "random_walk": lambda scale: bea.random_walk(log_density, scale),
    "annealed": lambda scale: bea.annealed(lambda p: -log_density(p), 1.0, scale=scale),
    "incremental": lambda scale: bea.incremental(MODEL, scale=scale, proposal="normal"),
}


def keys():
    return jax.random.split(jax.random.key(0), 256)


@pytest.mark.parametrize("name", MAKERS)
def test_a_dict_of_scales_acts_as_their_vector(name):
    @jax.jit
    def moved(kernel, keys):
        state = kernel.init(START, jax.random.key(0))
        return jax.vmap(lambda key: kernel.step(state, key).position)(keys)

    by_name, listed = (moved(MAKERS[name](scale), keys()) for scale in (SCALE, VECTOR))
    np.testing.assert_allclose(by_name["b"], listed["b"], 1e-4)
    assert np.std(np.asarray(by_name["b"])) > 30


def test_it_serves_the_coupling_and_the_probes_of_a_verdict():
    @jax.jit
    def coupled(kernel, keys):
        pair = [kernel.init(x, jax.random.key(0)) for x in (START, {"a": 1.0, "b": np.ones(2)})]
        return jax.vmap(lambda key: kernel.coupled_step(*pair, key)[1].position)(keys)

    kernels = [bea.random_walk(log_density, scale) for scale in (SCALE, VECTOR)]
    by_name, listed = (coupled(kernel, keys()) for kernel in kernels)
    np.testing.assert_allclose(by_name["b"], listed["b"], 1e-4)
    assert kernels[0].stride().max() == max(VECTOR)


def test_analyses_take_it_and_name_its_parts():
    kernel = bea.random_walk(log_density, SCALE)
    swept = jbea.sweep(
        kernel, START, lambda state: state.position["b"][0] ** 2, key=0, over={"b": [150]}
    )
    agrees(swept.points[0].mean, 1e4, cap=100)
    assert swept.points[0].constants == {"b": 150}
    assert kernel.with_constants([kernel.constants()["b"].path], [5.0]).scale == {"a": 1, "b": 5}


@pytest.mark.parametrize("scale", [{"a": 1.0}, {"a": 1.0, "c": 1.0}, {"a": 1.0, "b": [1, 2, 3]}])
def test_another_shape_is_refused(scale):
    with refused("scale must be a number, or have the start's shape"):
        jbea.run(bea.random_walk(log_density, scale), START, key=0)


def test_an_optimum_with_other_names_is_refused():
    with refused("optimum must be a number, or have the start's shape"):
        jbea.convergence_rate(es.xnes(2), start={"a": 1, "b": 1}, optimum={"a": 0, "c": 0}, key=0)
