"""A sampler of a density in free coordinates takes and shows the parameters themselves."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import refused

import jbea
from jbea import mcmc
from jbea.core.adapters.naming import describe
from jbea.core.kernel import FreeDensity
from jbea.engine.starts import as_starts
from jbea.mcmc.constrained import Constrained


@jbea.pytree
class Positive(FreeDensity):
    """A gamma variable x, by its logarithm, and a value that follows from it."""

    def __call__(self, free):
        return 3 * free["x"] - jnp.exp(free["x"])

    def natural(self, free):
        return {"x": jnp.exp(free["x"]), "twice": 2 * jnp.exp(free["x"])}

    def free(self, natural):
        return {"x": jnp.log(natural["x"])}

    def draw_start(self, key):
        return {"x": jnp.log(5.0)}


WALK = mcmc.random_walk(Positive(), 0.01)


def test_it_steps_in_free_coordinates_and_shows_the_parameters():
    first = WALK.init({"x": 100}, jax.random.key(0))
    state, info = jax.jit(WALK.advance)(first, jax.random.key(1))
    alone = jax.jit(WALK.kernel.step)(first.free, jax.random.key(1))
    assert first.free.position["x"] == pytest.approx(np.log(100))
    assert (state.free.position, info.accepted) == (alone.position, alone.accepted)
    assert WALK.observe(state)["position"]["twice"] == pytest.approx(
        2 * np.exp(alone.position["x"])
    )


def test_a_drawn_start_may_leave_out_the_values_that_follow():
    assert WALK.draw_start(None) == pytest.approx({"x": 5, "twice": 10})
    assert WALK.draw_latent(None) == pytest.approx({"x": 5})


def test_its_name_and_constants_are_those_of_the_sampler():
    changed = WALK.with_constants([WALK.constants()["scale"].path], [2.0])
    assert (changed.name, describe(changed)["scale"]) == ("random_walk", 2)


def test_each_kind_of_start_is_freed():
    one = WALK.freed(as_starts({"x": 1}, None, 2)).point
    each = WALK.freed(as_starts(None, {"x": [1, np.e]}, 2)).points
    drawn = WALK.freed(as_starts(None, lambda key: {"x": 1}, 2)).draw(None)
    assert one["x"] == drawn["x"] == 0
    np.testing.assert_allclose(each["x"], [0, 1])


def test_a_start_outside_the_support_is_refused():
    with refused("outside the support"):
        WALK.freed(as_starts({"x": -1}, None, 2))
    complaints = WALK.refusals(WALK.init({"x": 0}, jax.random.key(0)))
    assert any(applies for text, applies in complaints.items() if "on its edge" in text)


def test_samplers_are_combined_in_free_coordinates():
    cycle = mcmc.cycle(WALK, mcmc.mala(Positive(), 0.1))
    assert isinstance(cycle, Constrained) and cycle.kernel.kernels[0] is WALK.kernel
    with refused("is in unconstrained coordinates: leave it out"):
        mcmc.gibbs(lambda position, key: position, log_density=Positive())
