"""Parts of a state that are slow, act late, or take over the scale."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import Best, agrees

import jbea
from jbea import convergence_rate, es

WEIGHTS = np.log(5.5 / np.arange(1, 6)) / np.log(5.5 / np.arange(1, 6)).sum()
FEW = {"key": 0, "chains": 256, "steps": 512}


class Memory(NamedTuple):
    mean: jax.Array
    sigma: jax.Array
    extra: jax.Array
    t: jax.Array
    draws: jax.Array | None = None


def weights_of(values):
    return jnp.asarray(np.pad(WEIGHTS, (0, 5)).tolist())[es.ranks(values)]


class Momentum:
    """xNES in dimension 10, with a velocity that counts after a warm-up."""

    dim = 10

    def __init__(self, warm_up):
        self.warm_up = warm_up

    def init(self, mean, sigma):
        return Memory(mean, sigma, jnp.zeros_like(mean), jnp.int32(0))

    def ask(self, state, key):
        draws = jax.random.normal(key, (10, self.dim))
        return state.mean + state.sigma * draws, state._replace(draws=draws)

    def tell(self, s, values):
        u = weights_of(values)
        velocity = 0.6 * (s.t >= self.warm_up) * s.extra + s.sigma * (u @ s.draws)
        eta = jnp.exp(u @ (jnp.sum(s.draws**2, 1) - self.dim) / (2 * self.dim))
        return Memory(s.mean + velocity, s.sigma * eta, velocity, s.t + 1, s.draws)


class Rescaled(Momentum):
    def normalize(self, state):
        return state._replace(extra=state.extra / state.sigma)


class Forgetful(Momentum):
    def normalize(self, state):
        return state


class Separable(Momentum):
    """Learns a variance for each coordinate, and their product is free to drift."""

    dim = 4

    def init(self, mean, sigma):
        return Memory(mean, sigma, jnp.ones_like(mean), jnp.int32(0))

    def ask(self, state, key):
        draws = jax.random.normal(key, (10, self.dim))
        return state.mean + state.sigma * state.extra**0.5 * draws, state._replace(draws=draws)

    def tell(self, s, values):
        u = weights_of(values)
        mean = s.mean + s.sigma * s.extra**0.5 * (u @ s.draws)
        eta = jnp.exp(u @ (jnp.sum(s.draws**2, 1) - self.dim) / (4 * self.dim))
        return Memory(mean, s.sigma * eta, s.extra * (0.9 + 0.1 * u @ s.draws**2), s.t + 1, s.draws)


class Pinned(Separable):
    def tell(self, state, values):
        state = super().tell(state, values)
        volume = jnp.exp(jnp.mean(jnp.log(state.extra)))
        return state._replace(sigma=state.sigma * volume**0.5, extra=state.extra / volume)


@pytest.mark.slow
@pytest.mark.full_budget
def test_a_slow_covariance_is_waited_for():
    found = convergence_rate(es.cma(5, c_1=1e-4, c_mu=1e-4), es.ellipsoid(10), key=0)
    agrees(found.rate, 0.10358, truth_stderr=5e-5, cap=2e-4)  # plain NumPy; 0.0838 at first


def test_a_slow_covariance_that_is_not_waited_for_is_named():
    strategy = es.cma(5, c_1=1e-4, c_mu=1e-4)
    found = convergence_rate(strategy, es.ellipsoid(10), max_burn_in=512, **FEW)
    assert (found.status, found.rate) == ("unconverged", None) and "`factor`" in found.message
    swept = jbea.sweep(
        strategy, es.ellipsoid(10), over={"c_mu": [1e-4, 0.2]}, max_burn_in=1024, **FEW
    )
    assert [point.status for point in swept.points] == ["unconverged", "ok"]


@pytest.mark.full_budget
def test_a_level_that_creeps_under_the_noise_is_waited_for():
    def step(state, key):
        level = state["level"] + 1e-3 * (0.05 - state["level"])
        return {"position": level + jax.random.normal(key), "level": level}

    kernel = jbea.kernel(step, lambda x, key: {"position": x, "level": 0 * x})
    agrees(jbea.expectation(kernel, 0.0, key=0, steps=1024).mean, 0.05, cap=2e-3)


@pytest.mark.parametrize("warm_up", [15, 300])
def test_a_field_in_the_unit_of_sigma_is_scaled_however_late_it_acts(warm_up):
    found = convergence_rate(Momentum(warm_up), **FEW)
    agrees(found.rate, 0.07218, truth_stderr=1.1e-4, cap=1e-3)


def test_with_its_normalize_it_has_the_rate_of_its_raw_chain():
    agrees(convergence_rate(Rescaled(15), **FEW).rate, 0.07218, truth_stderr=1.1e-4, cap=1e-3)


def test_a_normalize_that_misses_a_field_is_not_asked_for():
    message = convergence_rate(Forgetful(0), **FEW).message
    assert "does not rescale" in message and "needs a normalize" not in message


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Separable, Pinned])
def test_a_scale_that_drifts_into_a_covariance_or_not_has_the_rate_of_the_raw_run(kind):
    def fall(key):
        def generation(state, key):
            candidates, state = Separable(0).ask(state, key)
            state = Separable(0).tell(state, jnp.sum(candidates**2, 1))
            return state._replace(draws=None), jnp.log(jnp.linalg.norm(state.mean))

        first = Separable(0).init(jnp.ones(4), jnp.ones(()))
        logs = jax.lax.scan(generation, first, jax.random.split(key, 900))[1]
        return (logs[299] - logs[-1]) / 600

    with jax.enable_x64():
        falls = np.asarray(jax.vmap(fall)(jax.random.split(jax.random.key(1), 512)))
    found = convergence_rate(kind(0), **FEW)
    agrees(found.rate, falls.mean(), truth_stderr=falls.std() / 512**0.5, cap=2e-3)


def test_a_chain_that_diverges_steadily_has_a_negative_rate():
    strategy = es.csa(5, population=4, damping=0.05)
    found = convergence_rate(strategy, key=0, chains=512, steps=512)
    agrees(found.rate, -0.3373, truth_stderr=0.0014, cap=3e-3)  # plain NumPy


def test_an_optimum_that_was_given_is_not_asked_for():
    found = convergence_rate(Best(2), es.rosenbrock, key=0, optimum=[1, 1])
    assert found.status == "not_scaling_invariant" and "give `optimum`" not in found.message


@pytest.mark.slow
def test_a_scale_that_grows_for_ever_has_no_geometric_rate():
    def step(state, key):
        noise = jnp.exp(state["log_scale"]) * jax.random.normal(key)
        return {"position": state["position"] / 2 + noise, "log_scale": state["log_scale"] + 1e-4}

    kernel = jbea.kernel(step, lambda x, key: {"position": x, "log_scale": 0 * x})
    assert jbea.geometric_rate(kernel, 0.0, key=0).status == "unconverged"
