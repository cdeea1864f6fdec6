"""A rate is one that plain runs of the strategy show."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jbea import es
from jbea.analysis.driver.driver import Reading
from jbea.analysis.rate.plain_runs import confirmed, is_altered
from jbea.analysis.rate.problem import as_problem
from jbea.engine.varying import Grid

RATE = 0.25


class State(NamedTuple):
    mean: jax.Array
    sigma: jax.Array
    factor: jax.Array


@dataclasses.dataclass
class Shrinking:
    """Its mean shrinks as a factor on its steps does: at the rate RATE, down to a floor."""

    floor: float
    dim: int = 2

    def init(self, mean, sigma):
        return State(mean, sigma, jnp.ones(()))

    def ask(self, state, key):
        steps = state.sigma * state.factor * jax.random.normal(key, (2, self.dim))
        return state.mean[None] + steps, state

    def tell(self, state, values):
        factor = jnp.maximum(state.factor * np.exp(-RATE), self.floor)
        return State(state.mean * factor / state.factor, state.sigma, factor)

    def normalize(self, state):
        return State(state.mean, state.sigma * state.factor, jnp.ones(()))


def judged(floor, rate):
    reading = Reading(None, rate + np.array([-1e-6, 1e-6]), burn_in=32, steps=32)
    return confirmed(as_problem(Shrinking(floor), es.sphere), Grid(), reading).fault


@pytest.mark.parametrize(
    ("floor", "rate", "shown"), [(1e-12, RATE, True), (1e-4, RATE, False), (1e-12, 0.24, False)]
)
def test_the_runs_must_have_the_rate_over_eight_decades(floor, rate, shown):
    fault = judged(floor, rate)
    assert (fault is None) == shown
    assert shown or (fault.status == "not_invariant" and "their slope is 0 " in fault.message)


def test_a_built_in_strategy_makes_no_plain_runs():
    assert not is_altered(as_problem(es.cma(3), es.sphere))
