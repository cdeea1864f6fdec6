"""The Metropolis-adjusted Langevin algorithm (Roberts and Tweedie, 1996)."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jbea.core.kernel import HasPosterior, Transition
from jbea.core.proposal import Proposing
from jbea.core.pytree import Scalar, pytree
from jbea.mcmc.gradient_based import POSITIVE_DENSITY, GradientSampler, GradientState, guided
from jbea.mcmc.preconditioner import Root
from jbea.mcmc.proposals import NORMAL, reflected
from jbea.results import Function, PyTree


@pytree
class MALA(GradientSampler):
    """y = x + sqrt(2 h) L (lean(x) + z), for a standard normal z."""

    name = "mala"

    def lean(self, root: Root, gradient: Array) -> Array:
        return jnp.sqrt(self.step_size / 2) * root.transposed(gradient)

    def _end(self, state: GradientState, z: Array | float) -> Array:
        x, root = self.unpacked(state)
        return x + jnp.sqrt(2 * self.step_size) * root.times(self.lean(root, state.gradient) + z)

    def settle(self, state: GradientState, y: Array, z: Array, threshold: Array) -> GradientState:
        root, proposed = self.unpacked(state)[1], self.at(y, state.position)
        leans = self.lean(root, state.gradient + proposed.gradient)  # the way back is -(z + leans)
        return self.test(state, proposed, -jnp.sum(leans * (z + leans / 2)), threshold)

    def step(self, state: GradientState, key: Array) -> GradientState:
        z, threshold = NORMAL.draw(key, state.gradient.size, state.gradient.dtype)
        return self.settle(state, self._end(state, z), z, threshold)

    def coupled_step(
        self, first: GradientState, second: GradientState, key: Array
    ) -> tuple[GradientState, GradientState]:
        gap = self.unpacked(first)[1].solve(self._end(first, 0.0) - self._end(second, 0.0))
        z, other, meet, threshold = reflected(NORMAL, gap / jnp.sqrt(2 * self.step_size), key)
        x = self._end(first, z)
        y = jnp.where(meet, x, self._end(second, other))
        return self.settle(first, x, z, threshold), self.settle(second, y, other, threshold)

    def proposing(self) -> Proposing | None:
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
    return guided(MALA, log_density, step_size, preconditioner)
