"""A kernel that does not keep its declared density gets no number, and a biased one its bias."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems.premises import Gibbs, HeatBath, Multiplicative, first_product
from support import agrees, refused

import jbea
from jbea import bea, mcmc
from jbea.analysis.density.bias import bias_of, shifts
from jbea.analysis.density.handover import Outcome, _cause
from jbea.analysis.density.reference import Reference, moves_in, with_declared_ends
from jbea.analysis.space import space_of
from jbea.numerics.moments import Moments
from jbea.results import Estimate, mean_of

RANDOM, X = np.random.default_rng(0), np.ones(2)
NORMAL = RANDOM.normal(size=(8, 512, 3))
SIMPLEX = RANDOM.dirichlet([2, 3, 1], (8, 512))
DECKS = RANDOM.permuted(np.broadcast_to(np.arange(3.0), (8, 512, 3)), axis=-1)
SPHERE = NORMAL / np.linalg.norm(NORMAL, axis=-1, keepdims=True)
SPACES = {  # its lattice, constraints, whether it is curved, and whether it is bounded
    "a volume": (NORMAL, [0, 0, 0], 0, False, False),
    "far from 0": (1e12 + NORMAL, [0, 0, 0], 0, False, False),
    "heavy tails": (NORMAL / NORMAL[::-1, :, :1] ** 3, [0, 0, 0], 0, False, False),
    "spins in floats": (np.sign(NORMAL) / 2, [1, 1, 1], 0, False, True),
    "counts": (1.0 * RANDOM.poisson(300, (8, 512, 3)), [1, 1, 1], 0, False, False),
    "mixed": (np.where([1, 0, 0], NORMAL > 0, NORMAL), [1, 0, 0], 0, False, False),
    "a simplex": (SIMPLEX, [0, 0, 0], 1, False, False),
    "permutations": (DECKS, [1, 1, 1], 1, False, True),
    "a sphere": (SPHERE, [0, 0, 0], 0, True, False),
}


def entry(estimate, index=0):
    return Estimate(estimate.value[index], estimate.stderr[index], (0, 0))


@pytest.mark.parametrize("name", SPACES)
def test_a_sample_shows_its_space(name):
    draws, *expected = SPACES[name]
    space = space_of(draws)
    assert [space.lattice.tolist(), space.constraints, space.curved, space.bounded] == expected


def test_no_move_is_made_up_for_a_space_that_it_would_leave():
    assert "curved" in moves_in(space_of(SPHERE), np.ones(3)).cause
    tables = np.concatenate([DECKS, DECKS[::-1]], -1)
    assert "constrain" in moves_in(space_of(tables), np.ones(6)).cause


@pytest.mark.parametrize(
    ("draws", "density", "mean"),
    [
        (SIMPLEX, lambda x: jnp.where((x > 0).all(), 3 * jnp.log(x[0]), -jnp.inf), 4 / 6),
        (DECKS, lambda x: jnp.log(1 + x[0]), 8 / 6),
        (np.sign(NORMAL) / 2, lambda x: 2 * x[0], np.tanh(1) / 2),
    ],
    ids=["simplex", "permutations", "spins"],
)
def test_the_reference_sampler_is_exact_though_its_sample_is_of_another_law(draws, density, mean):
    moves = moves_in(space_of(draws), np.ones(3))
    kernel = Reference(jax.tree_util.Partial(density), np.zeros(3), moves)
    found = jbea.run(kernel, starts=draws[0], key=0, burn_in=400, steps=400, dtype="float64")
    agrees(mean_of(found.chain_means["position"][:, 0]), mean, cap=0.005)


def test_a_bias_is_in_units_of_the_declared_law_and_of_clipped_tails_if_that_has_no_moments():
    def moments(x):
        kinds = {"plain": x, "clipped": np.tanh(x)}
        return {k: Moments(64, y.mean(1), 64 * y.var(1), y[:, -1]) for k, y in kinds.items()}

    own, reference = (
        np.dstack([RANDOM.normal(*law, (512, 64)), RANDOM.standard_cauchy((512, 64))])
        for law in ((1, 3), (0, 2))
    )
    bias = bias_of(shifts(moments(own), moments(reference)), ["a", "b"])
    agrees(entry(bias.mean), 0.5, cap=0.02)
    agrees(entry(bias.variance), 1.25, cap=0.04)
    agrees(entry(bias.variance, 1), 0, cap=0.01)
    assert bias.clipped == ["b"] and "mean of a" in str(bias)


@pytest.mark.parametrize(
    ("levels", "outcome"),
    [((1, 0, 1), Outcome.SHIFTED), ((1, 0, 0), Outcome.UNREACHED), ((0, 0, 0), Outcome.KEPT)],
)
def test_only_chains_that_move_back_show_a_wrong_target(levels, outcome):
    assert _cause(*np.add(NORMAL[0], levels).T) == outcome


def test_a_correct_sampler_passes_and_a_variance_10_percent_off_does_not():
    sound, slipped = (jbea.check_target(Gibbs(0.9, slip), X, key=0) for slip in (0.0, 0.1))
    assert (sound.status, sound.holds) == ("ok", True) and sound.excluded["variance"] < 0.08
    assert (slipped.status, slipped.holds) == ("wrong_target", False)
    agrees(entry(slipped.bias.variance), 0.1, cap=0.015)


@pytest.mark.parametrize("question", ["mixing", "ergodicity", "geometric_rate", "diagnostics"])
def test_every_analysis_of_a_chain_has_the_check(question):
    assert getattr(jbea, question)(Gibbs(0.9, -0.81), X, key=0).status == "wrong_target"


def test_each_point_of_a_sweep_is_checked():
    found = jbea.sweep(Gibbs(0.5, 0.0), X, first_product, key=0, over={"slip": [0, 0.5]}, steps=512)
    assert [point.status for point in found.points] == ["ok", "wrong_target"]
    agrees(found.points[0].mean, 0.5, cap=0.005)


@pytest.mark.slow
def test_the_other_averages_are_checked_too():
    problem, options = (Gibbs(0.5, 0.5), X, first_product), {"key": 0, "wrt": "correlation"}
    assert jbea.tune(*problem, **options).status == "wrong_target"
    assert jbea.expectation_gradient(*problem, **options, steps=64).status == "wrong_target"
    with refused("does not keep its log_density"):
        jbea.differentiable_expectation(*problem, key=0)


@pytest.mark.slow
def test_a_missing_hastings_term_takes_1_from_the_shape_of_a_gamma():
    found = jbea.check_target(Multiplicative(3.0, 1.0), X, key=0)
    assert found.status == "wrong_target"
    agrees(entry(found.bias.mean), -(3**-0.5), cap=0.01)


@pytest.mark.slow
def test_spins_at_another_temperature_have_the_right_means_and_the_wrong_target():
    found = jbea.check_target(HeatBath(0.4, 0.2), np.ones(6, int), key=0)
    assert found.status == "wrong_target" and "correlations" in found.message


@pytest.mark.slow
def test_a_mode_that_is_missed_is_not_blamed_on_the_kernel():
    walk = mcmc.random_walk(lambda x: jnp.logaddexp(-(x**2) / 2, -((x - 12) ** 2) / 2), 0.5)
    found = jbea.check_target(walk, 0.0, key=0)
    assert (found.status, found.holds) == ("stuck", None) and "not reached" in found.message


def test_what_cannot_be_tested_is_said_to_be_so():
    def step(x, key):
        y = x + jax.random.normal(key, (3,))
        return y / jnp.linalg.norm(y)

    found = jbea.check_target(jbea.kernel(step, log_density=lambda x: 0 * x[0]), [1.0, 0, 0], key=0)
    assert (found.status, found.holds) == ("untested", None)
    with refused("declares no density"):
        jbea.check_target(jbea.kernel(step), [1.0, 0, 0], key=0)
    with refused("needs the log_density"):
        jbea.kernel(step, biased=True)


def test_ula_has_its_bias_and_is_not_ranked_above_an_exact_sampler():
    """With h = 1 it draws independently from N(0, 2), so its steps are the longer."""
    samplers = [make(bea.normal_target, 1.0) for make in (mcmc.ula, mcmc.mala)]
    found = jbea.compare(samplers, 0.0, "squared_jump", key=0, steps=256)
    mala, ula = found.entries
    assert (mala.name, mala.bias, ula.biased, found.ratios) == ("mala", None, True, [])
    agrees(ula.mean, 4, cap=0.02)
    agrees(entry(ula.bias.variance), 1, cap=0.03)
    assert "biased by design" in repr(found)


def test_a_lattice_reaches_to_where_its_density_ends_and_no_further_by_guess():
    space = space_of(1.0 * RANDOM.integers(1, 6, (8, 512, 1)))
    found = with_declared_ends(space, lambda x: np.where(x[:, 0] < 0, -np.inf, 0))
    assert found.values[0].tolist() == [0, 1, 2, 3, 4, 5]
