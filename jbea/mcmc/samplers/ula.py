"""The unadjusted Langevin algorithm: MALA without its test."""

import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.kernel import HasPosterior, Transition
from jbea.core.pytree import Scalar, pytree
from jbea.mcmc.gradient_based import GradientState, gradient_sampler
from jbea.mcmc.samplers.mala import MALA
from jbea.results import Function, PyTree


@pytree
class ULA(MALA):
    name = "ula"

    @property
    def biased(self) -> bool:
        return True

    def finish(self, state: GradientState, y: Array, z: Array, threshold: Array) -> GradientState:
        x, unravel = ravel_pytree(state.position)
        _, value, gradient = self.at(y, state.position)
        jump = jnp.sum((y - x) ** 2)
        return GradientState(unravel(y), value, jnp.ones((), bool), jump, state.health, gradient)

    def proposal_facts(self) -> None:
        """Returns None: without a test, no theorem on Metropolis kernels applies."""


def ula(
    log_density: Function | HasPosterior, step_size: Scalar, *, preconditioner: PyTree = None
) -> Transition:
    """Moves to x + h C g(x) + sqrt(2 h C) N. The arguments are those of `mala`.

    Its stationary distribution is not the target: on a standard normal the variance is
    1 / (1 - h / 2). Every analysis is of that distribution, and gives its measured `bias`.
    """
    return gradient_sampler(ULA, log_density, step_size, preconditioner)
