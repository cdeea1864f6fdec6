"""A warm-up finds the target's shape from afar, or says why it could not."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import GAMMA, GAMMA_FIGURES, agrees, refused

import jbea
from jbea import bea, interop, mcmc

DIM = 10
AXES = np.linalg.qr(np.random.default_rng(0).normal(size=(DIM, DIM)))[0]
WIDTHS = np.geomspace(1e-3, 1, DIM)  # so the covariance has the condition number 1e6


def ill_conditioned(x):
    return -jnp.sum((x @ AXES / WIDTHS) ** 2) / 2


def efficiency(kernel):
    over = {"step_size": [kernel.constants()["step_size"].value]}
    found = jbea.sweep(kernel, np.zeros(DIM), "ess_per_gradient", key=1, over=over, chains=256)
    return found.points[0].mean


def accepted(kernel, start):
    return jbea.run(kernel, start, key=1, chains=256, burn_in=100, steps=100).mean["accepted"]


def test_hmc_is_as_efficient_at_condition_1e6_as_on_a_round_normal():
    ill, even = (
        efficiency(mcmc.warm_up(mcmc.hmc, density, np.ones(DIM), key=0))
        for density in (ill_conditioned, bea.normal_target)
    )
    assert max(ill.stderr, even.stderr) < 0.01
    assert ill.value - 4 * ill.stderr > (even.value + 4 * even.stderr) / 2 > 0.1


def test_scales_from_1e_minus_6_to_1e6_are_learned_from_afar_in_a_pytree():
    def density(x):
        return -((x["narrow"] / 1e-6) ** 2 + jnp.sum(((x["wide"] - 1e9) / 1e6) ** 2)) / 2

    kernel = mcmc.warm_up(mcmc.mala, density, {"narrow": 100, "wide": [0, 0]}, key=0)
    assert kernel.preconditioner.triangle is None  # no correlation pays for a matrix
    assert kernel.preconditioner.deviations() == pytest.approx([1e-6, 1e6, 1e6], rel=0.1)


@jax.custom_jvp
def without_a_gradient(x):
    return ill_conditioned(x)


@without_a_gradient.defjvp
def _no_gradient(primals, tangents):
    raise TypeError("it has none")


def test_a_random_walk_learns_its_correlations_with_no_gradient():
    kernel = mcmc.warm_up(mcmc.random_walk, without_a_gradient, np.ones(DIM), key=0)
    whitened = (AXES / WIDTHS).T @ kernel.preconditioner.triangle
    assert np.linalg.cond(whitened) < 1.5
    assert kernel.scale == pytest.approx(2.38 / DIM**0.5, rel=0.15)
    with refused("it has none"):
        mcmc.warm_up(mcmc.mala, without_a_gradient, np.ones(DIM), key=0)


@pytest.mark.slow
def test_a_preconditioned_walk_mixes_as_a_plain_one_does_on_a_round_target():
    root = np.array([[1.0, 0], [30, 0.1]])
    walk = mcmc.random_walk(
        lambda x: bea.normal_target(np.linalg.inv(root) @ x), 1.7, preconditioner=root @ root.T
    )
    plain = mcmc.random_walk(bea.normal_target, 1.7)
    ours, round_one = (
        jbea.mixing(kernel, start, key=0).total_variation[10]
        for kernel, start in ((walk, root @ [4, 4]), (plain, [4.0, 4.0]))
    )
    agrees(ours, round_one.value, cap=0.004, truth_stderr=round_one.stderr)


def test_a_given_number_of_leapfrog_steps_is_kept_off_every_period():
    kernel = mcmc.warm_up(partial(mcmc.hmc, leapfrog_steps=20), bea.normal_target, 0.0, key=0)
    angle = 20 * np.arccos(1 - kernel.step_size**2 / 2)  # by which a path turns on N(0, 1)
    assert kernel.leapfrog_steps == 20 and abs(np.cos(angle)) < 0.7


@pytest.mark.slow
def test_a_model_needs_no_start():
    kernel = mcmc.warm_up(mcmc.barker, GAMMA, key=0)
    found = jbea.run(kernel, 1.0, key=1, burn_in=100, steps=200).mean
    agrees(found["position"], GAMMA_FIGURES[1][0], cap=0.01)
    assert found["accepted"].value == pytest.approx(0.574, abs=4 * 0.5 / 1024**0.5)


@pytest.mark.slow
def test_chains_come_in_through_heavy_tails():
    kernel = mcmc.warm_up(mcmc.random_walk, bea.student_t_target(3), np.full(5, 1e4), key=0)
    assert ((kernel.stride() > 0.5) & (kernel.stride() < 3)).all()


@pytest.mark.parametrize(
    ("name", "wanted"), [("mala", 0.574), pytest.param("nuts", 0.8, marks=pytest.mark.slow)]
)
def test_samplers_of_blackjax_get_a_dense_preconditioner(name, wanted):
    sampler = getattr(pytest.importorskip("blackjax"), name)
    kernel = mcmc.warm_up(sampler, ill_conditioned, np.ones(DIM), key=0)
    assert kernel.constants()["step_size"].value > 0.3  # in standard deviations, of every axis
    assert accepted(kernel, np.zeros(DIM)).value == pytest.approx(wanted, abs=4 * 0.5 / 1024**0.5)


@pytest.mark.slow
def test_hmc_of_blackjax_samples_a_numpyro_model():
    blackjax, numpyro = pytest.importorskip("blackjax"), pytest.importorskip("numpyro")

    def model():
        numpyro.sample("rate", numpyro.distributions.Gamma(50, 1e4))
        numpyro.sample("share", numpyro.distributions.Beta(2, 6))

    kernel = mcmc.warm_up(blackjax.hmc, interop.from_numpyro(model), key=0)
    found = jbea.run(kernel, {"rate": 0.005, "share": 0.3}, key=1, burn_in=50, steps=100)
    agrees(found.mean["position"]["share"], 0.25, cap=0.002)


@pytest.mark.parametrize(
    ("density", "cause"),
    [
        (lambda x: -(x[0] ** 2), r"keep spreading in x\[1\].*improper"),
        pytest.param(
            lambda x: jnp.logaddexp(-((x[0] - 30) ** 2), -((x[0] + 30) ** 2)) - x[1] ** 2,
            r"different values of x\[0\].*several modes",
            marks=pytest.mark.slow,
        ),
        (lambda x: jnp.log(x[0]), "zero density at the start"),
    ],
)
def test_a_warm_up_that_cannot_settle_names_the_cause(density, cause):
    with refused(cause):
        mcmc.warm_up(mcmc.hmc, density, np.zeros(2), key=0)


@pytest.mark.parametrize(
    ("sampler", "start", "cause"),
    [
        (mcmc.ula, 0.0, "trades speed against bias"),
        (mcmc.mala(bea.normal_target, 0.1), 0.0, "not one that has been made"),
        (partial(mcmc.mala, leapfrog_steps=3), 0.0, "has no argument 'leapfrog_steps'"),
        (mcmc.metropolis_hastings, 0.0, "none to learn"),
        (mcmc.mala, None, "give a start"),
    ],
)
def test_what_cannot_be_warmed_up_is_refused(sampler, start, cause):
    with refused(cause):
        mcmc.warm_up(sampler, bea.normal_target, start, key=0)
