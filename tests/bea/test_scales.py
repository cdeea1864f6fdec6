"""A scale has the shape of the position: a dict for a dict."""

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


@pytest.mark.parametrize("name", MAKERS)
def test_a_dict_of_scales_acts_as_their_vector(name):
    by_name, listed = (
        jbea.run(MAKERS[name](scale), START, key=0, chains=16, steps=50).state.position
        for scale in (SCALE, VECTOR)
    )
    np.testing.assert_allclose(by_name["b"], listed["b"], 1e-4)
    assert by_name["b"].std() > 30


def test_analyses_take_it_and_name_its_parts():
    kernel = bea.random_walk(log_density, SCALE)
    square = jbea.expectation(kernel, START, lambda state: state.position["b"][0] ** 2, key=0)
    agrees(square.mean, 1e4, cap=100)
    swept = jbea.sweep(
        kernel, START, "accepted", key=0, over={"b": [1e-3]}, steps=256, max_burn_in=64
    )
    assert swept.points[0].constants == {"b": 1e-3}
    assert kernel.with_constants([kernel.constants()["b"].path], [5.0]).scale == {"a": 1, "b": 5}


@pytest.mark.slow
def test_it_serves_the_coupling_and_the_verdict():
    kernels = [bea.random_walk(log_density, scale) for scale in (SCALE, VECTOR)]
    first, second = (jbea.mixing(kernel, START, key=0).mixing_time for kernel in kernels)
    assert first == second > 1
    assert jbea.ergodicity(kernels[0], START, key=0).verdict == "geometric"


@pytest.mark.parametrize("scale", [{"a": 1.0}, {"a": 1.0, "c": 1.0}, {"a": 1.0, "b": [1, 2, 3]}])
def test_another_shape_is_refused(scale):
    with refused("scale must be a number, or have the start's shape"):
        jbea.run(bea.random_walk(log_density, scale), START, key=0)


def test_an_optimum_with_other_names_is_refused():
    with refused("optimum must be a number, or have the start's shape"):
        jbea.convergence_rate(es.xnes(2), start={"a": 1, "b": 1}, optimum={"a": 0, "c": 0}, key=0)
