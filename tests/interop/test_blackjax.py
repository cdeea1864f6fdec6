"""BlackJAX's samplers as kernels."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import agrees, refused

import jbea
from jbea import bea, interop, mcmc
from jbea.engine.backend import local_backend
from jbea.engine.batching.plan import planned
from jbea.engine.starts import as_starts
from jbea.interop.blackjax_sampler import health_counts, target_of

blackjax = pytest.importorskip("blackjax")
NORMAL, ONES = bea.normal_target, np.ones(2)
ARGUMENTS = {
    "nuts": {"step_size": 0.7},
    "mala": {"step_size": 1},
    "normal_random_walk": {"sigma": 1.5},
    "hmc": {"step_size": 0.5, "num_integration_steps": 3},
    "dhmc": {"step_size": 0.5},
    "ghmc": {"step_size": 0.7, "momentum_inverse_scale": ONES, "alpha": 0.5, "delta": 0.2},
    "adjusted_mclmc": {"step_size": 0.7, "num_integration_steps": 3},
    "orbital_hmc": {"step_size": 0.3, "period": 5},
    "slice_sampling": {},
    "elliptical_slice": {"mean": 0 * ONES, "cov": ONES},
    "mgrad_gaussian": {"covariance": np.eye(2)},
    "rmh": {"proposal_generator": lambda key, x: x + jax.random.normal(key, x.shape)},
}


WITH_A_PRIOR = ("elliptical_slice", "mgrad_gaussian")  # which add a standard normal of their own
# The adapter renews the key in dhmc's state, and draws from the orbit of orbital_hmc.
SPECIAL = ("dhmc", "orbital_hmc", *WITH_A_PRIOR)


def adapted(name):
    if not hasattr(blackjax, name):
        pytest.skip("not in this version of BlackJAX")
    return interop.from_blackjax(getattr(blackjax, name), NORMAL, **ARGUMENTS[name])


@pytest.mark.internals
@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_sampler_names_its_target_and_keeps_the_shapes_of_its_state(name):
    kernel = adapted(name)
    assert kernel.log_density(jnp.ones(2)) == pytest.approx(-2 if name in WITH_A_PRIOR else -1)
    plan, _ = planned(kernel, as_starts(ONES, None, 1), None, "float32", local_backend())
    assert jax.tree.map(np.shape, plan.observed) == {"position": (2,), "accepted": ()}


@pytest.mark.parametrize(
    "name", ["nuts", *(pytest.param(name, marks=pytest.mark.slow) for name in SPECIAL)]
)
def test_a_sampler_samples_the_target_that_it_names(name):
    kernel, precision = adapted(name), 2 if name in WITH_A_PRIOR else 1
    found = jbea.run(
        kernel,
        ONES,
        key=0,
        burn_in=100,
        steps=200,
        observe=lambda s: [s.position[0] ** 2, s.accepted],
    )
    agrees(found.mean[0], 1 / precision, cap=0.015)
    assert 0.2 < found.mean[1].value <= 1


def test_mala_accepts_and_responds_to_its_step_size_as_ours_does():
    theirs, ours = (
        jbea.expectation_gradient(kernel, ONES, "accepted", key=key, steps=512)
        for key, kernel in enumerate(
            [interop.from_blackjax(blackjax.mala, NORMAL, 1), mcmc.mala(NORMAL, 1)]
        )
    )
    agrees(theirs.mean, ours.mean.value, truth_stderr=ours.mean.stderr, cap=0.002)
    slope = ours.gradient["step_size"]
    agrees(theirs.gradient["step_size"], slope.value, truth_stderr=slope.stderr, cap=0.01)


def test_a_count_is_swept_and_not_differentiated():
    kernel = interop.from_blackjax(blackjax.nuts, NORMAL, step_size=0.01)
    constants = kernel.constants()
    assert [name for name in constants if constants[name].own] == ["step_size"]
    changed = kernel.with_constants([constants["max_num_doublings"].path], [1])
    assert changed.arguments.wrapped == {"step_size": 0.01, "max_num_doublings": 1}
    with refused("whole number"):
        jbea.tune(kernel, ONES, "accepted", key=0, wrt="max_num_doublings")
    with refused("whole numbers"):
        jbea.sweep(kernel, ONES, "accepted", key=0, over={"max_num_doublings": [1.5]})


def test_gradients_are_counted_by_the_stages_of_the_integrator():
    schemes, state = blackjax.mcmc.integrators, {"logdensity_grad": 0}
    report = {"num_integration_steps": 4, "nonans": False}
    for scheme, stages in [(schemes.velocity_verlet, 1), (schemes.yoshida, 3)]:
        found = health_counts(blackjax.hmc, {"integrator": scheme}, state, report)
        assert found == {"gradients": 4 * stages, "nan": True}
    assert health_counts(blackjax.mclmc, {}, state, {}) == {"gradients": 2}


def test_a_target_that_the_arguments_do_not_settle_is_not_claimed():
    assert target_of(lambda f, theta_init: None, {"theta_init": 0}, NORMAL) is None
    assert target_of(lambda f, covariance=None, cov_svd=None: None, {}, NORMAL) is None


def test_divergences_are_reported():
    kernel = interop.from_blackjax(
        blackjax.hmc, lambda x: -jnp.sum(x**4), step_size=0.7, num_integration_steps=5
    )
    found = jbea.run(kernel, 0.0, key=0, chains=256, steps=50)
    assert f"{found.health['divergent']:,} steps were divergent" in found.message
    assert found.health["divergent"] > 100 and found.health["gradients"] == 5 * 256 * 50


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: blackjax.mala(NORMAL, 0.1), "interop.from_blackjax"),
        (lambda: blackjax.mala, "interop.from_blackjax"),
        (lambda: jbea.kernel(blackjax.mala(NORMAL, 0.1).step), "interop.from_blackjax"),
        (lambda: interop.from_blackjax(blackjax.mala(NORMAL, 0.1), NORMAL), "the constructor"),
        (lambda: interop.from_blackjax(blackjax.mala, NORMAL), "needs the argument step_size"),
        (lambda: interop.from_blackjax(blackjax.mala, NORMAL, scale=1), "it has: step_size"),
        (lambda: interop.from_blackjax(blackjax.mala, NORMAL, -1), "step_size must lie"),
        (lambda: interop.from_blackjax(blackjax.mala, NORMAL, 1, step_size=1), "once each"),
        (lambda: interop.from_blackjax(blackjax.mala, NORMAL, "big"), "must be a number"),
        (lambda: interop.from_blackjax(blackjax.sgld, NORMAL), "mcmc.ula"),
        (lambda: interop.from_blackjax(blackjax.window_adaptation, NORMAL), "warm-up"),
    ],
)
def test_bad_input_is_named(make, message):
    with refused(message):
        jbea.run(make(), ONES, key=0)


@pytest.mark.slow
def test_a_step_size_is_differentiated_by_jax():
    def accepted(h):
        kernel = interop.from_blackjax(blackjax.normal_random_walk, NORMAL, sigma=h)
        return jbea.differentiable_expectation(kernel, 0.0, "accepted", key=0)

    assert jax.grad(accepted)(2.0) == pytest.approx(-1 / (2 * np.pi), abs=0.005)


@pytest.mark.slow
def test_a_checkpoint_gives_the_same_bracket_again(tmp_path):
    pytest.importorskip("orbax.checkpoint")
    kernel = interop.from_blackjax(blackjax.mala, NORMAL, 0.5)
    first, again = (jbea.geometric_rate(kernel, 0.0, key=0, checkpoint=tmp_path) for _ in range(2))
    assert first.at_most and first.to_dict() == again.to_dict()
