"""Two coupled chains, until they meet."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jbea.core.adapters.functions import attributing_errors
from jbea.core.draws import coarsely
from jbea.core.kernel import Transition
from jbea.core.pytree import as_floats, is_float, pytree, select, static
from jbea.engine.batching.plan import begin
from jbea.engine.stopping import Clocked, Stopping
from jbea.results import PyTree

ROUNDINGS = 1024  # by which two computations of one cached value may differ


@pytree
class Met:
    """Whether the positions are equal, and those leaves of the state that steer them.

    Pairs that can only contract need only come `within` a distance in each coordinate.
    """

    lag: ArrayLike
    hidden: tuple[int, ...] = static()
    within: ArrayLike | None = None

    def __call__(self, kernel: Transition, pair: PyTree, steps: Array) -> Array:
        if self.within is not None:
            x, y = _vectors(kernel, pair)
            slack = self.within + ROUNDINGS * jnp.finfo(x.dtype).eps * abs(x)
            return jnp.all(abs(x - y) <= slack) & (steps >= self.lag)
        same = jax.tree.map(lambda a, b: jnp.all(a == b), *map(kernel.position, pair[:2]))
        first, second = map(jax.tree.leaves, pair[:2])
        rest = [_alike(first[number], second[number]) for number in self.hidden]
        return jnp.array([*jax.tree.leaves(same), *rest]).all() & (steps >= self.lag)


def _vectors(kernel: Transition, pair: PyTree) -> list[Array]:
    return [ravel_pytree(as_floats(kernel.position(state)))[0] for state in pair[:2]]


def _alike(a: Array, b: Array) -> Array:
    grain = ROUNDINGS * float(jnp.finfo(a.dtype).eps) if is_float(a) else 0
    return jnp.allclose(a, b, grain, 0, equal_nan=True) if grain else jnp.all(a == b)


@pytree
class Lagged(Stopping):
    """A leader, and a follower that waits for `lag` steps. With `coarse`, draws are float32."""

    stop_when: Met
    coarse: bool = static(default=False, kw_only=True)

    def begin(self, position: PyTree, key: Array) -> PyTree:
        keys = jax.random.split(key)
        return tuple(begin(self.kernel, x, k) for x, k in zip(position, keys, strict=True))

    def move(self, state: Clocked, key: Array) -> PyTree:
        return self.held(state, self.coupled(state, key))

    def coupled(self, state: Clocked, key: Array) -> PyTree:
        with (
            attributing_errors(f"the coupled step of `{self.name}`", users=False),
            coarsely(self.coarse),
        ):
            leader, follower = self.kernel.coupling().step(state.inner[0], state.inner[1], key)
        return leader, follower

    def held(self, state: Clocked, pair: PyTree) -> PyTree:
        return pair[0], select(state.steps < self.stop_when.lag, state.inner[1], pair[1])


@pytree
class Distant(Lagged):
    """Observes the distance in a pair, in `unit` for each coordinate; 0 once it has stopped."""

    unit: ArrayLike

    def observe(self, state: Clocked) -> Array:
        x, y = _vectors(self.kernel, state.inner)
        gap = jnp.maximum(jnp.linalg.norm((x - y) / self.unit), jnp.finfo(x.dtype).tiny)
        return jnp.where(state.stopped, 0, gap)


def lagged(
    kernel: Transition,
    lag: int,
    hidden: tuple[int, ...] = (),
    within: np.ndarray | None = None,
    *,
    coarse: bool = False,
) -> Lagged:
    return Lagged(kernel, Met(np.array(lag, np.int32), hidden, within), coarse=coarse)
