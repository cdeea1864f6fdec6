"""Each strategy's update against its formula, written out with NumPy and a sort."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import refused

from jbea import es

N = 10
W = np.log(5.5) - np.log(np.arange(1, 6))
W /= W.sum()
MU_EFF = 1 / (W @ W)
C = (MU_EFF + 2) / (N + MU_EFF + 5)
PATH = np.sqrt(C * (2 - C) * MU_EFF)

FORMULAS = {  # of the ranked steps: the mean's shift over sigma, and ln eta
    "xnes": lambda y: (W @ y[:5], W @ ((y[:5] ** 2).sum(1) - N) / (2 * N)),
    "csa": lambda y: (
        W @ y[:5],
        C / (1 + C) * (PATH * np.linalg.norm(W @ y[:5]) / stats.chi.mean(N) - 1),
    ),
    "emna": lambda y: (y[:5].mean(0), np.log(y[:5].var(0).mean()) / 2),
    "cross_entropy": lambda y: (0.7 * y[:5].mean(0), np.log(0.3 + 0.7 * y[:5].var(0).mean()) / 2),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_one_generation_follows_the_formula(name):
    strategy = getattr(es, name)(N)
    candidates, state = strategy.ask(strategy.init(np.arange(N), 2), jax.random.key(0))
    values = np.sin(np.asarray(candidates).sum(1))
    state = strategy.tell(state, values)
    shift, log_eta = FORMULAS[name]((np.asarray(candidates) - np.arange(N))[values.argsort()] / 2)
    np.testing.assert_allclose(state.mean, np.arange(N) + 2 * shift, atol=1e-5)
    assert np.log(state.sigma / 2) == pytest.approx(log_eta, abs=1e-5)


@pytest.mark.parametrize(
    ("values", "success"),
    [([2, 1], True), ([1, 1], True), ([1, 2], False), ([1, np.nan], False), ([np.nan] * 2, False)],
)
def test_one_plus_one_keeps_a_child_that_is_no_worse(values, success):
    strategy = es.one_plus_one(3)
    candidates, state = strategy.ask(strategy.init(jnp.ones(3), 1.0), jax.random.key(0))
    state = strategy.tell(state, values)
    np.testing.assert_array_equal(state.mean, candidates[int(success)])
    assert np.log(state.sigma) == pytest.approx(1 / 3 if success else -1 / 12, abs=1e-6)


@pytest.mark.parametrize("size", [1, 7, 33, 300, 1025])
def test_ranks_are_stable_with_nan_last(size):
    values = np.random.default_rng(0).choice([0, 1, 2, np.inf, -np.inf, np.nan], size)
    expected = np.argsort(np.argsort(values, kind="stable"))
    np.testing.assert_array_equal(es.ranks(jnp.asarray(values)), expected)


def test_a_large_population_is_weighted_like_a_small_one():
    strategy = es.xnes(2, population=300, weights=[3, 1])
    candidates, state = strategy.ask(strategy.init(jnp.zeros(2), 1.0), jax.random.key(0))
    best = np.asarray(candidates)[np.argsort(candidates[:, 0])[:2]]
    mean = strategy.tell(state, candidates[:, 0]).mean
    np.testing.assert_allclose(mean, [0.75, 0.25] @ best, atol=1e-6)


def test_objectives_at_known_points():
    x = jnp.array([1.0, -4.0])
    assert es.p_norm(0.5)(x) == 9
    assert es.p_norm(np.inf)(x) == es.p_norm(1e3)(x) == 4
    assert es.ellipsoid(100)(x) == 1601
    assert es.rosenbrock(jnp.ones(3)) == es.rastrigin(jnp.zeros(3)) == 0
    assert es.transformed(es.linear, "cube")(-2 * x) == -8
    hessian = jax.hessian(es.ellipsoid(100, rotated=True))(jnp.zeros(3)) / 2
    np.testing.assert_allclose(np.linalg.eigvalsh(hessian), [1, 10, 100], rtol=1e-4)
    assert abs(hessian[0, 1]) > 1


def test_the_star_has_non_convex_sublevel_sets():
    a, b = jnp.eye(2)
    assert es.star()((a + b) / 2) > max(es.star()(a), es.star()(b))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: es.xnes(0), "dim must be"),
        (lambda: es.xnes(3, population=0), "population must be"),
        (lambda: es.xnes(3, population=4, parents=5), "cannot exceed"),
        (lambda: es.xnes(3, c_sigma=np.nan), "c_sigma must lie in"),
        (lambda: es.xnes(3, weights=[0, 0]), "positive sum"),
        (lambda: es.csa(3, c_sigma=1.5), r"c_sigma must lie in \(0, 1\]"),
        (lambda: es.one_plus_one(3, target_success=1), "target_success must lie in"),
        (lambda: es.emna(3, population=2), "no spread"),
        (lambda: es.transformed(es.sphere, "square"), "known: sqrt"),
        (lambda: es.chain(es.xnes(3), es.ellipsoid), "call it"),
        (lambda: es.chain(es.xnes, es.sphere), "es.xnes makes a strategy"),
        (lambda: es.xnes(3).tell(es.xnes(3).init(0, 1), np.zeros(7)), "that ask returned"),
    ],
)
def test_bad_input_is_refused_in_one_line(make, message):
    with refused(message):
        make()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [33, 100, 1000])
def test_many_values_rank_as_a_stable_sort_does(size, dtype):
    odd = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-30, -1e-30]
    random = np.random.default_rng(size)
    values = random.choice([*odd, *random.normal(size=size // 3)], size).astype(dtype)
    with jax.enable_x64(dtype == "float64"):
        found = jax.jit(es.ranks)(values)
    np.testing.assert_array_equal(found, np.argsort(np.argsort(values, stable=True)))
