"""Users' objects: the optional members work, and a field that only shares a name means nothing."""

import dataclasses
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import Best, agrees, refused

import jbea
from jbea import es
from jbea.analysis.rate.problem import problem_of
from jbea.core.adapters.adoption import as_kernel, as_strategy
from jbea.core.adapters.functions import noise_of, scalar_function
from jbea.core.tracing import Trace
from jbea.es.resizing import resized


@jbea.pytree
class Namesakes:
    """An AR(1) chain about `position`, with the variance proposal^2 / (1 - strategy^2)."""

    strategy: float = 0.5
    proposal: float = 1.0
    position: float = 3.0
    target: float = 0.0
    observe: str = jbea.static(default="no method")
    log_density: str = jbea.static(default="nor this")

    def init(self, position, key):
        return position

    def step(self, x, key):
        noise = self.proposal * jax.random.normal(key)
        return self.position + self.strategy * (x - self.position) + noise


def test_fields_that_mean_something_else_are_constants_like_any_other():
    over = {"strategy": [0.2, 0.6], "proposal": [2], "position": [1]}
    found = jbea.sweep(Namesakes(), 0.0, lambda x: x**2, key=0, over=over, steps=2000)
    for point, truth in zip(found.points, (1 + 4 / 0.96, 1 + 4 / 0.64), strict=True):
        agrees(point.mean, truth, cap=0.03)
    assert "Sweep of Namesakes" in repr(found)


def test_they_claim_nothing_that_could_turn_a_verdict():
    kernel = as_kernel(Namesakes())
    assert (
        kernel.log_density
        is kernel.proposal_facts()
        is kernel.strategy_parts()
        is kernel.stride()
        is None
    )
    assert kernel.position(7.0) == 7 and kernel.observe(7.0) == {"position": 7}


def holding(**members):
    """An AR(1) chain with the variance 4 / 3, and other members."""

    class Holding:
        def init(self, position, key):
            return position

        def step(self, x, key):
            return self.rho * x + jax.random.normal(key)

    vars(kernel := Holding()).update(rho=0.5, **members)
    return kernel


def test_a_kernel_that_only_holds_a_strategy_is_not_its_chain():
    kernel = holding(strategy=es.xnes(2), objective=es.sphere, optimum=0.0, sigma=1.0)
    assert as_kernel(kernel).constants()["rho"].own
    agrees(jbea.geometric_rate(kernel, 0.0, key=0).at_least, 0.5, cap=0.01)


def test_members_of_another_type_mean_nothing():
    proposal = SimpleNamespace(kind="independent", propose=lambda key: jax.random.normal(key))
    odd = {"homogeneous": 0.0, "batched": np.ones(3), "proposal": proposal}
    kernel = as_kernel(holding(**odd, log_proposal=lambda x, y: -(y**2) / 2))
    assert kernel.homogeneous and kernel.batched and kernel.proposal_facts() is None


def test_a_density_of_the_field_position_makes_that_the_position():
    kernel = jbea.kernel(lambda state, key: state, log_density=lambda x: -jnp.sum(x**2))
    assert jbea.tails(kernel, {"position": 1.0, "count": 0.0}, key=0).holds


def test_a_coordinate_named_position_is_only_a_coordinate():
    def step(state, key):
        noise = jax.random.normal(key, (2,))
        return {"position": noise[0], "velocity": 0.8 * state["velocity"] + noise[1]}

    start = {"position": 0.0, "velocity": 0.0}
    found = jbea.expectation(jbea.kernel(step), start, lambda x: x["velocity"] ** 2, key=0)
    agrees(found.mean, 1 / (1 - 0.8**2), cap=0.01)


class Wrapper:
    """Forwards every member of a built-in chain, as a user's logging wrapper would."""

    def __init__(self, inner, pull=1.0):
        self.inner, self.pull = inner, pull

    def __getattr__(self, name):
        return getattr(vars(self).get("inner"), name)

    def step(self, state, key):
        state = self.inner.step(state, key)
        return state._replace(position=self.pull * state.position)


def test_a_wrapped_chain_gets_the_theorems_of_a_strategy_only_if_it_steps_as_one():
    inner = es.normalized(es.one_plus_one(2), es.sphere)
    assert problem_of(as_kernel(Wrapper(inner)), None).kernel.strategy is inner.strategy
    with refused("is no normalized chain"):
        jbea.stationary_distribution(Wrapper(inner, 0.9), key=0)
    known = as_kernel(Wrapper(inner)).constants()
    assert [name for name in known if known[name].own] == ["kappa", "target_success", "pull"]


