"""Whole runs of the strategies with a memory, and of mirrored ones, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import agrees, refused

import jbea
from jbea import es
from jbea.results import mean_of

N, SIZE = 4, 8
W = np.log(4.5) - np.log(np.arange(1, 5))
W /= W.sum()
MU_EFF = 1 / (W @ W)
C_SIGMA = (MU_EFF + 2) / (N + MU_EFF + 5)


def norms(x):
    return np.linalg.norm(x, axis=-1, keepdims=True)


def numpy_rate(rule, runs=512, first=100, last=400):
    """The textbook forms on the sphere, in float64 and with no normalization."""
    draws, every = np.random.default_rng(0), np.arange(runs)[:, None]
    x, sigma, logs = np.ones((runs, N)), np.ones((runs, 1)), []
    s, shift, before = np.zeros((runs, 1)), None, None
    c, p_c, p_sigma = np.ones((runs, N)), np.zeros((runs, N)), np.zeros((runs, N))
    for generation in range(1, last + 1):
        z = draws.standard_normal((runs, SIZE, N))
        if rule == "mirrored":
            z[:, 1::2] = -z[:, ::2]
        if rule == "two_point" and shift is not None:
            z[:, 0] = norms(z[:, 0]) * shift / norms(shift)
            z[:, 1] = -z[:, 0]
        y = z * np.sqrt(c)[:, None]
        values = norms(x[:, None] + sigma[:, None] * y)[..., 0]
        if rule == "mirrored":
            values[np.repeat(values.reshape(runs, -1, 2).max(2), 2, 1) == values] = np.inf
        best = y[every, values.argsort(1)[:, :4]]
        shift = W @ best
        x = x + sigma * shift
        if rule == "two_point":
            rank = values.argsort(1).argsort(1)
            s = 0.7 * s + 0.3 * (rank[:, 1:2] - rank[:, :1]) / (SIZE - 1)
            sigma = sigma * np.exp(s / np.sqrt(N))
        elif rule == "median_success":
            if before is not None:  # j = 2.4
                better = [(values <= before[:, j : j + 1]).sum(1, keepdims=True) for j in (1, 2)]
                s = 0.7 * s + 0.3 * 2 / SIZE * (0.6 * better[0] + 0.4 * better[1] - (SIZE + 1) / 2)
            sigma, before = sigma * np.exp(s / (2 - 2 / N)), np.sort(values, 1)
        else:
            push = np.sqrt(C_SIGMA * (2 - C_SIGMA) * MU_EFF)
            p_sigma = (1 - C_SIGMA) * p_sigma + push * shift / np.sqrt(c)
            length = norms(p_sigma) / stats.chi.mean(N)
            sigma = sigma * np.exp(C_SIGMA / (1 + C_SIGMA) * (length - 1))
        if rule == "sep_cma":
            c_c = (4 + MU_EFF / N) / (N + 4 + 2 * MU_EFF / N)
            c_1 = (N + 2) / 3 * 2 / ((N + 1.3) ** 2 + MU_EFF)
            c_mu = (N + 2) / 3 * 2 * (MU_EFF - 1.75 + 1 / MU_EFF) / ((N + 2) ** 2 + MU_EFF)
            h = length / np.sqrt(1 - (1 - C_SIGMA) ** (2 * generation)) < 1.4 + 2 / (N + 1)
            p_c = (1 - c_c) * p_c + h * np.sqrt(c_c * (2 - c_c) * MU_EFF) * shift
            rank_one = p_c**2 + ~h * c_c * (2 - c_c) * c
            c = (1 - c_1 - c_mu) * c + c_1 * rank_one + c_mu * (W @ best**2)
        logs.append(np.log(norms(x)[:, 0]))
    return mean_of((logs[first - 1] - logs[-1]) / (last - first))


MADE = {
    "two_point": es.two_point(N),
    "median_success": es.median_success(N),
    "sep_cma": es.sep_cma(N),
    "mirrored": es.csa(N, mirrored=True),
}


@pytest.mark.parametrize("rule", MADE)
def test_the_rate_is_that_of_the_textbook_form(rule):
    truth, found = numpy_rate(rule), jbea.convergence_rate(MADE[rule], key=0, chains=256, steps=512)
    assert truth.stderr < 0.01 * truth.value
    agrees(found.rate, truth.value, cap=0.01 * truth.value, truth_stderr=truth.stderr)


@jbea.pytree
class Remembering:
    """A user's (1+1)-ES, which keeps its parent's value and does not ask for it again."""

    dim: int = jbea.static()
    kappa: float = 1 / 3

    def init(self, mean, sigma):
        return es.recombining.State(mean, sigma, jnp.full((), jnp.inf))

    def ask(self, state, key):
        child = state.mean + state.sigma * jax.random.normal(key, (self.dim,))
        return child[None], state._replace(draws=child)

    def tell(self, state, values):
        won = values[0] <= state.memory
        return state._replace(
            mean=jnp.where(won, state.draws, state.mean),
            sigma=state.sigma * jnp.exp(self.kappa * (won - 0.2) / 0.8),
            memory=jnp.minimum(values[0], state.memory),
        )


def test_a_users_strategy_may_remember_values():
    f = es.transformed(es.ellipsoid(10), "sqrt")
    own, ours = (
        jbea.convergence_rate(each, f, key=0, chains=256, steps=2048)
        for each in (Remembering(3), es.one_plus_one(3))
    )
    agrees(own.rate, ours.rate.value, cap=3e-4, truth_stderr=ours.rate.stderr)
    assert own.evaluations == 1


@pytest.mark.slow
def test_remembered_values_pass_through_a_verdict_and_a_gradient():
    strategy = MADE["median_success"]
    found = jbea.ergodicity(es.normalized(strategy, es.sphere), key=0)
    assert found.verdict == "geometric" and found.parts["drift"].ratios[-1].interval[1] < 1
    slope = jbea.rate_gradient(strategy, key=0, wrt="damping").gradient["damping"]
    low, high = (p.rate for p in jbea.sweep(strategy, key=1, over={"damping": [1.3, 1.7]}).points)
    stderr = np.hypot(low.stderr, high.stderr) / 0.4
    agrees(slope, (high.value - low.value) / 0.4, cap=0.003, truth_stderr=stderr)


def test_two_points_need_a_third():
    with refused("at least 3"):
        es.two_point(5, population=2)
