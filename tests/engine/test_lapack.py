"""Batches of matrices, on which an older jaxlib can hang."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import stats

import jbea
from jbea import mcmc
from jbea.core.tracing import Trace, holds
from jbea.engine.batching import lapack

ROUTINES = {
    "cholesky": jnp.linalg.cholesky,
    "solve": lambda a: jnp.linalg.solve(a, a[0]),
    "qr": lambda a: jnp.linalg.qr(a[:, 1:]),
    "eigh": jnp.linalg.eigh,
    "svd": lambda a: jnp.linalg.svd(a[1:], compute_uv=False),
    "bands": lambda a: lax.linalg.tridiagonal_solve(0 * a[0], jnp.diag(a), 0 * a[1], a),
    "in a loop": lambda a: lax.fori_loop(0, 2, lambda _, b: jnp.linalg.inv(b), a),
    "slope": jax.grad(lambda a: jnp.linalg.slogdet(a)[1]),
}


def large_batch(eqn):
    """Of matrices of side 7, at 25 n^3 operations each: jaxlib counts up to 15 n^3."""
    shape = max((variable.aval.shape for variable in eqn.invars), key=len, default=())
    return eqn.primitive.name in lapack._ROUTINES and math.prod(shape[:-2]) * 25 * 7**3 > 200_000


@pytest.mark.internals
@pytest.mark.parametrize("name", ROUTINES)
def test_small_batches_give_the_same_numbers(monkeypatch, name):
    monkeypatch.setattr(lapack, "HANGS", True)
    roots = np.random.default_rng(0).normal(size=(3, 17, 7, 7)).astype("float32")
    matrices = jnp.asarray(roots @ roots.mT + 3 * np.eye(7, dtype="float32"))
    whole = jax.vmap(jax.vmap(ROUTINES[name]))
    parted = lapack.in_small_batches(whole, [Trace(whole, matrices)], jax.devices("cpu")[0])
    assert holds(large_batch, jax.make_jaxpr(whole)(matrices))
    assert not holds(large_batch, jax.make_jaxpr(parted)(matrices))
    found, expected = (jax.tree.leaves(jax.jit(each)(matrices)) for each in (parted, whole))
    for pair in zip(found, expected, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-5)


def test_a_gaussian_process_runs_with_a_block_on_each_core():
    times = np.linspace(0, 1, 24)
    gaps, y = (times[:, None] - times) ** 2, np.sin(7 * times)

    def covariance(x, numbers):
        return numbers.exp(x[0] - gaps * numbers.exp(x[1])) + np.eye(24)

    def log_density(x):
        return jax.scipy.stats.multivariate_normal.logpdf(y, 0 * y, covariance(x, jnp)) - x @ x / 2

    walk = mcmc.random_walk(log_density, scale=1.0)
    state = jbea.run(walk, np.zeros(2), key=0, chains=1024, steps=200, dtype="float64").state
    expected = [
        stats.multivariate_normal.logpdf(y, 0 * y, covariance(x, np)) - x @ x / 2
        for x in np.asarray(state.position)
    ]
    np.testing.assert_allclose(state.log_density, expected, rtol=1e-6)
    assert np.std(expected) > 0.5
