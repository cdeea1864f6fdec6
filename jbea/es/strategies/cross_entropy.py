"""The cross-entropy method: EMNA, smoothed. It too stalls on a slope."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.constants import FRACTION, constant
from jbea.core.pytree import Scalar, pytree
from jbea.es.recombining import Recombining, State, recombination, sizes
from jbea.es.strategies.emna import EMNA


@pytree
class CrossEntropy(EMNA):
    name = "cross_entropy"
    domains = Recombining.domains | {"smoothing": FRACTION}

    smoothing: Scalar

    def log_eta(self, steps: Array, weights: Array) -> Array:
        return jnp.log(1 - self.smoothing + self.smoothing * self.spread(steps, weights)) / 2

    def moved(self, state: State, shift: Array, log_eta: Array) -> State:
        return super().moved(state, self.smoothing * shift, log_eta)


def cross_entropy(
    dim: int,
    *,
    population: int | None = None,
    parents: int | None = None,
    c_m: Scalar = 1.0,
    smoothing: Scalar = 0.7,
    mirrored: bool = False,
) -> CrossEntropy:
    """Moves the mean and the variance the fraction a = `smoothing` of the way that `emna` would.

    ln eta = (1/2) ln(1 - a + a v)
    """
    dim, population, parents = sizes(dim, population, parents)
    shared = recombination(dim, population, parents, np.ones(parents), c_m, mirrored)
    return CrossEntropy(**shared, smoothing=constant("smoothing", smoothing, FRACTION))
