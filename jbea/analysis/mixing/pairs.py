"""Two coupled chains, and how far apart they are at each step until they meet."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike, DTypeLike

from jbea.core.adapters.functions import attributing_errors
from jbea.core.draws import coarsely
from jbea.core.kernel import Transition
from jbea.core.pytree import as_floats, is_float, pytree, select, static
from jbea.engine.batching.plan import begin
from jbea.engine.ensemble import Ensemble
from jbea.engine.stopping import Clocked, Stopping
from jbea.numerics.arrays import array_module
from jbea.numerics.effective_size import kish_ess
from jbea.results import PyTree

ROUNDINGS = 1024  # by which two computations of one cached value may differ

_WIDER = 1000  # times the distance asked for, at most: far from 0, so many roundings are much
GROUPS = 64  # of pairs, whose spread gives the errors
_ENTRIES = 2**22  # of the trace of one stretch
_SHORTEST = 8  # entries of each pair in a stretch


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
            x, y = vectors_of(kernel, pair)
            slack = with_rounding(self.within, x, x.dtype)
            return jnp.all(abs(x - y) <= slack) & (steps >= self.lag)
        same = jax.tree.map(lambda a, b: jnp.all(a == b), *map(kernel.position, pair[:2]))
        first, second = map(jax.tree.leaves, pair[:2])
        rest = [_alike(first[number], second[number]) for number in self.hidden]
        return jnp.array([*jax.tree.leaves(same), *rest]).all() & (steps >= self.lag)


def with_rounding(within: PyTree, x: PyTree, dtype: DTypeLike) -> PyTree:
    """The distance at which a pair near `x` is let go. Rounding may keep it from coming nearer."""
    rounding = ROUNDINGS * np.finfo(dtype).eps * abs(x)
    return within + array_module(x).minimum(rounding, _WIDER * within)


def vectors_of(kernel: Transition, pair: PyTree) -> list[Array]:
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
        x, y = vectors_of(self.kernel, state.inner)
        gap = jnp.maximum(jnp.linalg.norm((x - y) / self.unit), jnp.finfo(x.dtype).tiny)
        return jnp.where(state.stopped, 0, gap)

    def goes_on(self, observed: np.ndarray) -> np.ndarray:
        return np.asarray(observed != 0)


def lagged(
    kernel: Transition, lag: int, hidden: tuple[int, ...] = (), *, coarse: bool = False
) -> Lagged:
    return Lagged(kernel, Met(np.array(lag, np.int32), hidden), coarse=coarse)


class PairDistances(NamedTuple):
    """Each array has a column for each time, from the follower's start."""

    groups: np.ndarray  # the mean in each group
    kish_ess: np.ndarray  # how many pairs of equal distance would give as precise a mean

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(self.groups.mean(0))

    def bounds(self, lag: int) -> np.ndarray:
        """For each group, the sum of the distances at t, t + lag, t + 2 lag, ..."""
        times = self.groups.shape[1]
        padded = np.pad(self.groups, ((0, 0), (0, -times % lag))).reshape(GROUPS, -1, lag)
        return np.asarray(padded[:, ::-1].cumsum(1)[:, ::-1].reshape(GROUPS, -1)[:, :times])


def of_waits(waits: np.ndarray) -> PairDistances:
    times = np.arange(waits.max() + 1)
    parts = np.array_split(waits, GROUPS)
    groups = np.array([1 - np.searchsorted(np.sort(p), times, "right") / len(p) for p in parts])
    return PairDistances(groups, groups.mean(0) * len(waits))


def of_distances(
    ensemble: Ensemble, lag: int, most: int, thin: int, enough: Callable[[PairDistances], bool]
) -> tuple[PairDistances, int]:
    """Follows `Distant` pairs once `lag` is over. Also gives how many have not stopped."""
    going, parts = np.ones(ensemble.chains, bool), []
    columns = ensemble.advance(lag, label="coupling").moments.last[:, None] if lag else None
    while True:
        if columns is not None:
            with np.errstate(all="ignore"):
                sharing = np.nan_to_num(kish_ess(columns))
                groups = np.array([part.mean(0) for part in np.array_split(columns, GROUPS)])
            parts.append((groups, sharing))
            going = columns[:, -1] != 0
            course = PairDistances(*map(np.hstack, zip(*parts, strict=True)))
            if not going.any() or ensemble.steps >= lag + most or enough(course):
                return course, int(going.sum())
        entries = max(min((ensemble.steps - lag) // (2 * thin), _ENTRIES // len(going)), _SHORTEST)
        trace = ensemble.advance(
            entries * thin, thin=thin, label="coupling", active=going, hold=False
        ).trace
        columns = np.where(going[:, None], trace, 0).astype(float)
