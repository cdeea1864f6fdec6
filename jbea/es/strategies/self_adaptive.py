"""Self-adaptation: each offspring tries its own step size, and the selected ones pass theirs on."""

import jax.numpy as jnp
from jax import Array

from jbea.core.constants import POSITIVE, constant
from jbea.core.pytree import Scalar, pytree
from jbea.es.recombining import Recombining, State, Weights, recombination, recombine


@pytree
class SelfAdaptive(Recombining):
    name = "self_adaptive"
    domains = Recombining.domains | {"tau": POSITIVE}

    tau: Scalar

    @property
    def extra(self) -> int:
        return 1

    def offspring(self, state: State, draws: Array) -> tuple[Array, State]:
        xi = self.tau * self.steps(draws[:, 0], sign=1)
        steps = jnp.exp(xi)[:, None] * self.steps(draws[:, 1:])
        return state.mean[None] + state.sigma * steps, state._replace(draws=(xi, steps))

    def tell(self, state: State, values: Array) -> State:
        weights = self.select(state, values)
        xi, steps = state.draws
        return self.moved(state, recombine(weights, steps), jnp.sum(weights * xi))


def self_adaptive(
    dim: int,
    *,
    population: int | None = None,
    parents: int | None = None,
    weights: Weights = None,
    c_m: Scalar = 1.0,
    tau: Scalar | None = None,
    mirrored: bool = False,
) -> SelfAdaptive:
    """Offspring i steps by exp(xi_i) U_i, with xi_i ~ N(0, tau^2).

    ln eta = sum_i w_i xi_i

    Args:
        parents: By default 1.
        tau: By default 1 / sqrt(n).
        mirrored: The two offspring of a pair share their xi.

    The other arguments are those of `xnes`.
    """
    parents = 1 if parents is None and weights is None else parents
    shared = recombination(dim, population, parents, weights, c_m, mirrored)
    tau = shared["dim"] ** -0.5 if tau is None else tau
    return SelfAdaptive(**shared, tau=constant("tau", tau))
