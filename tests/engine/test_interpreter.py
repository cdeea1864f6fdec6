"""What jbea reads off a jaxpr, and the programs that it makes by rewriting one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import refused

import jbea
from jbea import bea, es
from jbea.core.adapters.adoption import as_kernel
from jbea.core.precision import own_switches
from jbea.core.tracing import Trace, copies_in, dependence
from jbea.engine.backend import local_backend
from jbea.engine.batching.ahead import SplitStep
from jbea.engine.batching.plan import planned
from jbea.engine.batching.saturation import has_exponentials, saturated
from jbea.engine.batching.slopes import with_slopes
from jbea.engine.starts import as_starts

pytestmark = pytest.mark.internals


def plan_of(kernel, start):
    return planned(as_kernel(kernel), as_starts(start, None, 1), None, "float32", local_backend())


def test_outputs_are_followed_back_to_their_inputs_through_calls():
    def function(a, b, c):
        first, second = jax.jit(lambda x, y: (y, x + 1))(a, b)
        return first.astype(int), second * c, 7.0

    program = Trace(function, 1.0, 1.0, 1.0).program
    assert copies_in(program) == [1, None, None]
    assert dependence(program).tolist() == [[False, True, False], [True, False, True], [False] * 3]


def test_a_function_that_holds_a_traced_value_has_no_trace():
    with refused("an argument is traced"):
        jax.eval_shape(lambda c: Trace(lambda x: c * x, 1.0).out, np.ones(2))


@pytest.mark.parametrize(
    "kernel", [es.normalized(es.xnes(3), es.sphere), bea.random_walk(bea.normal_target)]
)
@own_switches()
def test_a_step_whose_draws_are_made_ahead_is_the_same_step(kernel):
    plan, setup = plan_of(kernel, np.ones(3))
    constants = jax.tree.leaves(setup.kernel)
    split = SplitStep(plan.step, len(constants))

    @jax.jit
    def both(key):
        state = jax.tree.leaves(kernel.init(np.ones(3), key))
        draws = split.draws(constants, key)
        return draws, split.rest(constants, state, draws), plan.step(constants, state, key)

    draws, ahead, whole = both(jax.random.key(0))
    assert any(x.dtype == np.float32 and x.size > 1 for x in draws)  # and not only their key
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-6), ahead, whole)


def test_of_the_copies_of_a_start_the_position_is_the_one_that_steps_change_and_read():
    def init(x, key):
        return {"a_start": x, "b_last": x, "c_now": x, "d_count": 0, "e_speed": 0.0}

    def step(s, key):
        speed = s["e_speed"] / 2 + jax.random.normal(key)
        new = {"b_last": s["c_now"], "c_now": s["c_now"] + speed, "e_speed": speed}
        return s | new | {"d_count": s["d_count"] + 1}

    assert plan_of(jbea.kernel(step, init), 1.0)[0].start_leaves == (2,)


def test_a_hidden_part_of_a_state_is_one_that_the_position_comes_to_depend_on():
    def step(s, key):
        return {"position": s["position"] + s["speed"], "speed": -s["speed"], "n": s["n"] + 1}

    kernel = jbea.kernel(step, lambda x, key: {"position": x, "speed": 1.0, "n": 0})
    assert list(plan_of(kernel, 1.0)[0].hidden.values()) == ["speed"]


def test_an_exponential_saturates_in_a_loop_too_and_only_out_of_range():
    def function(x):
        return lax.fori_loop(0, 1, lambda _, y: jnp.exp(y), x)

    assert has_exponentials(jax.make_jaxpr(function)(1.0))
    assert not has_exponentials(jax.make_jaxpr(lambda x: x**3)(1.0))
    low, usual, high = jax.jit(lambda x: saturated(function, x))(np.array([-1e3, 1, 1e3])).tolist()
    assert low > 0 and usual == pytest.approx(np.e) and high < np.inf


def test_a_value_that_is_pinned_at_zero_has_the_slope_zero():
    def curve(p):
        return (jnp.array([0.0, 4.0]) / p[0]) ** p[1]

    value, slopes = jax.jit(lambda p: with_slopes(curve, p))(np.array([1, 0.5]))
    np.testing.assert_allclose(value, [0, 2], rtol=1e-6)
    np.testing.assert_allclose(slopes, [[0, 0], [-1, 2 * np.log(4)]], rtol=1e-6)
