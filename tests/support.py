"""Assertions and fixtures that many tests share."""

import contextlib
import math
import os
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import chex
import jax
import jax.numpy as jnp
import pytest

import jbea
from jbea import bea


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
def compiling_nothing():
    """Fails if a function that is handed to `jax.jit` inside is traced, as it is to be compiled."""
    chex.clear_trace_counter()
    jit = jax.jit

    def counted(function, **options):
        return jit(chex.assert_max_traces(function, n=0), **options)

    with mock.patch.object(jax, "jit", counted):
        yield


def reference_data(name):
    if "JBEA_REFERENCE_DATA" not in os.environ:
        pytest.skip("set JBEA_REFERENCE_DATA to a folder with the NIST and posteriordb data")
    return Path(os.environ["JBEA_REFERENCE_DATA"]) / name


class Exponential:
    """A user's own prior."""

    def sample(self, key):
        return jax.random.exponential(key)

    def log_prob(self, x):
        return jnp.where(x > 0, -x, -jnp.inf)


def gamma_log_likelihood(shape, x):
    return (shape - 1) * jnp.log(x) - x - jax.scipy.special.gammaln(shape)


GAMMA = bea.Model(Exponential(), [1.5], gamma_log_likelihood)
GAMMA_FIGURES = {  # by power: the posterior mean, power times variance, single_chain's gap
    1: (1.42044, 0.6767, 0.46585),
    10: (1.87647, 1.3868, 0.13921),
    100: (1.96305, 1.5102, 0.04313),
    1000: (1.97233, 1.5232, 0.01361),
}
GAMMA_MLE = 1.97337


def unit_normal(mean, y):
    return -((y - mean) ** 2) / 2 - math.log(2 * math.pi) / 2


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
