"""EMNA and the cross-entropy method: the step size is the spread of the selected offspring.

Selection narrows that spread even on a slope, so both stall short of the optimum.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.engine.constants import FRACTION, constant
from jbea.engine.pytree import Scalar, pytree
from jbea.es._strategy import Recombining, State, recombination, recombine, sizes
from jbea.results.errors import InputError


@pytree
class EMNA(Recombining):
    name = "emna"
    constructor = property(lambda self: emna)

    def spread(self, steps: Array, weights: Array) -> Array:
        """v, the variance of the selected steps in each coordinate."""
        deviations = steps - recombine(weights, steps)
        return jnp.sum(weights * jnp.sum(deviations**2, axis=-1)) / self.dim

    def log_eta(self, steps: Array, weights: Array) -> Array:
        return jnp.log(self.spread(steps, weights)) / 2


@pytree
class CrossEntropy(EMNA):
    name = "cross_entropy"
    constructor = property(lambda self: cross_entropy)
    domains = Recombining.domains | {"smoothing": FRACTION}

    smoothing: Scalar

    def log_eta(self, steps: Array, weights: Array) -> Array:
        return jnp.log(1 - self.smoothing + self.smoothing * self.spread(steps, weights)) / 2

    def moved(self, state: State, shift: Array, log_eta: Array) -> State:
        return super().moved(state, self.smoothing * shift, log_eta)


def emna(
    dim: int, *, population: int | None = None, parents: int | None = None, c_m: Scalar = 1.0
) -> EMNA:
    """Fits an isotropic normal to the parents, with equal weights.

    ln eta = (1/2) ln v, where v = sum_i |Y_i - mean Y|^2 / (mu n)

    The arguments are those of `xnes`.
    """
    dim, population, parents = sizes(dim, population, parents)
    if parents < 2:
        raise InputError("parents must be at least 2 for emna: a single point has no spread")
    return EMNA(**recombination(dim, population, parents, np.ones(parents), c_m))


def cross_entropy(
    dim: int,
    *,
    population: int | None = None,
    parents: int | None = None,
    c_m: Scalar = 1.0,
    smoothing: Scalar = 0.7,
) -> CrossEntropy:
    """Moves the mean and the variance the fraction a = `smoothing` of the way that `emna` would.

    ln eta = (1/2) ln(1 - a + a v)
    """
    dim, population, parents = sizes(dim, population, parents)
    shared = recombination(dim, population, parents, np.ones(parents), c_m)
    return CrossEntropy(**shared, smoothing=constant("smoothing", smoothing, FRACTION))
