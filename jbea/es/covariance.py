"""What CMA-ES shares with its separable form. Equation numbers are those of Hansen's tutorial."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jbea.core.constants import FRACTION, Domain, constant
from jbea.core.pytree import Scalar, pytree
from jbea.es.recombining import effective_parents
from jbea.es.strategies.csa import CSA, normal_length
from jbea.results import InputError, PyTree

_SHARE = Domain(0, 1, closed=("low", "high"))


class EvolutionPaths(NamedTuple):
    """The paths after a generation, in the coordinates in which C was the identity."""

    sigma: Array
    c: Array
    fade: Array  # the variance that the path of sigma still lacks since its start at 0
    log_eta: Array
    lost: Array  # the variance that p_c was not fed, while the path of sigma was long


@pytree
class CovarianceAdapting(CSA):
    """Learns a covariance by the rank-one and the rank-mu update."""

    domains = CSA.domains | {"c_c": FRACTION, "c_1": _SHARE, "c_mu": _SHARE}

    c_c: Scalar
    c_1: Scalar
    c_mu: Scalar

    def paths(self, state: PyTree, shift: Array) -> EvolutionPaths:
        n = self.dim
        path_sigma, log_eta = self.cumulate(state.path_sigma, shift)  # (43), (44)
        fade = state.fade * (1 - self.c_sigma) ** 2
        h = jnp.sum(path_sigma**2) < (1 - fade) * ((1.4 + 2 / (n + 1)) * normal_length(n)) ** 2
        feed = self.c_c * (2 - self.c_c)
        push = jnp.where(h, jnp.sqrt(feed * effective_parents(self.shares())), 0)
        path_c = (1 - self.c_c) * state.path_c + push * shift  # (45)
        return EvolutionPaths(path_sigma, path_c, fade, log_eta, jnp.where(h, 0, feed))


def learning_rates(
    shared: dict[str, PyTree],
    c_c: Scalar | None,
    c_1: Scalar | None,
    c_mu: Scalar | None,
    boost: float = 1,
) -> dict[str, PyTree]:
    """Returns c_c, c_1 and c_mu. The defaults of the last two are multiplied by `boost`."""
    n, mu_eff = shared["dim"], effective_parents(shared["weights"])
    c_c = (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n) if c_c is None else c_c
    c_1 = constant("c_1", boost * 2 / ((n + 1.3) ** 2 + mu_eff) if c_1 is None else c_1, _SHARE)
    if c_mu is None:
        c_mu = boost * 2 * (mu_eff - 1.75 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff)
        concrete = isinstance(c_1 + c_mu, float)
        c_mu = min(c_mu, 1 - c_1) if concrete else jnp.minimum(c_mu, 1 - c_1)
    c_mu = constant("c_mu", c_mu, _SHARE)
    if isinstance(total := c_1 + c_mu, float) and total > 1 and not math.isclose(total, 1):
        raise InputError(f"c_1 + c_mu must be at most 1, got {total:g}")
    return {"c_c": constant("c_c", c_c, FRACTION), "c_1": c_1, "c_mu": c_mu}
