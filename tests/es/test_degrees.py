"""How each field of a state scales is found by test, and a scale of its own is named."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from strategies_of_users import Covariance, Differential, Natural, OneFifth
from support import refused

import jbea
from jbea import es
from jbea.analysis.rate.invariance import invariance
from jbea.es.normalization import degrees_of


def by_field(degrees, scaling):
    names = degrees.fields.names
    return {
        names[leaf]: tuple(np.unique(x).tolist() for x in scaling.at(leaf))
        for leaf in scaling.powers
    }


def test_lengths_variances_logarithms_and_values_are_told_apart():
    natural, elitist = degrees_of(Natural(3), 3), degrees_of(OneFifth(3), 3)
    assert by_field(natural, natural.lengths) == {"centre": ([1], [0]), "log_step": ([0], [1])}
    assert by_field(elitist, elitist.lengths) == {"0": ([1], [0]), "1": ([2], [0])}
    assert by_field(elitist, elitist.values) == {"2": ([1], [0])}
    assert elitist.ranks and not (elitist.population or elitist.counterexamples)


def test_the_entries_of_one_field_may_scale_in_different_ways():
    degrees = degrees_of(Differential(), 3)
    assert (degrees.lengths.powers[0] == [1, 1, 1, 0]).all()
    assert (degrees.values.powers[0] == [0, 0, 0, 1]).all()
    assert (degrees.points.coordinates[0] == [0, 1, 2, -1]).all() and degrees.population


def test_a_step_size_and_a_covariance_are_found_to_share_one_scale():
    degrees = degrees_of(Covariance(es.cma(3)), 3)
    (redundancy,) = degrees.redundancies
    expected = {"C": ([1], [0]), "pc": ([0.5], [0]), "s": ([-0.5], [0])}
    assert by_field(degrees, redundancy.scaling) == expected


class Clipped(Differential):
    def mutated(self, state, base, difference):
        return jnp.clip(base + 0.9 * difference, -1e6, 1e6)


class Jittered(Differential):
    def init(self, start, size, key):
        return super().init(start, size, key) | {"jitter": 1e-12 * size}

    def mutated(self, state, base, difference):
        return base + 0.9 * difference + state["jitter"]


class Arcsinh(Natural):
    """Its `log_step` is the arcsinh of a length, which scales by no rule."""

    def init(self, start, size):
        return super().init(start, size) | {"log_step": jnp.arcsinh(size)}

    def ask(self, state, key):
        return super().ask(state | {"log_step": jnp.log(jnp.sinh(state["log_step"]))}, key)

    def tell(self, state, values):
        state = super().tell(state, values)
        return state | {"log_step": jnp.arcsinh(jnp.exp(state["log_step"]))}


class Normalizing(Arcsinh):
    def normalize(self, state):
        centre = state["centre"] / jnp.sinh(state["log_step"])
        return state | {"centre": centre, "log_step": jnp.arcsinh(1.0)}


@pytest.mark.parametrize(
    ("strategy", "name", "field"),
    [
        (Natural(3, least=1e-30), "scale", "log_step"),
        (Clipped(), "scale", "table"),
        (Jittered(), "scale", "jitter"),
        (Arcsinh(3), "normalization", "log_step"),
    ],
)
def test_a_refusal_names_the_field_that_shows_it(strategy, name, field):
    found = invariance(strategy, key=0)
    assert {name: field} == {n: example["field"] for n, example in found.counterexamples.items()}
    assert f"`{field}`" in found.message


def test_a_normalize_that_is_given_scales_what_no_test_can():
    plain, own = (es.normalized(kind(3), es.sphere) for kind in (Natural, Normalizing))
    runs = (jbea.run(k, 1.0, key=0, chains=2, steps=64, dtype="float64") for k in (plain, own))
    assert np.isclose(*(run.mean["fall"].value for run in runs), 1e-9, 0)


@pytest.mark.parametrize("f", [es.sphere, es.transformed(es.sphere, "cube"), lambda x: 1 + x @ x])
def test_the_rescaled_run_is_the_plain_one(f):
    """Its values are scaled on the first two functions, and evaluated anew on the last."""
    strategy = es.particle_swarm(2, population=5)

    def logs(kernel, measure):
        def step(state, key):
            return (state := kernel.step(state, key)), measure(state)

        keys = jax.random.split(jax.random.key(0), 60)
        return jax.lax.scan(step, kernel.init(jnp.ones(2), jax.random.key(1)), keys)[1]

    rescaled, plain = es.normalized(strategy, f), es.chain(strategy, es.sphere)
    with jax.enable_x64():
        falls = logs(rescaled, lambda state: state.search.fall)
        expected = logs(plain, lambda state: jnp.log(jnp.linalg.norm(state.position)))
        np.testing.assert_allclose(np.log(2) / 2 - np.cumsum(falls), expected, atol=1e-10)


def test_a_state_of_unknown_dimension_asks_for_it():
    strategy = type("Sizeless", (), {n: getattr(Natural(3), n) for n in ("init", "ask", "tell")})()
    with refused("pass dim= to es.normalized"):
        jbea.run(es.normalized(strategy, es.sphere), np.ones(3), key=0)
