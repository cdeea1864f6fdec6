"""In float64 work a callback gets and returns 64-bit numbers, on whichever thread it runs."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback

import jbea
from jbea.engine.batching.callbacks import _OnWords
from jbea.engine.batching.once import probe

pytestmark = pytest.mark.internals
TINY = 2.0**-40  # which float32 loses beside 1


def nudged(x, method="expand_dims"):
    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax.pure_callback(lambda x: jnp.asarray(x) + TINY, shape, x, vmap_method=method)


def test_the_hosts_side_needs_no_switch_on_its_thread():
    wide = (np.dtype("float64"),)
    host, words = _OnWords(lambda x: [x + TINY], wide, wide), np.ones((3, 1)).view("uint32")
    with ThreadPoolExecutor(1) as pool:
        (found,) = pool.submit(host, words).result()
    assert (found.view("float64") == 1 + TINY).all()


def test_every_type_crosses_unchanged_from_inside_a_loop():
    given = np.float64(1 + TINY), np.array([2**40 + 1]), np.array([[1 + TINY + 2j]]), np.int8(3)

    def echo(*args):
        shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in args]
        return tuple(io_callback(lambda *args: args, shapes, *args))

    found = probe(lambda args: lax.fori_loop(0, 2, lambda _, args: echo(*args), args))(given)
    assert all(
        a.dtype == b.dtype and np.array_equal(a, b) for a, b in zip(found, given, strict=True)
    )


@pytest.mark.parametrize(
    "step",
    [
        nudged,
        lambda x: nudged(x, "sequential"),
        jax.custom_batching.sequential_vmap(lambda x: nudged(x)),
    ],
)
def test_chains_keep_what_a_callback_adds_below_the_precision_of_float32(step):
    kernel = jbea.kernel(lambda x, key: step(x))
    found = jbea.run(
        kernel, 1.0, key=0, chains=256, steps=3, dtype="float64", observe=lambda x: (x - 1) / TINY
    )
    assert found.mean.value == 2
