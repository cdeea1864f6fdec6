"""The strategies with a memory, and mirrored ones, against their textbook forms in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import refused

from jbea import es
from jbea.core.draws import normal

N, SIZE = 4, 8
W = np.log(4.5) - np.log(np.arange(1, 5))
W /= W.sum()
MU_EFF = 1 / (W @ W)
C_SIGMA = (MU_EFF + 2) / (N + MU_EFF + 5)


def norms(x):
    return np.linalg.norm(x, axis=-1, keepdims=True)


def textbook(rule, draws):
    """The last means on the sphere, from normals with the axes (generation, run, row, N)."""
    runs = draws.shape[1]
    x, sigma, every = np.ones((runs, N)), np.ones((runs, 1)), np.arange(runs)[:, None]
    s, shift, before = np.zeros((runs, 1)), None, None
    c, p_c, p_sigma = np.ones((runs, N)), np.zeros((runs, N)), np.zeros((runs, N))
    for generation, z in enumerate(draws, 1):
        if rule == "mirrored":
            z = np.stack([z, -z], 2).reshape(runs, SIZE, N)
        if rule == "two_point":
            if shift is not None:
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
    return x


MADE = {
    "two_point": es.two_point(N),
    "median_success": es.median_success(N),
    "sep_cma": es.sep_cma(N),
    "mirrored": es.csa(N, mirrored=True),
}


@pytest.mark.parametrize("rule", MADE)
def test_it_takes_the_steps_of_the_textbook_form(rule):
    strategy = MADE[rule]

    def generation(state, key):
        draws = normal(key, (strategy.rows, N), float)  # those that ask will make
        candidates, state = strategy.ask(state, key)
        return strategy.tell(state, jnp.sum(candidates**2, 1)), draws

    def run(key):
        first = strategy.init(jnp.ones(N), 1.0)
        last, draws = jax.lax.scan(generation, first, jax.random.split(key, 40))
        return last.mean, draws

    with jax.enable_x64(), jax.debug_key_reuse(False):
        runs = jax.jit(jax.vmap(run, out_axes=(0, 1)))
        means, draws = map(np.array, runs(jax.random.split(jax.random.key(0), 64)))
    gaps = norms(means - textbook(rule, draws))
    assert (gaps < 1e-6 * norms(means)).all() and np.median(norms(means)) < 0.1


def test_two_points_need_a_third():
    with refused("at least 3"):
        es.two_point(5, population=2)
