"""Random-walk Metropolis (Lemma 3.1 and Theorem 3.2 of Zhang, Paass and Muehlenbein)."""

import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import ScalarFunction
from jbea.core.constants import constant, scales
from jbea.core.kernel import HasPosterior, Transition
from jbea.core.pytree import Scalar, as_floats, pytree
from jbea.core.vectors import per_coordinate
from jbea.mcmc.constrained import constrained
from jbea.mcmc.metropolis import (
    Metropolis,
    MetropolisState,
    as_log_density,
    decide,
    metropolis_state,
)
from jbea.mcmc.proposals import Increments, increments, reflected
from jbea.results import Function, PyTree


@pytree
class RandomWalk(Metropolis):
    name = "random_walk"

    target: ScalarFunction
    scale: PyTree
    temperature: Scalar
    proposal: Increments

    @property
    def label(self) -> str:
        return self.target.label

    def log_density(self, position: PyTree) -> Array:
        return self.target(position) / self.temperature

    def init(self, position: PyTree, key: Array) -> MetropolisState:
        position = as_floats(position)
        return metropolis_state(position, self.target(position))

    def step(self, state: MetropolisState, key: Array) -> MetropolisState:
        proposed, _, threshold = self.proposal.propose(state.position, key, self.scale)
        return self._test(state, proposed, threshold)

    def _test(self, state: MetropolisState, proposed: PyTree, threshold: Array) -> MetropolisState:
        return decide(state, proposed, self.target(proposed), 1 / self.temperature, 0.0, threshold)

    def coupled_step(
        self, first: MetropolisState, second: MetropolisState, key: Array
    ) -> tuple[MetropolisState, MetropolisState]:
        (x, unravel), (y, _) = ravel_pytree(first.position), ravel_pytree(second.position)
        scale = per_coordinate("scale", self.scale, first.position)
        step, other, meet, threshold = reflected(self.proposal, (x - y) / scale, key)
        x = x + scale * step
        y = jnp.where(meet, x, y + scale * other)
        return self._test(first, unravel(x), threshold), self._test(second, unravel(y), threshold)


def random_walk(
    log_density: Function | HasPosterior,
    scale: PyTree = 1.0,
    *,
    proposal: str = "normal",
    df: Scalar = 5.0,
    temperature: Scalar = 1.0,
) -> Transition:
    """Adds a symmetric step, and accepts it with probability min(1, (p' / p)^(1 / temperature)).

    Args:
        log_density: ln p up to a constant, or a `Model` for its posterior.
        scale: The step's standard deviation in each coordinate: one number, or shaped like the
            position, such as a dict for a dict.
        proposal: `"normal"`, `"student_t"` (with `df` > 2) or `"ball"` (uniform in a ball).

    >>> import jbea
    >>> kernel = random_walk(lambda x: -(x**2) / 2, scale=2.0)
    >>> round(jbea.run(kernel, 0.0, key=0).mean["accepted"].value, 2)
    0.5
    """
    target, temperature = as_log_density(log_density), constant("temperature", temperature)
    kernel = RandomWalk(target, scales("scale", scale), temperature, increments(proposal, df))
    return constrained(kernel, target)
