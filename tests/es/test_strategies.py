"""Each strategy's update against its formula, written out with NumPy and a sort."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import refused

from jbea import es
from jbea.es.recombining import State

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
    candidates, state = jax.jit(strategy.ask)(strategy.init(np.arange(N), 2), jax.random.key(0))
    values = np.sin(np.asarray(candidates).sum(1))
    state = jax.jit(strategy.tell)(state, values)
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


def test_a_large_population_is_weighted_like_a_small_one():
    strategy = es.xnes(2, population=300, weights=[3, 1])
    candidates, state = jax.jit(strategy.ask)(strategy.init(np.zeros(2), 1.0), jax.random.key(0))
    candidates = np.asarray(candidates)
    best = candidates[np.argsort(candidates[:, 0])[:2]]
    mean = jax.jit(strategy.tell)(state, candidates[:, 0]).mean
    np.testing.assert_allclose(mean, [0.75, 0.25] @ best, atol=1e-6)


def test_the_yardstick_holds_sigma_in_proportion_to_the_distance():
    strategy = es.yardstick(2, step=3.0)
    state = strategy.tell(State(np.array([3, 0], "float32"), 1.0, draws=np.array([0, 4])), [2, 1])
    assert (state.mean.tolist(), state.sigma) == ([3, 4], 3 * 5 / 2)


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
        (lambda: es.xnes(3, parents=3, weights=[2, 1]), "one number for each of the parents"),
        (lambda: es.xnes(3).init(np.ones(2), 1), r"shape \(2,\), but the strategy has dim 3"),
        (lambda: es.xnes(3).tell(State(jnp.ones(3), 1, draws=0), [1]), r"must have shape \(7,\)"),
        (lambda: es.chain(es.xnes(3), es.ellipsoid), "call it"),
        (lambda: es.chain(es.xnes, es.sphere), "es.xnes makes a strategy"),
        (lambda: es.xnes(3).tell(es.xnes(3).init(0, 1), np.zeros(7)), "that ask returned"),
    ],
)
def test_bad_input_is_refused_in_one_line(make, message):
    with refused(message):
        make()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [1, 7, 33, 300, 1025])  # by pairs, in a loop, and by a sort
def test_values_rank_as_in_a_stable_sort_with_nan_last(size, dtype):
    odd = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-30, -1e-30]
    random = np.random.default_rng(size)
    values = random.choice([*odd, *random.normal(size=size // 3)], size).astype(dtype)
    with jax.enable_x64(dtype == "float64"):
        found = jax.jit(es.ranks)(values)
    np.testing.assert_array_equal(found, np.argsort(np.argsort(values, stable=True)))
