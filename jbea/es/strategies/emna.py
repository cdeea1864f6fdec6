"""EMNA: the step size is the spread of the selected offspring.

Selection narrows that spread even on a slope, so it stalls short of the optimum.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.pytree import Scalar, pytree
from jbea.es.recombining import Recombining, recombination, recombine, sizes
from jbea.results import InputError


@pytree
class EMNA(Recombining):
    name = "emna"

    def spread(self, steps: Array, weights: Array) -> Array:
        """Returns v, the variance of the selected steps, averaged over the coordinates."""
        deviations = steps - recombine(weights, steps)[None]
        return jnp.sum(weights * jnp.sum(deviations**2, axis=-1)) / self.dim

    def log_eta(self, steps: Array, weights: Array) -> Array:
        return jnp.log(self.spread(steps, weights)) / 2


def emna(
    dim: int,
    *,
    population: int | None = None,
    parents: int | None = None,
    c_m: Scalar = 1.0,
    mirrored: bool = False,
) -> EMNA:
    """Fits an isotropic normal to the parents, with equal weights.

    ln eta = (1/2) ln v, where v = sum_i |Y_i - mean Y|^2 / (mu n)

    The arguments are those of `xnes`.
    """
    dim, population, parents = sizes(dim, population, parents)
    if parents < 2:
        raise InputError("parents must be at least 2 for emna: a single point has no spread")
    return EMNA(**recombination(dim, population, parents, np.ones(parents), c_m, mirrored))
