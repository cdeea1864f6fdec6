"""Compiled programs are keyed on what a function computes, wherever it finds its numbers."""

import dataclasses
from types import SimpleNamespace

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import compiling_nothing

import jbea
from jbea import bea, es

pytestmark = pytest.mark.internals

CENTRE = 1.0
MALA = None


def end(kernel):
    return float(jbea.run(kernel, 0.0, key=0, chains=2, steps=1, batching="vmap").state[0])


def test_a_change_anywhere_is_seen_by_a_kernel_that_was_made_before_it(monkeypatch):
    table, array, whole, holder = (
        {"shift": 0.0, "n": 0},
        np.zeros(1, "float32"),
        0,
        SimpleNamespace(by=0),
    )

    def helper():
        return CENTRE + whole + holder.by

    kernel = jbea.kernel(
        lambda x, key: x + helper() + table["shift"] + table["n"] + jnp.sum(x + array)
    )
    assert end(kernel) == 1
    monkeypatch.setitem(globals(), "CENTRE", 2.0)
    assert end(kernel) == 2
    table["shift"] = 10.0
    assert end(kernel) == 12
    array += 100
    assert end(kernel) == 112
    whole = 1000
    assert end(kernel) == 1112
    table.update(shift=jnp.array(20.0), unused=jax.random.key(0))
    assert end(kernel) == 1122
    table["n"], holder.by = 3, 4
    assert end(kernel) == 1129


def test_an_array_that_changes_after_it_was_compiled_in_spoils_no_other_kernel():
    ones = np.ones(700, "float32")  # the compiler shares an array that is aligned to 64 bytes
    first, second = ones[-ones.ctypes.data % 64 // 4 :][:600].reshape(2, 300)
    kernels = [jbea.kernel(lambda x, key, a=a: x + jnp.sum(x + a)) for a in (first, second)]
    assert end(kernels[0]) == 300
    first *= 2
    assert [end(kernel) for kernel in kernels[::-1]] == [300, 600]


def test_a_rebound_global_sampler_takes_its_new_step_size(monkeypatch):
    kernel = jbea.kernel(lambda s, key: MALA.step(key, s)[0], lambda x, key: MALA.init(x))
    for size in (0.5, 0.001):
        monkeypatch.setitem(globals(), "MALA", blackjax.mala(bea.normal_target, size))
        found = jbea.run(kernel, 0.0, key=0, chains=4096, steps=1, batching="vmap").state.position
        assert found[found != 0].std() == pytest.approx((2 * size) ** 0.5, rel=0.15)


def test_methods_and_registered_classes_are_read_anew(monkeypatch):
    @jax.tree_util.register_dataclass
    @dataclasses.dataclass
    class Shift:
        by: float
        label: str = "a leaf that is no number"

        def __call__(self, x, key):
            return x + self.size()

        def size(self):
            return self.by

    kernel = jbea.kernel(shift := Shift(1.0))
    assert end(kernel) == 1
    shift.by = 2.0
    assert end(kernel) == 2
    monkeypatch.setattr(Shift, "size", lambda self: -self.by)
    assert end(kernel) == -2


def test_probes_and_solvers_see_a_change_too():
    options = {"power": 2, "centre": 1.0}

    def f(x):
        return jnp.sum(jnp.abs(x - options["centre"]) ** options["power"])

    def found():
        degree = jbea.scaling_invariance(f, 1, key=0, optimum=options["centre"]).degree
        return degree, jbea.minimize(f, [0.0], key=0, goal=1e9).value

    assert found() == (2, 1)
    options.update(power=3, centre=2.0)
    assert found() == (3, 8)


def test_the_same_computation_compiles_once_whatever_function_holds_it():
    calls = []

    def step(x, key):
        calls.append(x)
        return jax.nn.relu(x) + 7

    assert end(jbea.kernel(step)) == 7
    with compiling_nothing():
        assert end(jbea.kernel(step)) == end(jbea.kernel(lambda y, _: jax.nn.relu(y) + 7)) == 7


def test_a_users_own_constants_compile_nothing():
    @jbea.pytree
    class Scaled:
        unit: float

        def __call__(self, x):
            return es.sphere(x / self.unit)

    assert jbea.scaling_invariance(Scaled(1.0), 2, key=0).degree == 2
    with compiling_nothing():
        assert jbea.scaling_invariance(Scaled(3.0), 2, key=0).degree == 2


def body(index, x):
    return x + CENTRE


@jax.jit
def jitted(x):
    return 10 * CENTRE * x


def test_a_change_is_seen_inside_what_jax_itself_remembers(monkeypatch):
    kernel = jbea.kernel(lambda x, key: jitted(jax.lax.fori_loop(0, 2, body, x)))
    assert end(kernel) == 20
    monkeypatch.setitem(globals(), "CENTRE", 2.0)
    assert end(kernel) == 80


def test_a_class_from_exec_is_not_taken_for_a_built_in():
    source = "class Own:\n init = lambda self, x, key: x\n step = lambda self, x, key: x + shift"
    exec(source, names := {"shift": 1.0})
    kernel = jbea.pytree(names["Own"])()
    for shift in (1.0, 2.0):
        names["shift"] = shift
        assert jbea.run(kernel, 0.0, key=0, chains=1, steps=1).state[0] == shift


def test_a_numpy_array_keeps_its_digits_after_a_run_in_float32():
    """JAX hands out an array's first conversion for as long as anything holds that."""
    centre = np.array([1 + 1e-10, 2.0])

    def step(x, key):
        return jax.lax.fori_loop(0, 2, lambda _, y: y * 0 + centre, x) * 0.5 + 0.5 * centre

    for dtype in ("float32", "float64", "float32"):
        found = jbea.run(jbea.kernel(step), np.zeros(2), key=0, chains=2, steps=1, dtype=dtype)
        assert found.state.dtype == dtype and np.all(found.state == centre.astype(dtype))
