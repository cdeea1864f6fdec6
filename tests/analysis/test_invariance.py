from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import Best

from jbea import es
from jbea.analysis.rate.invariance import invariance
from jbea.analysis.rate.scaling import scaling_invariance


@pytest.mark.parametrize(
    ("f", "optimum", "degree"),
    [
        (es.ellipsoid(1e6, rotated=True), 0, 2),
        (es.star(), 0, 2),
        (es.p_norm(0.5), 0, 1),
        (es.linear, 0, 1),
        (es.transformed(es.sphere, "stairs"), 0, None),
        (lambda x: jnp.tanh(x @ x), 0, None),
        (lambda x: jnp.log(1 + x @ x), 0, None),
        (lambda x: jnp.exp(x @ x), 0, None),
        (lambda x: x @ x - 6 * x.sum() + 45, 3, 2),
        (lambda x: jnp.sum((x - np.float32(0.1)) ** 2), 0.1, 2),
        (lambda x: jnp.sum(x.astype("float32") ** 2), 0, 2),
    ],
)
def test_rounding_and_saturation_are_no_counterexample(f, optimum, degree):
    result = scaling_invariance(f, 5, key=0, optimum=optimum)
    assert result.holds
    assert result.degree == pytest.approx(degree, abs=1e-4)


@pytest.mark.parametrize(
    ("f", "optimum"),
    [
        (es.rastrigin, 0),
        (es.sphere, 1e-3),
        (lambda x: jnp.sum(x**2 + x**4), 0),
        (lambda x: (x @ x) ** 2 + 1e-9 * es.ellipsoid()(x), 0),
        (lambda x: jnp.maximum(x @ x, 1e-4), 0),
        (lambda x: jnp.minimum(x @ x, 1), 0),
    ],
)
def test_a_true_counterexample_is_found(f, optimum):
    example = scaling_invariance(f, 5, key=0, optimum=optimum).counterexample
    with jax.enable_x64(True):
        x, y, scale = (jnp.array(example[name]) for name in ("x", "y", "scale"))
        assert f(optimum + x) < f(optimum + y)
        assert f(optimum + scale * x) >= f(optimum + scale * y)


class UsesValues(Best):
    def tell(self, state, values):
        return state._replace(mean=state.mean + state.sigma * jax.nn.softmax(-values) @ state.draws)


class Shrinks(Best):
    def tell(self, state, values):
        state = super().tell(state, values)
        return state._replace(mean=0.9 * state.mean)


class Moving(NamedTuple):
    mean: jax.Array
    sigma: jax.Array
    velocity: jax.Array
    draws: jax.Array | None = None


class Momentum(Best):
    def init(self, mean, sigma):
        return Moving(mean, sigma, jnp.zeros_like(mean))

    def tell(self, state, values):
        new = super().tell(state, values)
        return Moving(new.mean + state.velocity / 2, new.sigma, new.mean - state.mean, new.draws)


class NormalizedMomentum(Momentum):
    def normalize(self, state):
        mean, velocity = state.mean / state.sigma, state.velocity / state.sigma
        return state._replace(mean=mean, sigma=jnp.ones_like(state.sigma), velocity=velocity)


class HalfNormalized(Momentum):
    def normalize(self, state):
        return state


class Guarded(Best):
    """Its sigma never falls through the threshold, but a smaller one is left alone."""

    def __init__(self, dim, threshold):
        self.dim, self.floor, self.threshold = dim, 0.0, threshold

    def tell(self, state, values):
        new = super().tell(state, values)
        held = jnp.where(state.sigma >= self.threshold, self.threshold, 0)
        return new._replace(sigma=jnp.maximum(new.sigma, held))


class InADict:
    """The same strategy, with a state whose scaling must be found."""

    def __init__(self, inner):
        self.dim, self.inner = inner.dim, inner

    def init(self, mean, sigma):
        return {"x": mean, "step": sigma}

    def ask(self, state, key):
        candidates, asked = self.inner.ask(self.inner.init(state["x"], state["step"]), key)
        return candidates, state | {"draws": asked.draws}

    def tell(self, state, values):
        asked = self.inner.init(state["x"], state["step"])._replace(draws=state["draws"])
        return self.init(*self.inner.tell(asked, values)[:2])


@pytest.mark.parametrize("wrapped", [lambda x: x, InADict], ids=["tuple", "dict"])
@pytest.mark.parametrize("dim", [3, 60])
def test_a_floor_that_acts_only_from_above_is_found_at_any_scale(wrapped, dim):
    assert invariance(wrapped(Guarded(dim, 0.0)), key=0).holds
    for threshold in np.geomspace(1e-2, 1e-15, 9):
        found = invariance(wrapped(Guarded(dim, threshold)), key=0)
        assert set(found.counterexamples) == {"scale"}, threshold


class Forgetful(Best):
    def tell(self, state, values):
        return super().tell(state, values)._replace(draws=None)


@pytest.mark.parametrize(
    ("strategy", "failures"),
    [
        (UsesValues(3), {"transform", "normalization"}),
        (Shrinks(3), {"translation"}),
        (Best(3, floor=1e-8), {"scale"}),
        (Forgetful(3), set()),
        (Momentum(3), set()),
        (NormalizedMomentum(3), set()),
        (HalfNormalized(3), {"normalization"}),
    ],
)
def test_each_invariance_can_fail_alone(strategy, failures):
    assert set(invariance(strategy, key=0).counterexamples) == failures


@pytest.mark.parametrize(
    "strategy",
    [
        es.xnes(2, c_sigma=1.9, c_m=0.7),
        es.csa(2, c_sigma=0.9, damping=0.8),
        es.xnes(1, population=50),
    ],
)
def test_values_that_a_fast_strategy_drives_into_rounding_are_no_counterexample(strategy):
    assert all(invariance(strategy, key=key).holds for key in range(200))
