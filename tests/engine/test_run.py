"""`jbea.run`: its statistics, its starts, and what it refuses."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rich.progress import Progress
from support import agrees, compiling_nothing, refused

import jbea
from jbea import es


@jbea.pytree
class AR1:
    coefficient: float

    def init(self, position, key):
        return position

    def step(self, x, key):
        return self.coefficient * x + jax.random.normal(key, x.shape, x.dtype)


def test_stationary_moments_of_an_autoregression():
    def observe(x):
        return {"x": x, "square": x**2}

    result = jbea.run(AR1(0.5), 9, key=0, chains=1000, steps=600, burn_in=50, observe=observe)
    agrees(result.mean["x"], 0, cap=0.003)
    agrees(result.mean["square"], 4 / 3, cap=0.004)
    assert result.variance["x"] == pytest.approx(result.mean["square"].value, rel=1e-3)


def test_streamed_statistics_are_those_of_the_trace_even_far_from_zero():
    kernel = jbea.kernel(lambda x, key: 1e4 + jax.random.normal(key, x.shape))
    result = jbea.run(kernel, np.full(2, 1e4), key=0, chains=130, steps=700, thin=1)
    trace = result.trace["position"].astype(float)
    assert trace.shape == (130, 700, 2)
    np.testing.assert_allclose(result.chain_means["position"], trace.mean(1), rtol=0, atol=1e-5)
    np.testing.assert_allclose(result.variance["position"], trace.var((0, 1)), rtol=1e-5)
    np.testing.assert_array_equal(trace[:, -1], result.state)


@pytest.mark.parametrize("thin", [1, 7, 256, 300])
def test_the_trace_holds_every_thin_th_step_across_chunks(thin):
    result = jbea.run(COUNTER, 0, key=0, chains=3, steps=900, burn_in=5, thin=thin)
    assert result.state.dtype.kind == "i"
    np.testing.assert_array_equal(result.trace["position"][2], 5 + np.arange(thin, 901, thin))


COUNTER = jbea.kernel(lambda n, key: n + 1)


def test_draws_depend_only_on_key_chain_and_step():
    few = jbea.run(AR1(0.9), 0.0, key=3, chains=1, steps=300)
    many = jbea.run(AR1(0.9), 0.0, key=jax.random.key(3), chains=301, steps=200, burn_in=100)
    other = jbea.run(AR1(0.9), 0.0, key=4, chains=1, steps=300)
    assert few.state[0] == many.state[0] != other.state[0]
    assert len(set(many.state)) == 301


@pytest.mark.internals
def test_both_batchings_give_the_same_chains():
    kernel = es.normalized(es.xnes(10), es.sphere)
    fast, plain = (
        jbea.run(kernel, 1, key=0, chains=200, steps=10, batching=name) for name in (None, "vmap")
    )
    assert (fast.settings["batching"], plain.settings["batching"]) == ("chains_last", "vmap")
    same = np.isclose(fast.state.position, plain.state.position, atol=1e-3).all(1)
    assert same.mean() > 0.98


def test_new_constants_seeds_and_counts_do_not_compile_again():
    first = partial(jbea.run, es.chain(es.csa(3), es.ellipsoid(5)), 1.0, key=0, chains=10, steps=5)
    with pytest.raises(AssertionError, match="traced > 0 times"), compiling_nothing():
        first()
    first()
    with compiling_nothing():
        kernel = es.chain(es.csa(3, c_sigma=1, damping=2), es.ellipsoid(7), sigma=3)
        jbea.run(kernel, 2.0, key=1, chains=500, steps=700, burn_in=3)


def test_a_changed_attribute_of_a_plain_object_is_not_ignored():
    class Shift:
        by = 1.0

        def init(self, position, key):
            return position

        def step(self, x, key):
            return x + self.by

    kernel = Shift()
    for kernel.by in (2.0, 3.0):
        assert jbea.run(kernel, 0.0, key=0, chains=1, steps=2).state[0] == 2 * kernel.by


def test_pytree_positions_and_the_three_kinds_of_start():
    kernel = jbea.kernel(lambda p, key: {"a": p["a"] / 2, "b": p["b"] + 0.5})
    one = jbea.run(kernel, {"a": [4, 8], "b": 0}, key=0, chains=3, steps=2).state
    np.testing.assert_array_equal(one["a"], [[1, 2]] * 3)

    starts = {"a": np.zeros((200, 2)), "b": np.arange(200)}
    each = jbea.run(kernel, starts=starts, key=0, steps=2).state
    np.testing.assert_array_equal(each["b"], np.arange(200) + 1)

    def draw(key):
        return {"a": jnp.zeros(2), "b": jax.random.uniform(key)}

    drawn = jbea.run(kernel, starts=draw, key=0, chains=1000, steps=2).state["b"]
    assert abs(drawn.mean() - 1.5) < 4 * drawn.std() / 1000**0.5 < 0.04
    assert len(set(drawn)) > 990


def test_a_state_may_hold_more_than_the_position():
    class State(NamedTuple):
        position: jax.Array
        total: jax.Array
        last_key: jax.Array

    kernel = jbea.kernel(
        lambda s, key: State(s.position + 1.0, s.total + s.position / 2, key),
        lambda x, key: State(x, 0, key),
    )
    state = jbea.run(kernel, 1.0, key=0, chains=130, steps=2).state
    assert state.total.tolist() == [1.5] * 130
    assert state.last_key.shape == (130,)


def test_nan_never_enters_a_state_and_is_counted():
    kernel = jbea.kernel(lambda x, key: jnp.where(jax.random.bernoulli(key), jnp.nan, x + 1))
    result = jbea.run(kernel, 0.0, key=0, chains=100, steps=50)
    assert result.health["nan"] == 100 * 50 - result.state.sum() > 0


def test_frozen_chains_are_counted():
    kernel = jbea.kernel(lambda x, key: x * 1.5)
    some = jbea.run(kernel, starts=[0.0, 1.0, 0.0], key=0, steps=5)
    assert (some.health["frozen"], some.status) == (2, "ok")
    assert jbea.run(kernel, 0.0, key=0, steps=5).status == "stuck"


def test_float64_is_scoped():
    result = jbea.run(AR1(1.0), 1e12, key=0, chains=300, steps=1, dtype="float64")
    assert result.state.dtype == np.float64
    assert 0.8 < result.state.std() < 1.2
    assert jnp.zeros(()).dtype == jnp.float32


def test_progress_goes_to_standard_error(capsys):
    jbea.run(AR1(0.5), 0.0, key=0, steps=10, progress=True)
    out, err = capsys.readouterr()
    assert (out, "100%" in err) == ("", True)


def test_the_time_left_counts_the_measurement_that_is_still_to_come(monkeypatch):
    totals, reset = [], Progress.reset

    def recording(bar, task, **options):
        totals.append(options["total"])
        reset(bar, task, **options)

    monkeypatch.setattr(Progress, "reset", recording)
    options = {"key": 0, "chains": 256, "precision": 2e-4, "progress": True}
    found = jbea.expectation(AR1(0.5), 0.0, lambda x: x**2, **options)
    # No stretch is over three times all before it, so the first of 256 steps is followed by 768.
    assert totals[totals.index(256, -8) + 1] == pytest.approx(found.settings["steps"], rel=0.5)
    assert found.settings["steps"] > 20 * 768


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"chains": 0}, "chains must be a whole number of at least 1"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"chains": 10**12}, "GiB of memory"),
        ({"chains": 10**5, "steps": 10**8, "thin": 1}, "larger thin"),
        ({"start": [1, np.nan]}, "start must be finite"),
        ({"start": 1e300}, "not finite in float32"),
        ({"start": "x"}, "start must hold real numbers"),
        ({"start": None}, "give either start"),
        ({"start": None, "starts": np.zeros(3), "chains": 4}, "starts has 3 points"),
        ({"key": -1}, "key must be"),
        ({"dtype": "float16"}, "known: float32, float64"),
        ({"batching": "fast"}, "known: chains_last, vmap"),
        ({"kernel": es.xnes(3)}, "is a strategy, not a kernel"),
        ({"kernel": np.sin}, "jbea.kernel"),
        ({"kernel": jbea.kernel(lambda x, key: jnp.ones(2))}, "must keep the state's shape"),
        ({"kernel": jbea.kernel(lambda x, key: float(x))}, "cannot be traced"),
    ],
)
def test_bad_input_is_refused_in_one_line(arguments, message):
    with refused(message):
        jbea.run(**{"kernel": AR1(0.5), "start": 0.0, "key": 0} | arguments)
