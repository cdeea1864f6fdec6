"""The random walk, and the single-chain, incremental and annealed algorithms of the paper."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from support import GAMMA, GAMMA_FIGURES, GAMMA_MLE, agrees, refused, unit_normal

import jbea
from jbea import bea
from jbea.results import mean_of


@pytest.mark.parametrize("scale", [0.5, 2.4, 10])
def test_acceptance_of_a_random_walk_on_a_normal(scale):
    result = jbea.run(bea.random_walk(bea.normal_target, scale), 0, key=0, burn_in=200)
    agrees(result.mean["accepted"], 2 / np.pi * np.arctan(2 / scale), cap=1e-3)


def test_a_skewed_and_a_bounded_target_where_nan_is_rejected():
    def log_density(p):  # Gamma(3) and Beta(2, 5); NaN outside
        return 2 * jnp.log(p["a"]) - p["a"] + jnp.log(p["b"]) + 4 * jnp.log1p(-p["b"])

    kernel = bea.random_walk(log_density, [3, 0.3])
    result = jbea.run(kernel, {"a": 1, "b": 0.5}, key=0, burn_in=200)
    agrees(result.mean["position"]["a"], 3, cap=0.01)
    agrees(result.mean["position"]["b"], 2 / 7, cap=1e-3)
    assert result.health["nan"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("power", [1, 10, 100])
def test_data_at_a_power_is_a_temperature(power):
    """Equations 35 and 36, on the gamma shape."""
    mean, variance, _ = GAMMA_FIGURES[power]

    def observe(state):
        return state.position, power * (state.position - mean) ** 2

    for kernel in (
        bea.random_walk(GAMMA.posterior(power), 2 / power**0.5),
        bea.single_chain(GAMMA, temperature=1 / power),
    ):
        result = jbea.run(kernel, 1.0, key=0, burn_in=500, observe=observe)
        agrees(result.mean[0], mean, cap=3e-3)
        agrees(result.mean[1], variance, cap=0.015)


def test_two_single_chains_are_offered_one_point_and_meet_if_both_accept_it():
    kernel = bea.single_chain(GAMMA)

    def step(key):
        return kernel.coupled_step(kernel.init(0.5, key), kernel.init(6.0, key), key)

    with jax.debug_key_reuse(False):
        pair = jax.device_get(jax.jit(jax.vmap(step))(jax.random.split(jax.random.key(0), 64)))
    both = pair[0].accepted & pair[1].accepted
    np.testing.assert_array_equal(pair[0].position == pair[1].position, both)
    assert 0 < both.sum() < 64


def test_incremental_reports_the_bayes_estimate_at_each_size():
    kernel = bea.incremental(GAMMA, list(GAMMA_FIGURES), proposal="normal", scale=2, steps=100)
    progress = jbea.run(kernel, key=0, steps=3000).state.progress
    assert (progress.finished == 4).all()
    for estimates, (mean, *_) in zip(progress.estimates.T, GAMMA_FIGURES.values(), strict=True):
        agrees(mean_of(estimates), mean, cap=0.01)
    assert abs(progress.estimates[:, -1].mean() - GAMMA_MLE) < 2e-3


def test_incremental_takes_more_rows_and_then_copies():
    y = np.random.default_rng(0).normal(2, 1, 600)
    model = bea.Model(bea.normal(0, 1), y, unit_normal)
    kernel = bea.incremental(
        model, [3, 300, 1200], proposal="normal", scale=0.1, steps=50, shuffle=None
    )
    estimates = jbea.run(kernel, key=0, chains=256, steps=1200).state.progress.estimates
    truths = y[:3].sum() / 4, y[:300].sum() / 301, 2 * y.sum() / 1201
    for column, truth, cap in zip(estimates.T, truths, (0.02, 2e-3, 1e-3), strict=True):
        agrees(mean_of(column), truth, cap=cap)


def test_unseen_rows_are_not_evaluated():
    seen = []
    model = bea.Model(bea.normal(), np.arange(2000.0), unit_normal)

    def term(row):
        jax.debug.callback(seen.append, row)
        return row

    assert jax.jit(lambda stop: model.shuffled(0).sum_rows(lambda y: y * 0 + 1, stop))(1999) == 1999
    model = jax.tree.map(jnp.asarray, model)
    assert jax.jit(lambda stop: model.sum_rows(term, stop, 260))(300) == sum(range(260, 300))
    jax.effects_barrier()
    assert len(seen) == 256


ENERGIES = np.array([0.5, 1.0, 2.0, 1.0, 0.0])  # a local minimum at 0, behind a barrier of 1.5
NEIGHBOURS = (np.eye(5, k=1) + np.eye(5, k=-1)) / np.array([1, 2, 2, 2, 1])[:, None]


def propagated(temperatures):
    distribution = np.eye(5)[0]
    for temperature in temperatures:
        rise = np.maximum((ENERGIES[:, None] - ENERGIES) / temperature, -700)
        moves = np.minimum(NEIGHBOURS, NEIGHBOURS.T * np.exp(np.minimum(rise, 700)))
        distribution = distribution @ (moves + np.diag(1 - moves.sum(1)))
    return distribution


@pytest.mark.parametrize(
    ("schedule", "temperatures", "found"),
    [
        (bea.logarithmic(2), 2 / np.log(np.arange(3000) + np.e), (0.75, 1)),
        (bea.geometric(2, 0.5), np.maximum(2 * 0.5 ** np.arange(3000), 1e-9), (0, 0.2)),
    ],
    ids=["slow finds the minimum", "fast is trapped"],
)
def test_annealing_on_a_finite_space_is_exact(schedule, temperatures, found):
    kernel = bea.annealed(ENERGIES, schedule, proposal=NEIGHBOURS)
    ends = jbea.run(kernel, 0, key=0, chains=4096, steps=3000).state.position
    shares, exact = np.bincount(ends, minlength=5) / 4096, propagated(temperatures)
    assert (np.abs(shares - exact) <= 4 * np.sqrt(exact * (1 - exact) / 4096) + 1e-9).all()
    assert found[0] < shares[4] < found[1]


def test_a_schedule_of_optax_gives_the_temperature_of_each_step():
    kernel = bea.annealed(ENERGIES, optax.linear_schedule(2, 0.5, 3), proposal=NEIGHBOURS)
    ends = jbea.run(kernel, 0, key=0, chains=4096, steps=6, batching="vmap").state.position
    shares, exact = np.bincount(ends, minlength=5) / 4096, propagated([2, 1.5, 1, 0.5, 0.5, 0.5])
    assert (np.abs(shares - exact) <= 4 * np.sqrt(exact * (1 - exact) / 4096)).all()
    assert not kernel.homogeneous


@pytest.mark.parametrize(("temper", "optimum"), [("likelihood", 2.0), ("posterior", 1.0)])
def test_cooling_leads_to_the_maximum_likelihood_or_the_map(temper, optimum):
    model = bea.Model(bea.normal(), [2.0], unit_normal)
    kernel = bea.annealed(
        model, bea.geometric(1, 0.995), proposal="normal", scale=0.1, temper=temper
    )
    ends = jbea.run(kernel, key=0, chains=256, steps=2000, batching="vmap").state.position
    agrees(mean_of(ends), optimum, cap=1e-3)


def test_annealing_an_energy_with_a_users_proposal():
    spins = np.array(list(itertools.product([-1, 1], repeat=4)))
    weights = np.exp((spins[:, 1:] * spins[:, :-1]).sum(1) / 2)

    def flip(s, key):
        return s.at[jax.random.randint(key, (), 0, 4)].multiply(-1)

    kernel = bea.annealed(lambda s: -jnp.sum(s[1:] * s[:-1]), 2.0, proposal=flip)
    result = jbea.run(kernel, [1, 1, 1, 1], key=0, burn_in=100, observe=lambda s: s.log_density)
    agrees(result.mean, 2 * weights @ np.log(weights) / weights.sum(), cap=0.01)


def test_a_kernel_reports_when_rounding_decides():
    kernel = bea.random_walk(lambda x: -1e6 - x**2, 0.1, temperature=0.01)
    options = {"key": 0, "steps": 50, "batching": "vmap"}
    assert jbea.run(kernel, 0, **options).status == "imprecise"
    assert jbea.run(kernel, 0, **options, dtype="float64").status == "ok"


IMPROPER = bea.Model(bea.flat(), [1.0], unit_normal, initial=bea.normal())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jbea.run(bea.random_walk(GAMMA), -1, key=0), "zero density at the start"),
        (lambda: jbea.run(bea.random_walk(jnp.log), -1, key=0), "`log` is NaN at the start"),
        (lambda: jbea.run(bea.random_walk(jnp.sum, [1, 2]), [0] * 3, key=0), "scale has 2"),
        (lambda: jbea.run(bea.annealed(ENERGIES), 7, key=0), "zero density at the start"),
        (lambda: bea.random_walk(jnp.sum, 0), "scale must lie in"),
        (lambda: bea.random_walk(jnp.sum, proposal="cube"), "known: normal, student_t, ball"),
        (lambda: bea.annealed(ENERGIES, proposal=np.ones((5, 5))), "rows have sum 1"),
        (lambda: bea.annealed(np.eye(2)), "a Model, an energy function, or a vector of energies"),
        (lambda: bea.single_chain(IMPROPER), "the prior must be proper"),
        (lambda: bea.incremental(GAMMA, [10, 5]), "increasing"),
        (lambda: bea.uniform(1, 1), "low must be below high"),
        (lambda: bea.Model(bea.flat(), [1.0], unit_normal), "initial="),
        (lambda: bea.Model((0, 1), [1.0], unit_normal), "log_prob"),
        (lambda: bea.Model(bea.normal(), {"a": [1], "b": [1, 2]}, unit_normal), "number of rows"),
        (lambda: bea.Model(bea.normal(), [1, np.nan], unit_normal), "data must be finite"),
    ],
)
def test_bad_input_is_refused_in_one_line(make, message):
    with refused(message):
        make()
