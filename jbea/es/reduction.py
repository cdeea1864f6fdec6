"""An isotropic strategy on the sphere, or on a slope, in few coordinates and with the same law.

It sees only inner products among the mean, its one path, and its draws. The mean and the path lie
in the first two coordinates. There the draws are standard normals, and the rest of their Gram
matrix is Wishart with n - 2 degrees of freedom, whose triangular factor (Bartlett) has chi
variables on the diagonal and normals below. So two coordinates more than draws stand for n.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.adapters.adoption import as_strategy
from jbea.core.draws import normal
from jbea.core.pytree import Scalar, pytree, replace, static
from jbea.es.sampling import Float32Draws, Sampling
from jbea.results import PyTree

PLANE = 2  # coordinates that hold the mean and the path
_REJECTED = 0.1  # over the degrees of freedom: a bound on the chance that a try of `chi` fails
_NEVER = 1e-9  # the chance that all tries fail, and a rejected one is taken


def isotropic(strategy: object) -> bool:
    """Whether a strategy is built in and learns no shape, and so has every invariance."""
    rule = as_strategy(strategy)
    return isinstance(rule, Sampling) and not rule.isotropic


def chi(draws: Array, freedom: np.ndarray, dtype: PyTree) -> Array:
    """Returns a chi variable for each entry of `freedom`, by Marsaglia and Tsang's method.

    `draws` are normals of the shape (3, tries, len(freedom)).
    """
    d = (freedom / 2 - 1 / 3).astype(dtype)[None]
    x, exponential = draws[0].astype(dtype), ((draws[1] ** 2 + draws[2] ** 2) / 2).astype(dtype)
    y = x / np.sqrt(9 * d)
    excess = y * (3 + y * (3 + y))  # (1 + y)^3 - 1
    accepted = -exponential < x**2 / 2 + d * (3 * jnp.log(1 + y) - excess)
    found = jnp.maximum(excess[-1], -1)
    for row in reversed(range(len(x) - 1)):
        found = jnp.where(accepted[row], excess[row], found)
    return jnp.sqrt(2 * d[0] * (1 + found))


@pytree
class Reduced(Float32Draws):
    """The strategy in the few coordinates that have the law of all.

    Its first axis is the direction of the mean or, with `sloping`, that of the slope.
    """

    sloping: bool = static(default=False)

    @property
    def dim(self) -> int:  # type: ignore[override]
        return PLANE + self.strategy.rows

    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> PyTree:
        return replace(self.strategy, dim=self.dim).init(mean, sigma)

    def table(self, state: PyTree, key: Array) -> Array:
        (rows, columns), dtype = self.strategy.shape(state), state.mean.dtype
        freedom = (self.strategy.dim or 0) - PLANE - np.arange(rows)
        tries = math.ceil(math.log(_NEVER) / math.log(_REJECTED / freedom[-1]))
        draws = normal(key, (columns - 1 + 3 * tries, rows), np.float32)
        lengths = chi(draws[columns - 1 :].reshape(3, tries, rows), freedom, dtype)
        below = jnp.pad(draws[: columns - 1].T, ((0, 0), (0, 1))).astype(dtype)
        offset = np.arange(columns) - np.arange(columns - rows, columns)[:, None]
        return jnp.where(offset < 0, below, jnp.where(offset == 0, lengths[:, None], 0))

    def tell(self, state: PyTree, values: Array) -> PyTree:
        state = self.strategy.tell(state, values)
        first, second = np.eye(PLANE, self.dim, dtype=state.mean.dtype)
        length = jnp.sqrt(jnp.sum(state.mean**2))
        axis = jnp.where(length > 0, state.mean / length, first)
        axis, length = (jnp.asarray(first), state.mean[0]) if self.sloping else (axis, length)

        def turned(vector: Array) -> Array:
            along = jnp.sum(vector * axis)
            across = jnp.sqrt(jnp.sum((vector - along * axis) ** 2))
            return jnp.asarray(along * first + across * second)

        memory = jax.tree.map(lambda x: turned(x) if x.shape == first.shape else x, state.memory)
        return state._replace(mean=length * first, memory=memory)
