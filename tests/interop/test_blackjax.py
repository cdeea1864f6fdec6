"""BlackJAX's samplers as kernels."""

import functools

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


@pytest.mark.parametrize("name", ["mclmc", "adjusted_mclmc", "slice_sampling", "elliptical_slice"])
def test_only_a_sampler_without_an_accept_step_is_biased_whatever_it_is_called(name):
    arguments = ARGUMENTS.get(name, {"L": 1.0, "step_size": 0.5})
    wrapped = interop.from_blackjax(lambda f: getattr(blackjax, name)(f, **arguments), NORMAL)
    assert wrapped.biased == (name == "mclmc")


MODEL = bea.Model(
    bea.normal(0 * ONES, 1.0), np.full((1, 2), 2.0), lambda p, y: -jnp.sum((y - p) ** 2) / 2
)


@pytest.mark.parametrize("given", [MODEL, MODEL.posterior()])
def test_a_models_prior_counts_once_whatever_normal_the_sampler_adds(given):
    kernel = interop.from_blackjax(blackjax.elliptical_slice, given, mean=ONES, cov=4 * ONES)
    x, posterior = jnp.array([0.5, -1.0]), MODEL.posterior()
    assert kernel.log_density(x) == pytest.approx(posterior(x))
    likelihood = kernel.init(x, jax.random.key(0)).inner.logdensity
    assert likelihood - jnp.sum((x - 1) ** 2) / 8 == pytest.approx(posterior(x))


@pytest.mark.slow
def test_a_sampler_that_adds_a_prior_samples_a_models_posterior():
    covariance = np.array([[2.0, 0.5], [0.5, 1.0]])
    kernel = interop.from_blackjax(blackjax.mgrad_gaussian, MODEL, covariance, -ONES)
    found = jbea.run(kernel, ONES, key=0, burn_in=100, steps=100, observe=lambda s: s.position[0])
    agrees(found.mean, 1, cap=0.01)


def test_a_prior_is_known_by_the_code_that_adds_it_and_not_by_the_name_of_an_argument():
    x, factors = jnp.ones(2), blackjax.mcmc.marginal_latent_gaussian.svd_from_covariance
    walk = interop.from_blackjax(lambda f, cov: blackjax.normal_random_walk(f, cov), NORMAL, ONES)
    assert walk.log_density(x) == -1
    factored = interop.from_blackjax(
        blackjax.mgrad_gaussian, NORMAL, cov_svd=factors(2 * np.eye(2))
    )
    assert factored.log_density(x) == pytest.approx(-1.5)
    bound = functools.partial(blackjax.elliptical_slice, mean=0 * ONES, cov=ONES)
    assert interop.from_blackjax(bound, NORMAL).log_density(x) == pytest.approx(-2)
    assert interop.from_blackjax(lambda f: bound(f), NORMAL).log_density is None
    with refused("adds a normal prior"):
        interop.from_blackjax(lambda f: bound(f), MODEL)


def test_an_infinite_default_may_be_spelled_out_and_is_not_tuned():
    arguments = ARGUMENTS["adjusted_mclmc"] | {"L_proposal_factor": jnp.inf}
    constants = interop.from_blackjax(blackjax.adjusted_mclmc, NORMAL, **arguments).constants()
    assert constants["step_size"].own and not constants["L_proposal_factor"].own
    with refused("step_size must lie"):
        interop.from_blackjax(blackjax.mala, NORMAL, np.inf)


def test_a_counter_of_path_lengths_goes_on_from_a_place_of_each_chains_own():
    """ChEES's parameters have this form."""
    rules = {"next_random_arg_fn": lambda i: i + 1, "integration_steps_fn": lambda i: 1 + i % 3}
    kernel = interop.from_blackjax(blackjax.dhmc, NORMAL, step_size=0.5, **rules)
    found = jbea.run(kernel, ONES, key=0, chains=16, steps=6)
    assert found.health["gradients"] == 16 * (1 + 2 + 3) * 2
    plan, _ = planned(kernel, as_starts(ONES, None, 1), None, "float32", local_backend())
    assert not [path for path in plan.hidden.values() if "random" in path or "counter" in path]


def test_what_pathfinder_reports_beside_its_parameters_is_told_from_them():
    found = {"step_size": np.full(4, 0.5), "_pathfinder_psis_pareto_k": 0.3}
    with refused("one for each of its chains"):
        jbea.run(interop.from_blackjax(blackjax.nuts, NORMAL, **found), ONES, key=0)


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
