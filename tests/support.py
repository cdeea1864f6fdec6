"""Assertions and fixtures that many tests share."""

import contextlib
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import pytest

import jbea


def agrees(estimate, truth, *, cap, truth_stderr=0.0):
    """Within 4 combined standard errors, and with a standard error below `cap`."""
    assert estimate.stderr < cap
    assert abs(estimate.value - truth) <= 4 * math.hypot(estimate.stderr, truth_stderr)


@contextlib.contextmanager
def refused(match):
    with pytest.raises(jbea.InputError, match=match) as caught:
        yield
    assert "\n" not in str(caught.value)


@contextlib.contextmanager
def compilations():
    """The list that this yields gets an entry for each program that XLA compiles."""
    seen = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


class Search(NamedTuple):
    mean: jax.Array
    sigma: jax.Array
    draws: jax.Array | None = None


class Best:
    """A (1, 6)-xNES as a user would write it: a plain class, with `jax.random`."""

    def __init__(self, dim, floor=0.0):
        self.dim, self.floor = dim, floor

    def init(self, mean, sigma):
        return Search(mean, sigma)

    def ask(self, state, key):
        draws = jax.random.normal(key, (6, self.dim))
        return state.mean + state.sigma * draws, state._replace(draws=draws)

    def tell(self, state, values):
        step = state.draws[jnp.argmin(values)]
        sigma = state.sigma * jnp.exp((step @ step - self.dim) / (2 * self.dim))
        return Search(state.mean + state.sigma * step, jnp.maximum(sigma, self.floor), state.draws)
