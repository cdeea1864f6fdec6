"""Chains that each stop at their own time."""

import jax
import numpy as np
from support import agrees

import jbea
from jbea.core.adapters.adoption import as_kernel
from jbea.core.adapters.probing import as_pytree
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import as_starts
from jbea.engine.stopping import Stopping, until_stopped
from jbea.results import mean_of


def test_a_simple_walk_leaves_an_interval_after_its_half_width_squared_and_stays_there():
    walk = as_kernel(jbea.kernel(lambda n, key: n + 2 * jax.random.bernoulli(key) - 1))
    kernel = Stopping(walk, as_pytree(lambda kernel, n, steps: abs(n) == 6))

    def stopped(most):
        return until_stopped(Ensemble(kernel, as_starts(0, None, 8192), key=0), 0, most, "")

    whole, cut = stopped(10**6), stopped(20)
    agrees(mean_of(whole.steps), 36, cap=0.4)
    assert whole.stopped.all() and set(whole.inner) == {-6, 6}
    np.testing.assert_array_equal(cut.steps, np.minimum(whole.steps, 20))
    np.testing.assert_array_equal(cut.stopped, whole.steps <= 20)
