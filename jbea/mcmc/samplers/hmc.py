"""Hamiltonian Monte Carlo with a path of fixed length (Duane and others, 1987)."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array, lax

from jbea.core.constants import COUNT, Domain
from jbea.core.kernel import HasPosterior, Transition
from jbea.core.pytree import Scalar, pytree, static
from jbea.mcmc.combined import Cycle
from jbea.mcmc.gradient_based import GradientSampler, GradientState, Point, gradient_sampler
from jbea.mcmc.preconditioner import Root
from jbea.mcmc.proposals import NORMAL
from jbea.mcmc.samplers.mala import MALA
from jbea.results import Function, PyTree, count

DIVERGENT = 1000  # the error in the energy from which Stan and BlackJAX count a divergence
_WALK_SHARE = 0.1  # of the step size: too short a step to do HMC's work, and soon within reach


@pytree
class HMC(GradientSampler):
    name = "hmc"
    domains: ClassVar[dict[str, Domain]] = GradientSampler.domains | {"leapfrog_steps": COUNT}

    leapfrog_steps: int = static()

    def step(self, state: GradientState, key: Array) -> GradientState:
        (x, root), h = self.unpacked(state), self.step_size
        first, threshold = NORMAL.draw(key, x.size, x.dtype)

        def move(x: Array, momentum: Array) -> Point:
            return self.at(x + h * root.times(momentum), state.position)

        def leap(index: Array, phase: tuple[Array, Array]) -> tuple[Array, Array]:
            point = move(*phase)
            return point.x, phase[1] + h * root.transposed(point.gradient)

        momentum = first + h / 2 * root.transposed(state.gradient)
        x, momentum = lax.fori_loop(1, self.leapfrog_steps, leap, (x, momentum))
        end = move(x, momentum)
        momentum += h / 2 * root.transposed(end.gradient)
        kinetic_drop = jnp.sum(first**2 - momentum**2) / 2
        new = self.test(state, end, kinetic_drop, threshold)
        divergent = ~(state.log_density - end.log_density - kinetic_drop < DIVERGENT)
        return new._replace(health=new.health | {"divergent": divergent})

    def gradients(self) -> int:
        return self.leapfrog_steps

    def meeting_form(self) -> tuple[Transition, str]:
        """Returns HMC followed by a short random walk, and that in words.

        A common momentum only contracts a pair, and the walk lets it meet (Heng and Jacob).
        """
        walk = _ShortWalk(self.target, (_WALK_SHARE * self.step_size) ** 2 / 2, self.preconditioner)
        return Cycle((self, walk), None, shared=True), (
            "a mixture of two moves, and not for hmc alone: each step of hmc is followed by a "
            f"random-walk step {_WALK_SHARE:g} times as long as a leapfrog step, which lets "
            "pairs meet"
        )


@pytree
class _ShortWalk(MALA):
    """A random walk that keeps the gradient, as the next path needs it."""

    def drift(self, root: Root, gradient: Array) -> Array:
        return jnp.zeros_like(gradient)


def hmc(
    log_density: Function | HasPosterior,
    step_size: Scalar,
    leapfrog_steps: int,
    *,
    preconditioner: PyTree = None,
) -> Transition:
    """Draws a momentum, takes `leapfrog_steps` of `step_size`, and tests the end of that path.

    The preconditioner is the inverse mass matrix; see `mala`. A path whose energy is off by over
    1,000 counts as `divergent`.
    """
    return gradient_sampler(
        HMC, log_density, step_size, preconditioner, count("leapfrog_steps", leapfrog_steps)
    )
