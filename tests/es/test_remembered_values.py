"""Strategies that keep values of the objective, which each normalization makes stale."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import Best, agrees

import jbea
from jbea import es
from jbea.core.precision import own_switches


@jbea.pytree
class Remembering:
    """A user's (1+1)-ES, which keeps its parent's value and does not ask for it again."""

    dim: int = jbea.static()
    kappa: float = 1 / 3

    def init(self, mean, sigma):
        return es.recombining.State(mean, sigma, jnp.full((), jnp.inf))

    def ask(self, state, key):
        child = state.mean + state.sigma * jax.random.normal(key, (self.dim,))
        return child[None], state._replace(draws=child)

    def tell(self, state, values):
        won = values[0] <= state.memory
        return state._replace(
            mean=jnp.where(won, state.draws, state.mean),
            sigma=state.sigma * jnp.exp(self.kappa * (won - 0.2) / 0.8),
            memory=jnp.minimum(values[0], state.memory),
        )


@pytest.mark.internals
@pytest.mark.parametrize(
    ("strategy", "fields"),
    [(Remembering(3), ("memory",)), (es.median_success(3), ("memory.values",)), (Best(3), None)],
)
def test_the_fields_that_hold_values_are_found(strategy, fields):
    kernel = es.normalized(strategy, es.sphere)
    with own_switches():
        state = jax.eval_shape(lambda key: kernel.init(1.0, key), jax.random.key(0))
    assert (state.remembered and state.remembered.fields) == fields


def test_a_users_strategy_may_remember_values():
    f = es.transformed(es.sphere, "sqrt")
    own = jbea.convergence_rate(Remembering(2), f, key=0, chains=256, steps=2048)
    agrees(own.rate, 0.046184, cap=3e-4)  # the rate of the (1+1)-ES that asks again
    assert own.evaluations == 1


@pytest.mark.slow
def test_remembered_values_pass_through_a_verdict_and_a_gradient():
    strategy = es.median_success(4)
    found = jbea.ergodicity(es.normalized(strategy, es.sphere), key=0)
    assert found.verdict == "geometric" and found.parts["drift"].ratios[-1].interval[1] < 1
    slope = jbea.rate_gradient(strategy, key=0, wrt="damping").gradient["damping"]
    low, high = (p.rate for p in jbea.sweep(strategy, key=1, over={"damping": [1.3, 1.7]}).points)
    stderr = np.hypot(low.stderr, high.stderr) / 0.4
    agrees(slope, (high.value - low.value) / 0.4, cap=0.003, truth_stderr=stderr)
