"""The Barker proposal (Livingstone and Zanella, 2022)."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid, sigmoid

from jbea.core.draws import normal
from jbea.core.kernel import HasPosterior, Transition
from jbea.core.proposal import ProposalFacts
from jbea.core.pytree import Scalar, pytree
from jbea.mcmc.gradient_based import (
    POSITIVE_DENSITY,
    GradientSampler,
    GradientState,
    gradient_sampler,
)
from jbea.mcmc.proposals import NORMAL, overlap_coupling
from jbea.results import Function, PyTree


def _signed(z: Array, u: Array, slope: Array) -> Array:
    return jnp.where(u < sigmoid(z * slope), z, -z)


@pytree
class Barker(GradientSampler):
    """y = x + h L w, where w has the density 2 phi(w) sigmoid(w slope) in each coordinate."""

    name = "barker"

    def _slope(self, state: GradientState, gradient: Array) -> Array:
        return self.step_size * self.unpacked(state)[1].transposed(gradient)

    def _proposed(self, state: GradientState, w: Array) -> Array:
        x, root = self.unpacked(state)
        return x + self.step_size * root.times(w)

    def _finish(self, state: GradientState, y: Array, w: Array, threshold: Array) -> GradientState:
        proposed = self.at(y, state.position)
        back = log_sigmoid(-w * self._slope(state, proposed.gradient))
        forth = log_sigmoid(w * self._slope(state, state.gradient))
        return self.test(state, proposed, jnp.sum(back - forth), threshold)

    def step(self, state: GradientState, key: Array) -> GradientState:
        slope, (sizing, signing) = self._slope(state, state.gradient), jax.random.split(key)
        z, threshold = NORMAL.draw(sizing, slope.size, slope.dtype)
        w = _signed(z, jax.random.uniform(signing, z.shape, z.dtype), slope)
        return self._finish(state, self._proposed(state, w), w, threshold)

    def coupled_step(
        self, first: GradientState, second: GradientState, key: Array
    ) -> tuple[GradientState, GradientState]:
        """Mirrors the steps in coordinates that are over a step apart, and shares the others."""
        (x, root), keys = self.unpacked(first), jax.random.split(key, 4)
        gap = root.solve(x - self.unpacked(second)[0]) / self.step_size
        own, other = (self._slope(state, state.gradient) for state in (first, second))
        z, threshold = NORMAL.draw(keys[0], x.size, x.dtype)
        u, spare = jax.random.uniform(keys[1], (2, x.size), x.dtype)
        apart = abs(gap) > 1
        w, v, meet = overlap_coupling(  # both as steps from the first point
            _signed(z, u, own),
            _signed(z, jnp.where(apart, 1 - u, u), other) - gap,
            _signed(normal(keys[2], x.shape, x.dtype), spare, own),
            lambda w: log_sigmoid(w * own) - w**2 / 2,
            lambda w: log_sigmoid((w + gap) * other) - (w + gap) ** 2 / 2,
            keys[3],
        )
        x = self._proposed(first, w)
        y = jnp.where(meet.all(), x, self._proposed(second, v + gap))
        return self._finish(first, x, w, threshold), self._finish(second, y, v + gap, threshold)

    def proposal_facts(self) -> ProposalFacts:
        return POSITIVE_DENSITY


def barker(
    log_density: Function | HasPosterior, step_size: Scalar, *, preconditioner: PyTree = None
) -> Transition:
    """Draws z ~ N(0, h^2) in each coordinate, keeps its sign with probability 1 / (1 + exp(-z g)).

    The gradient g decides only the signs, so a steep tail cannot throw the chain off. The step is
    then tested. The arguments are those of `mala`.
    """
    return gradient_sampler(Barker, log_density, step_size, preconditioner)
