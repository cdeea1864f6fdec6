"""A slice of `benchmarks/verdicts.py`, with a case for each way to a verdict, and frozen chains."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import known

import jbea
from jbea import bea, mcmc

pytest.importorskip("blackjax")
CASES = {name: rest for library in ("jbea", "blackjax") for name, *rest in known.cases(library)}
REASONS = {
    "blackjax mala, b = 0.9": "steps stay bounded",
    "jbea ula, b = 4, at 5e4 in 300": "transient",
    "jbea mala, b = 2.1, h = 0.01": "grow faster than the radius",
    "jbea hmc, normal, half a period": "half a period",
    "jbea mala, gamma": "edge of the support",
    "blackjax hmc, funnel": "",
    "blackjax hmc, b = 1.5": "drift",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REASONS)
def test_the_verdict_is_the_theorys(name):
    kernel, start, geometric = CASES[name]
    found = jbea.ergodicity(kernel, start, key=0)
    assert found.verdict == ("geometric" if geometric else "not_geometric")
    assert REASONS[name] in found.message
    assert ("geometric_rate" in found.parts) == geometric


@pytest.mark.slow
def test_a_fading_pull_shows_a_heavy_tail_without_its_density():
    def ula(x, key):
        return x + 0.2 * jax.grad(known.power(0.9))(x) + 0.4**0.5 * jax.random.normal(key)

    found = jbea.ergodicity(jbea.kernel(ula), 0.0, key=0)
    assert found.verdict == "not_geometric" and "pull toward the centre" in found.message


@pytest.mark.slow
def test_steps_that_grow_may_beat_a_heavy_tail():
    """A walk in arcsinh x, in which Student's t has exponential tails."""
    target = bea.student_t_target()

    def step(x, key):
        first, second = jax.random.split(key)
        y = jnp.sinh(jnp.arcsinh(x) + jax.random.normal(first))
        gain = target(y) - target(x) + jnp.log((1 + y**2) / (1 + x**2)) / 2
        return jnp.where(jnp.log(jax.random.uniform(second)) < gain, y, x)

    assert jbea.ergodicity(jbea.kernel(step, log_density=target), 0.0, key=0).verdict == "geometric"


def rejecting(state, key):
    _, rejections, x = state
    y = x + 1e12 * jax.random.normal(key)
    return y, rejections + (abs(y) > 2), jnp.where(abs(y) > 2, x, y)


def test_a_start_that_is_kept_beside_the_chain_does_not_freeze_it():
    for init in (lambda x, key: (x, x), lambda x, key: (x, 0.0)):
        kernel = jbea.kernel(lambda s, key: (s[0], s[0] + jax.random.normal(key)), init)
        assert jbea.run(kernel, 1.0, key=0, chains=16, steps=8).status == "ok"


FROZEN = {
    "a record of its proposals": (
        jbea.kernel(rejecting, lambda x, key: (x, 0, x)),
        1.0,
    ),
    "a clock in its start": (
        jbea.kernel(lambda s, key: {"x": s["x"] + 0 * jax.random.normal(key), "t": s["t"] + 1}),
        {"x": 1.0, "t": 0.0},
    ),
    "too far out": (mcmc.mala(known.power(4), 0.2), 10.0),
}


@pytest.mark.parametrize("name", FROZEN)
def test_a_frozen_chain_is_stuck_whatever_its_state(name):
    for question in (jbea.run, jbea.mixing, jbea.geometric_rate):
        assert question(*FROZEN[name], key=0).status == "stuck"


@pytest.mark.slow
def test_a_frozen_chain_is_never_geometric():
    found = [jbea.ergodicity(*case, key=0) for case in FROZEN.values()]
    assert {each.status for each in found} == {"stuck"}
    assert [each.verdict for each in found] == ["inconclusive", "inconclusive", "not_geometric"]


def test_chains_on_one_orbit_give_no_mean():
    kernel = mcmc.hmc(bea.normal_target, 2 * np.sin(np.pi / 10), 5)
    found = jbea.expectation(kernel, 0.5, lambda x: x**2, key=0, dtype="float64")
    assert found.status == "stuck" and "half a period" in found.message