def test_a_wrapped_objective_keeps_its_noise():
    class Logged(Wrapper):
        def __call__(self, *args):
            return self.inner(*args)

    f = es.noisy(es.sphere, 1.0)
    plain, wrapped = (es.normalized(es.xnes(4), each) for each in (f, Logged(f)))
    key = jax.random.key(0)
    state = jax.eval_shape(lambda key: plain.init(1.0, key), key)
    assert noise_of(Logged(f)) == noise_of(f) is not None
    assert Trace(wrapped.step, state, key).key == Trace(plain.step, state, key).key


def test_a_subclass_stays_itself_at_another_size_and_a_wrapper_is_refused():
    @jbea.pytree
    class Slower(type(es.xnes(4))):
        brake: float

    own = Slower(**dataclasses.asdict(es.xnes(4, c_m=0.5)), brake=0.25)
    larger = resized(as_strategy(own), {"population": 30}).given()
    assert own.constructor is es.xnes and type(larger) is Slower
    assert (larger.population, larger.c_m, larger.brake) == (30, 0.5, 0.25)
    assert np.array_equal(larger.weights, es.xnes(4, population=30).weights)
    with refused("cannot be resized"):
        jbea.sweep(Wrapper(es.xnes(4)), key=0, over={"population": [30]})


def test_the_optional_members_of_a_kernel():
    class Counting:
        batched, homogeneous = False, False

        def draw_start(self, key):
            return jnp.ones(())

        def init(self, position, key):
            return {"position": position, "health": {"jumps": 0}}

        def step(self, state, key):
            return {"position": state["position"] + 1, "health": {"jumps": 2}}

        def observe(self, state):
            return -state["position"]

        def refusals(self, state):
            return {"too far out": state["position"] > 5}

    found = jbea.run(Counting(), key=0, chains=3, steps=3)
    assert (found.mean.value, found.health["jumps"], found.settings["batching"]) == (-3, 18, "vmap")
    with refused("too far out"):
        jbea.run(Counting(), 6.0, key=0, chains=3)
    with refused("has a schedule"):
        jbea.diagnostics(Counting(), key=0)


@pytest.mark.parametrize(
    ("method", "broken", "message"),
    [
        ("init", lambda mean, sigma: None, "init of `Best` must return a state"),
        ("ask", lambda state, key: state, r"must return \(candidates, state\)"),
        ("ask", lambda state, key: (np.ones((6, 4)), state), r"shape \(population, 3\)"),
        ("tell", lambda state, values: state._replace(mean=values), r"a mean of shape \(3,\)"),
        ("tell", lambda state, values: state._replace(sigma=values), "one number as sigma"),
    ],
)
def test_a_strategy_that_returns_something_else_is_told_what(method, broken, message):
    setattr(strategy := Best(3), method, broken)
    with refused(message):
        jbea.run(es.chain(strategy, es.sphere), 1.0, key=0)


def test_a_class_with_static_methods_is_a_kernel():
    class Doubling:
        init = staticmethod(lambda position, key: position)
        step = staticmethod(lambda x, key: 2 * x)

    assert as_kernel(Doubling).step(3.0, jax.random.key(0)) == 6


def test_a_claimed_proposal_counts_only_with_the_members_of_its_kind():
    local = as_kernel(holding(proposal=SimpleNamespace(kind="local"), scale=2.0))
    assert local.proposal_facts().claimed and local.proposal_facts().hypothesis.kind == "local"
    assert local.stride() == 2
    assert as_kernel(holding(proposal=SimpleNamespace(kind="finite"))).proposal_facts() is None


def value_of(function):
    return scalar_function(function, "objective")(np.ones(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: as_strategy("xnes"), "strategy must be an object with init, ask and tell"),
        (lambda: as_kernel(object()), "kernel must have init and step"),
        (lambda: jbea.kernel(3), "step must be a function, got int"),
        (lambda: jbea.kernel(max, log_density=1.0), "log_density must be a function, got float"),
        (lambda: value_of([1]), "the objective must be a function, got list"),
        (lambda: value_of(lambda x: None), "must return one number, got NoneType"),
        (lambda: value_of(lambda x: x), r"must return one number, got shape \(2,\)"),
        (lambda: value_of(lambda x: 1j * jnp.sum(x)), "must return a real number, got complex64"),
    ],
)
def test_what_is_no_kernel_strategy_or_objective_is_refused(call, message):
    with refused(message):
        call()


def test_running_out_of_memory_is_not_blamed_on_a_users_function():
    def greedy(x):
        raise MemoryError

    with pytest.raises(MemoryError):
        value_of(greedy)
