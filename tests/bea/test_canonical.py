"""The canonical algorithm: it optimizes or samples, as its operators decide."""

import jax.numpy as jnp
import numpy as np
import pytest
from support import agrees, refused, unit_normal

import jbea
from jbea import bea
from jbea.results import mean_of

Y = np.random.default_rng(0).normal(1.5, 1, 40)
MODEL = bea.Model(bea.normal(0, 2), Y, unit_normal)
MAP = Y.sum() / 40.25


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variation", "selection"),
    [
        ("prior", "proportional"),
        ("mutation", "tournament"),
        (("crossover", "mutation"), "truncation"),
    ],
)
def test_the_share_of_chains_near_the_map_tends_to_1(variation, selection):
    """Equation 13, while the data grows: so the best must be scored anew (12)."""
    size = bea.geometric(2, 1.3)
    kernel = bea.canonical(MODEL, population=8, variation=variation, selection=selection, size=size)
    result = jbea.run(kernel, key=0, chains=256, steps=80, thin=1, dtype="float64")
    near = (np.abs(result.trace["position"] - MAP) < 0.01).mean(0)
    assert not kernel.samples
    assert near[0] < 0.1
    assert near[-1] > 0.99
    exact = [jnp.sum(unit_normal(x, Y)) for x in result.state.position[:3]]
    np.testing.assert_allclose(
        (result.state.best.old + result.state.best.new)[:3], exact, rtol=1e-5
    )


def test_a_given_schedule_samples_the_posterior_of_the_rows_so_far():
    kernel = bea.canonical(MODEL, population=128, size=lambda t: 2 * t + 2, shuffle=None)
    state = jbea.run(kernel, key=0, chains=64, steps=10).state
    assert kernel.samples
    agrees(mean_of(state.population.mean(1)), Y[:20].sum() / 20.25, cap=0.004)
    agrees(mean_of(state.population.var(1, ddof=1)), 1 / 20.25, cap=0.001)


def test_unknown_names_list_the_known():
    with refused("known: metropolis, prior, mutation, crossover"):
        bea.canonical(MODEL, variation="swap")
    with refused("known: proportional, truncation, tournament"):
        bea.canonical(MODEL, selection="rank")


@pytest.mark.parametrize("sizes", [{"population": 4}, {"population": 9}, {"offspring": 257}])
def test_metropolis_moves_need_two_halves_that_span_the_space(sizes):
    with refused("must be even, and at least 6"):
        bea.canonical(MODEL, **sizes)
