"""On a finite set, pairs that meet by a common key bound the total variation."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import refused

import jbea

CARDS, SITES, BETA = 5, 5, 0.4


def lies_just_above(found, matrix, start, *, slack):
    """The bound is nowhere under the exact distance, and its time is at most `slack` times that."""
    stationary = np.linalg.matrix_power(matrix, 4096)[start]
    laws = itertools.accumulate(
        range(400), lambda law, _: law @ matrix, initial=np.eye(len(matrix))
    )
    exact = np.array([abs(law[start] - stationary).sum() / 2 for law in laws])
    assert found.status == "ok" and found.total_variation
    for bound, truth in zip(found.total_variation, exact, strict=False):
        assert bound.value + 4 * bound.stderr >= truth and bound.stderr < 0.006
    time = np.argmax(exact < 0.01)
    assert time - 1 <= found.mixing_time <= slack * time


def to_top(deck, key):
    card = jax.random.randint(key, (), 0, CARDS)
    moved = jnp.where(jnp.arange(CARDS) <= jnp.argmax(deck == card), jnp.roll(deck, 1), deck)
    return moved.at[0].set(card)


def test_a_shuffle_is_bounded_in_total_variation_and_in_coordinates():
    decks = list(itertools.permutations(range(CARDS)))
    matrix = np.zeros((len(decks), len(decks)))
    for (row, deck), card in itertools.product(enumerate(decks), range(CARDS)):
        matrix[row, decks.index((card, *(c for c in deck if c != card)))] += 1 / CARDS
    found = jbea.mixing(jbea.kernel(to_top), np.arange(CARDS), key=0)
    lies_just_above(found, matrix, 0, slack=1.2)
    assert found.wasserstein and "total variation below 0.01" in str(found)


def heat_bath(state, key):
    spins, (choosing, drawing) = jnp.where(state > 0, 1.0, -1.0), jax.random.split(key)
    site = jax.random.randint(choosing, (), 0, SITES)
    field = spins[site - 1] + spins[(site + 1) % SITES]
    up = jax.random.uniform(drawing) < jax.nn.sigmoid(2 * BETA * field)
    return state.at[site].set(up if state.dtype == bool else (2 * up - 1).astype(state.dtype))


def ising(state):
    spins = jnp.where(state > 0, 1.0, -1.0)
    return BETA * jnp.sum(spins * jnp.roll(spins, 1))


@pytest.mark.parametrize(
    ("dtype", "log_density"),
    [
        (float, None),
        pytest.param(bool, None, marks=pytest.mark.slow),
        pytest.param(int, ising, marks=pytest.mark.slow),
    ],
)
def test_an_ising_ring_is_bounded_whatever_type_holds_its_spins(dtype, log_density):
    states = list(itertools.product((1, -1), repeat=SITES))
    matrix = np.zeros((len(states), len(states)))
    for (row, s), site, spin in itertools.product(enumerate(states), range(SITES), (1, -1)):
        chance = 1 / (1 + np.exp(-2 * BETA * spin * (s[site - 1] + s[(site + 1) % SITES])))
        matrix[row, states.index((*s[:site], spin, *s[site + 1 :]))] += chance / SITES
    kernel = jbea.kernel(heat_bath, log_density=log_density)
    found = jbea.mixing(kernel, np.ones(SITES, dtype), key=0, distance="total_variation")
    lies_just_above(found, matrix, 0, slack=1.3)


def halving(x, key):
    """Its law is on 2^t points after t steps, and so at distance 1 from the uniform for ever."""
    return (x + jax.random.bernoulli(key)) / 2


def test_a_coupling_that_only_rounding_joins_bounds_no_total_variation():
    kernel = jbea.kernel(halving, coupled_step=lambda x, y, k: (halving(x, k), halving(y, k)))
    with refused("until rounding makes them equal"):
        jbea.mixing(kernel, 0.0, key=0, distance="total_variation")


def lit_by_a_memory(state, key):
    memory = halving(state["memory"], key)
    return {"position": (memory > 0.3).astype(int), "memory": memory}


def lit_by_its_own_key(state, key):
    own, drawing = jax.random.split(state["own"])
    return {"position": jax.random.randint(drawing, (), 0, 2), "own": own}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "init", "start"),
    [
        (lambda x, key: (x + 1) / 2, None, 0.0),
        (lit_by_a_memory, lambda x, key: {"position": x, "memory": jax.random.uniform(key)}, 0),
        (lit_by_its_own_key, lambda x, key: {"position": x, "own": key}, 0),
    ],
)
def test_few_values_are_no_meeting_unless_the_whole_states_jump_together(step, init, start):
    with refused("a common key does not join its pairs"):
        jbea.mixing(jbea.kernel(step, init), start, key=0, distance="total_variation")


@pytest.mark.slow
def test_decks_that_are_permuted_alike_give_no_bound():
    kernel = jbea.kernel(lambda deck, key: jax.random.permutation(key, deck))
    found = jbea.mixing(kernel, np.arange(CARDS), key=0, steps=64)
    assert (found.status, found.total_variation) == ("not_contracting", [])
