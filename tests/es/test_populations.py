"""Differential evolution and the particle swarm, by themselves."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import agrees, refused

from jbea import es
from jbea.core.adapters.adoption import as_strategy
from jbea.es.resizing import resized
from jbea.results import mean_of


def evaluated(strategy, points, values):
    """The state after the first generation, which is the first population itself."""
    state = strategy.init(jnp.zeros(strategy.dim), 1.0, jax.random.key(1))._replace(points=points)
    state = state._replace(bests=points) if hasattr(state, "bests") else state
    asked, state = strategy.ask(state, jax.random.key(2))
    np.testing.assert_array_equal(asked, points)
    return strategy.tell(state, values)


def asked(strategy, state):
    keys = jax.random.split(jax.random.key(0), 4096)
    return np.asarray(jax.jit(jax.vmap(lambda key: strategy.ask(state, key)[0]))(keys))


def test_a_mutant_is_made_of_three_distinct_other_members_with_equal_chances():
    strategy = es.differential_evolution(5, population=5, weight=0.25, crossover=1.0)
    trials = asked(strategy, evaluated(strategy, jnp.eye(5), jnp.arange(5.0)))
    assert (np.sort(trials, 2) == [-0.25, 0, 0, 0.25, 1]).all()
    assert not trials[:, range(5), range(5)].any()
    for role in (1, 0.25, -0.25):
        agrees(mean_of(trials[:, 2, 4] == role), 1 / 4, cap=0.01)


def test_the_base_can_be_the_best_member():
    strategy = es.differential_evolution(4, base="best", population=4, weight=0.25, crossover=1.0)
    trials = asked(strategy, evaluated(strategy, jnp.eye(4), jnp.array([3.0, 2, 1, 4])))
    assert (trials.argmax(2) == 2).all()


@pytest.mark.parametrize("crossover", [0.0, 0.3])
def test_crossover_takes_one_coordinate_for_sure_and_the_others_by_chance(crossover):
    strategy = es.differential_evolution(6, population=4, crossover=crossover)
    points = jax.random.normal(jax.random.key(3), (4, 6))
    taken = asked(strategy, evaluated(strategy, points, jnp.zeros(4))) != np.asarray(points)
    assert taken.any(2).all()
    agrees(mean_of(taken[:, 0, 5]), (1 + 5 * crossover) / 6, cap=0.01)


@pytest.mark.parametrize(("topology", "leader"), [("global", 3.0), ("ring", 4.0)])
def test_a_particle_is_pulled_to_the_best_of_its_neighbourhood(topology, leader):
    strategy = es.particle_swarm(1, population=5, social=2.0, topology=topology)
    state = evaluated(strategy, jnp.arange(5.0)[:, None], jnp.array([5.0, 4, 3, 1, 2]))
    agrees(mean_of(asked(strategy, state)[:, 0, 0]), leader, cap=0.05)


def test_a_larger_population_keeps_the_other_choices():
    strategy = as_strategy(es.differential_evolution(3, base="best", weight=0.7))
    larger = resized(strategy, {"dim": 10})
    assert (larger.population, larger.base, larger.weight) == (50, "best", 0.7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: es.differential_evolution(3, population=3), "population"),
        (lambda: es.differential_evolution(3, base="worst"), "rand"),
        (lambda: es.differential_evolution(3, crossover=1.5), "crossover must lie in"),
        (lambda: es.particle_swarm(3, topology="star"), "ring"),
        (lambda: es.particle_swarm(3).init(jnp.ones(2), 1.0), "has dim 3"),
    ],
)
def test_bad_input_is_refused(call, message):
    with refused(message):
        call()
