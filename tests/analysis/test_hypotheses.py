"""A theorem is applied only where its hypotheses are carried by a type or were measured."""

import dataclasses
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from support import GAMMA

import jbea
from jbea import bea
from jbea.analysis.ergodicity.hypotheses import established
from jbea.analysis.target import Target
from jbea.core.tracing import public


@jbea.pytree
class Claiming:
    """A Metropolis-Hastings kernel on exp(-|x|^power), which says that it is a random walk.

    It is one only at the defaults. With `pull` at 1 it is MALA.
    """

    proposal = SimpleNamespace(kind="local")

    power: float = 4.0
    scale: float = 0.5
    pull: float = 0.0
    bias: float = 0.0
    widening: float = 0.0
    lattice: float = 0.0
    heat: float = 1.0

    def log_density(self, x):
        return -jnp.sum((1 + x**2) ** (self.power / 2))

    def _law(self, x):
        drift = self.pull * self.scale**2 / 2 * jax.grad(self.log_density)(x)
        return x + drift + self.bias, self.scale * (1 + self.widening * jnp.abs(x))

    def log_proposal(self, x, y):
        return jnp.sum(norm.logpdf(y, *self._law(x)))

    def init(self, position, key):
        return position

    def step(self, x, key):
        (first, second), (mean, sd) = jax.random.split(key), self._law(x)
        z = jax.random.normal(first, x.shape)
        y = mean + sd * jnp.where(self.lattice, jnp.sign(z), z)
        ratio = (self.log_density(y) - self.log_density(x)) / self.heat
        ratio += self.log_proposal(y, x) - self.log_proposal(x, y)
        return jnp.where(jnp.log(jax.random.uniform(second)) < ratio, y, x)


@public
def holds(kernel, start, key=0):
    return established(Target(kernel, start, None, key)) is not None


def test_mala_on_a_quartic_does_not_get_the_theorem_of_a_random_walk():
    honest, mala = (jbea.ergodicity(Claiming(pull=pull), 0.0, key=0) for pull in (0.0, 1.0))
    assert (honest.verdict, honest.evidence[0].held) == ("geometric", True)
    assert mala.verdict != "geometric" and mala.evidence[0].held is False
    assert mala.parts["irreducibility"].nature == "assumption"


@pytest.mark.slow
def test_an_honest_claim_brings_the_theorem_on_heavy_tails():
    assert jbea.ergodicity(Claiming(power=0.5, scale=5.0), 0.0, key=0).verdict == "not_geometric"
    widening = Claiming(power=0.5, widening=1.0)  # such steps can make heavy tails geometric
    assert jbea.ergodicity(widening, 0.0, key=0).verdict != "not_geometric"


@pytest.mark.parametrize("start", [0.0, pytest.param(np.zeros(5), marks=pytest.mark.slow)])
@public  # so that the class is traced once
def test_symmetric_increments_are_told_from_their_neighbours(start):
    for key, power in enumerate((0.5, 1.0, 2.0, 4.0)):
        assert holds(Claiming(power), start, key)
        assert not holds(Claiming(power, pull=1.0), start, key) or power < 2
    assert not holds(Claiming(pull=1.0, scale=0.01), start)  # which looks perfect up to |x| = 100
    for change in ({"bias": 0.15}, {"widening": 0.01}, {"lattice": 1.0}, {"heat": 2.0}):
        assert not holds(Claiming(2.0, **change), start), change


def test_a_spectrum_needs_steps_that_follow_the_densities():
    mala = jbea.spectrum(Claiming(2.0, pull=1.0), 0.0)
    assert mala.second_eigenvalue == pytest.approx(1 - 0.5**2, abs=0.02)  # but for rejections
    assert jbea.spectrum(Claiming(2.0, heat=2.0), 0.0).status == "not_metropolis"


def subclassed(kernel, lazy):
    """A user's subclass of a built-in. One that is `lazy` never leaves a position above 1."""

    @jbea.pytree
    class Own(type(kernel)):
        lazy: float

        def step(self, state, key):
            stays = (state.position > 1) & (self.lazy > 0)
            return jax.tree.map(
                lambda a, b: jnp.where(stays, a, b), state, super().step(state, key)
            )

    return Own(*(getattr(kernel, field.name) for field in dataclasses.fields(kernel)), lazy)


@pytest.mark.parametrize(
    ("kernel", "start"),
    [(bea.single_chain(GAMMA), None), (bea.annealed([0.0, 1.0, 0.5], 1.0), 0)],
    ids=["independent", "finite"],
)
def test_the_other_kinds_are_measured_too_and_a_subclass_inherits_no_trust(kernel, start):
    assert holds(subclassed(kernel, 0.0), start)
    assert not holds(subclassed(kernel, 1.0), start)
