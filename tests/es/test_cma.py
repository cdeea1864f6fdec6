"""CMA-ES against the equations of Hansen's tutorial, and its invariance."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import agrees, refused

import jbea
from jbea import es
from jbea.core.adapters.naming import describe
from jbea.es.objectives import rotation


def tutorial(strategy, mean, sigma, covariance, p_sigma, p_c, x, values, generation):
    """One update in the tutorial's own terms, with the Cholesky factor as the root of C."""
    n, w, size = strategy.dim, strategy.weights, strategy.population
    c_s, c_c, c_1, c_mu = strategy.c_sigma, strategy.c_c, strategy.c_1, strategy.c_mu
    mu_eff, y = 1 / np.sum(w**2), ((x - mean) / sigma)[np.argsort(values)]
    step, whiten = w @ y[: len(w)], np.linalg.inv(np.linalg.cholesky(covariance))
    length = np.sqrt(2) * np.exp(np.subtract(*jax.scipy.special.gammaln(np.array([n + 1, n]) / 2)))
    p_sigma = (1 - c_s) * p_sigma + np.sqrt(c_s * (2 - c_s) * mu_eff) * whiten @ step
    norm = np.linalg.norm(p_sigma)
    h = norm / np.sqrt(1 - (1 - c_s) ** (2 * generation + 2)) < (1.4 + 2 / (n + 1)) * length
    p_c = (1 - c_c) * p_c + h * np.sqrt(c_c * (2 - c_c) * mu_eff) * step
    bad = np.log((size + 1) / 2) - np.log(np.arange(len(w) + 1, size + 1))
    limits = 1 + c_1 / c_mu, 1 + 2 * bad.sum() ** 2 / (bad @ bad) / (mu_eff + 2)
    bad *= strategy.active * min(*limits, (1 - c_1 - c_mu) / (n * c_mu)) / -bad.sum()
    used = np.append(w, bad * n / np.sum((y[len(w) :] @ whiten.T) ** 2, 1))
    kept = 1 + c_1 * (1 - h) * c_c * (2 - c_c) - c_1 - c_mu * (1 + bad.sum())
    covariance = kept * covariance + c_1 * np.outer(p_c, p_c) + c_mu * (y.T * used) @ y
    eta = np.exp(c_s / strategy.damping * (norm / length - 1))
    return mean + sigma * step, sigma * eta, covariance, p_sigma, p_c


@pytest.mark.parametrize(
    ("dim", "active"), [(1, False), (5, False), (5, True), (30, True), (30, False), (60, True)]
)
def test_it_follows_the_tutorials_equations(dim, active):
    strategy = es.cma(dim, active=active)
    ask, tell = jax.jit(strategy.ask), jax.jit(strategy.tell)
    with jax.enable_x64():
        state = strategy.init(jnp.ones(dim), 0.01)  # so small that h_sigma stalls the path
        plain = np.ones(dim), 0.01, np.eye(dim), np.zeros(dim), np.zeros(dim)
        for generation in range(40):
            x, state = ask(state, jax.random.key(generation))
            values = np.asarray(x) ** 2 @ np.logspace(0, 3, dim)
            state = tell(state, values)
            plain = tutorial(strategy, *plain, np.asarray(x), values, generation)
        np.testing.assert_allclose(state.mean, plain[0], 1e-6)
        expected = plain[1] ** 2 * plain[2]
        np.testing.assert_allclose(state.sigma**2 * state.covariance, expected, 1e-5)
        assert np.linalg.det(state.covariance) == pytest.approx(1)


@pytest.mark.slow
def test_the_rate_and_the_covariance_are_affine_invariant_after_20000_generations():
    strategy, ellipsoid = es.cma(10), es.ellipsoid(1e6, rotated=True)
    round_ = jbea.convergence_rate(strategy, es.sphere, key=0, chains=256).rate
    kernel = es.normalized(strategy, ellipsoid)
    late = jbea.run(kernel, 1.0, key=1, chains=256, burn_in=20_000, steps=2000, dtype="float32")
    agrees(late.mean["log_eta"], -round_.value, truth_stderr=round_.stderr, cap=3e-4)
    assert late.health["nan"] == 0
    root = np.logspace(0, 3, 10)[:, None] * rotation(10)  # of the Hessian
    whitened = root @ late.state.search.covariance @ root.T / 1e3
    gap = whitened.mean(0) - np.eye(10) * np.trace(whitened.mean(0)) / 10
    stderr = whitened.std(0) / 16
    assert (np.abs(gap) < 4 * stderr).all() and stderr.max() < 0.05


@pytest.mark.slow
def test_its_verdict_says_that_the_theorem_is_for_isotropic_strategies():
    found = jbea.ergodicity(es.normalized(es.cma(3), es.sphere), key=0)
    assert found.verdict == "geometric" and "only for isotropic strategies" in found.message


@pytest.mark.parametrize("make", [es.cma, es.sep_cma])
def test_a_changed_constant_acts_as_if_it_had_been_given(make):
    """Sweeps and gradients change the constants of one strategy, and do not make it again."""
    strategy = make(3)
    changed = es.chain(strategy, es.sphere)
    changed = changed.with_constants([changed.constants()["damping"].path], [1.5]).strategy
    assert describe(changed) == describe(make(3, damping=1.5)) != describe(strategy)


def test_a_learnt_shape_can_be_made_round():
    full, diagonal = es.cma(2), es.sep_cma(2)
    tilted = full.init(np.ones(2), 1.0)._replace(factor=np.array([[2.0, 0], [1, 0.5]], "float32"))
    np.testing.assert_array_equal(tilted.covariance, [[4, 2], [2, 1.25]])
    np.testing.assert_array_equal(full.isotropic(tilted).covariance, np.eye(2))
    scaled = diagonal.init(np.ones(2), 1.0)._replace(scales=np.array([2.0, 0.5]))
    np.testing.assert_array_equal(diagonal.isotropic(scaled).scales, [1, 1])


def test_learning_rates_that_leave_no_covariance_are_refused():
    with refused(r"c_1 \+ c_mu must be at most 1"):
        es.cma(3, c_1=0.6, c_mu=0.6)
