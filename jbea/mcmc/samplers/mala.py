"""The Metropolis-adjusted Langevin algorithm (Roberts and Tweedie, 1996)."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jbea.core.kernel import HasPosterior, Transition
from jbea.core.proposal import ProposalFacts
from jbea.core.pytree import Scalar, pytree
from jbea.mcmc.gradient_based import (
    POSITIVE_DENSITY,
    GradientSampler,
    GradientState,
    gradient_sampler,
)
from jbea.mcmc.preconditioner import Root
from jbea.mcmc.proposals import NORMAL, reflected
from jbea.results import Function, PyTree


@pytree
class MALA(GradientSampler):
    """y = x + sqrt(2 h) L (drift(x) + z), for a standard normal z."""

    name = "mala"

    def drift(self, root: Root, gradient: Array) -> Array:
        """Returns the mean of the proposal, in units of its noise."""
        return jnp.sqrt(self.step_size / 2) * root.transposed(gradient)

    def _proposed(self, state: GradientState, z: Array | float) -> Array:
        x, root = self.unpacked(state)
        return x + jnp.sqrt(2 * self.step_size) * root.times(self.drift(root, state.gradient) + z)

    def finish(self, state: GradientState, y: Array, z: Array, threshold: Array) -> GradientState:
        """Returns the next state, given the point y that the draw z has proposed."""
        root, proposed = self.unpacked(state)[1], self.at(y, state.position)
        # The draw that leads back is -(z + drifts).
        drifts = self.drift(root, state.gradient + proposed.gradient)
        return self.test(state, proposed, -jnp.sum(drifts * (z + drifts / 2)), threshold)

    def step(self, state: GradientState, key: Array) -> GradientState:
        z, threshold = NORMAL.draw(key, state.gradient.size, state.gradient.dtype)
        return self.finish(state, self._proposed(state, z), z, threshold)

    def coupled_step(
        self, first: GradientState, second: GradientState, key: Array
    ) -> tuple[GradientState, GradientState]:
        gap = self.unpacked(first)[1].solve(
            self._proposed(first, 0.0) - self._proposed(second, 0.0)
        )
        z, other, meet, threshold = reflected(NORMAL, gap / jnp.sqrt(2 * self.step_size), key)
        x = self._proposed(first, z)
        y = jnp.where(meet, x, self._proposed(second, other))
        return self.finish(first, x, z, threshold), self.finish(second, y, other, threshold)

    def proposal_facts(self) -> ProposalFacts | None:
        return POSITIVE_DENSITY

    def stride(self) -> ArrayLike:
        return (2 * self.step_size) ** 0.5 * self.preconditioner.deviations()


def mala(
    log_density: Function | HasPosterior, step_size: Scalar, *, preconditioner: PyTree = None
) -> Transition:
    """Proposes y = x + h C g(x) + sqrt(2 h C) N, where g is the gradient, and tests that.

    Args:
        log_density: ln p up to a constant, or a `Model` for its posterior.
        step_size: h, as in BlackJAX.
        preconditioner: C, a guess at the target's covariance: variances (one number, or shaped
            like the position), or a square matrix over the position's entries.

    >>> import jbea
    >>> kernel = mala(lambda x: -(x**2) / 2, 1.0)
    >>> round(jbea.run(kernel, 0.0, key=0).mean["accepted"].value, 2)
    0.78
    """
    return gradient_sampler(MALA, log_density, step_size, preconditioner)
