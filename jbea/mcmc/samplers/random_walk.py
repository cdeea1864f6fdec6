"""Random-walk Metropolis (Lemma 3.1 and Theorem 3.2 of Zhang, Paass and Muehlenbein)."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jbea.core.adapters.functions import ScalarFunction
from jbea.core.constants import constant, scales
from jbea.core.kernel import HasPosterior, Transition
from jbea.core.pytree import Scalar, as_floats, pytree
from jbea.core.vectors import flat, per_coordinate
from jbea.mcmc.constrained import constrained
from jbea.mcmc.metropolis import (
    Metropolis,
    MetropolisState,
    as_log_density,
    decide,
    metropolis_state,
)
from jbea.mcmc.preconditioner import Preconditioner, Root, as_preconditioner
from jbea.mcmc.proposals import Increments, increments, reflected
from jbea.results import Function, PyTree


@pytree
class RandomWalk(Metropolis):
    name = "random_walk"

    target: ScalarFunction
    scale: PyTree
    temperature: Scalar
    proposal: Increments
    preconditioner: Preconditioner | None = None

    @property
    def label(self) -> str:
        return self.target.label

    def log_density(self, position: PyTree) -> Array:
        return self.target(position) / self.temperature

    def init(self, position: PyTree, key: Array) -> MetropolisState:
        position = as_floats(position)
        return metropolis_state(position, self.target(position))

    def step(self, state: MetropolisState, key: Array) -> MetropolisState:
        x, unravel = ravel_pytree(as_floats(state.position))
        step, threshold = self.proposal.draw(key, x.size, x.dtype)
        return self._test(state, unravel(x + self._root(state.position).times(step)), threshold)

    def _root(self, position: PyTree) -> Root:
        """Returns the root of the covariance of a step."""
        scale = per_coordinate("scale", self.scale, position)
        if self.preconditioner is None:
            return Root(scale)
        (factor,) = self.preconditioner.root(position, ravel_pytree(position)[0].size)
        return Root(scale[:, None] * factor if factor.ndim == 2 else scale * factor)

    def log_proposal(self, x: PyTree, y: PyTree) -> Array:
        return self.proposal.log_q(x, y, self._root(x).factor)

    def stride(self) -> ArrayLike:
        return np.asarray(flat(self.scale) * (self.preconditioner or Preconditioner()).deviations())

    def _test(self, state: MetropolisState, proposed: PyTree, threshold: Array) -> MetropolisState:
        return decide(state, proposed, self.target(proposed), 1 / self.temperature, 0.0, threshold)

    def coupled_step(
        self, first: MetropolisState, second: MetropolisState, key: Array
    ) -> tuple[MetropolisState, MetropolisState]:
        (x, unravel), (y, _) = ravel_pytree(first.position), ravel_pytree(second.position)
        root = self._root(first.position)
        step, other, meet, threshold = reflected(self.proposal, root.solve(x - y), key)
        x = x + root.times(step)
        y = jnp.where(meet, x, y + root.times(other))
        return self._test(first, unravel(x), threshold), self._test(second, unravel(y), threshold)


def random_walk(
    log_density: Function | HasPosterior,
    scale: PyTree = 1.0,
    *,
    proposal: str = "normal",
    df: Scalar = 5.0,
    temperature: Scalar = 1.0,
    preconditioner: PyTree = None,
) -> Transition:
    """Adds a symmetric step, and accepts it with probability min(1, (p' / p)^(1 / temperature)).

    Args:
        log_density: ln p up to a constant, or a `Model` for its posterior.
        scale: The step's standard deviation in each coordinate: one number, or shaped like the
            position, such as a dict for a dict.
        proposal: `"normal"`, `"student_t"` (with `df` > 2) or `"ball"` (uniform in a ball).
        preconditioner: As in `mala`. A step then has that covariance, before `scale` multiplies it.

    >>> import jbea
    >>> kernel = random_walk(lambda x: -(x**2) / 2, scale=2.0)
    >>> round(jbea.run(kernel, 0.0, key=0).mean["accepted"].value, 2)
    0.5
    """
    target, temperature = as_log_density(log_density), constant("temperature", temperature)
    scale, steps = scales("scale", scale), increments(proposal, df)
    guess = None if preconditioner is None else as_preconditioner(preconditioner)
    kernel = RandomWalk(target, scale, temperature, steps, guess)
    return constrained(kernel, target)
