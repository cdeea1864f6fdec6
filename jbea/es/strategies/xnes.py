"""Isotropic xNES: the step size follows the lengths of the selected steps."""

import jax.numpy as jnp
from jax import Array

from jbea.core.constants import POSITIVE, constant
from jbea.core.pytree import Scalar, pytree
from jbea.es.recombining import Recombining, Weights, recombination


@pytree
class XNES(Recombining):
    """ln eta = c_sigma / (2 n) * sum_i w_i (|Y_i|^2 - n)"""

    name = "xnes"
    domains = Recombining.domains | {"c_sigma": POSITIVE}

    c_sigma: Scalar

    def log_eta(self, steps: Array, weights: Array) -> Array:
        excess = jnp.sum(steps**2, axis=-1) - self.dim
        return self.c_sigma / (2 * self.dim) * jnp.sum(weights * excess)


def xnes(
    dim: int,
    *,
    population: int | None = None,
    parents: int | None = None,
    weights: Weights = None,
    c_m: Scalar = 1.0,
    c_sigma: Scalar = 1.0,
    mirrored: bool = False,
) -> XNES:
    """Grows sigma when the selected steps are longer than chance would make them.

    ln eta = c_sigma / (2 n) * sum_i w_i (|Y_i|^2 - n)

    Args:
        dim: The dimension n.
        population: Offspring in each generation; by default 4 + floor(3 ln n).
        parents: How many of them are selected; by default half.
        weights: One for each parent, best first; by default ln((population + 1) / 2) - ln i.
        c_m: The learning rate of the mean.
        c_sigma: The learning rate of the step size.
        mirrored: Whether offspring come in pairs X + sigma U and X - sigma U, of which the worse
            ranks after the better of every pair (Auger, Brockhoff and Hansen, 2011).

    >>> import jax
    >>> strategy = xnes(3)
    >>> candidates, state = strategy.ask(strategy.init(jnp.ones(3), 0.5), jax.random.key(0))
    >>> state = strategy.tell(state, jnp.sum(candidates**2, axis=1))
    >>> candidates.shape, state.mean.shape
    ((7, 3), (3,))
    """
    shared = recombination(dim, population, parents, weights, c_m, mirrored)
    return XNES(**shared, c_sigma=constant("c_sigma", c_sigma))
