"""An exact sampler for any density, shaped by a sample of about that distribution.

It needs no gradient, and stays in the space that the sample shows: on its lattices, and within its
linear constraints.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.space import DEGENERATE, Space
from jbea.core.draws import normal_and_exponential
from jbea.core.kernel import Transition
from jbea.core.pytree import pytree, static
from jbea.core.vectors import shaped
from jbea.mcmc.metropolis import MetropolisState, decide, metropolis_state
from jbea.results import Function, PyTree

_DENSE = 128  # coordinates, above which their correlations are left out
_FAR = 10  # spreads from the centre, beyond which a draw does not shape the moves
_SHORTEST, _LONGEST = 1e-3, 10.0  # steps along one axis, in standard deviations
_GENTLEST = 0.02  # the least share of a fresh draw in a move of all coordinates
_BEYOND = 8  # values past those seen, within which the end of a lattice is looked for
_LISTED, _MOST_VALUES = 64, 4096  # of a lattice that may have gaps, and of any


@pytree
class _SmoothMoves:
    """A step along one axis of the whitened coordinates, or a Crank-Nicolson move of all.

    The latter keeps the normal distribution with this `centre` and `root`. At its boldest it is an
    independent draw, so a target near that normal is reached in a few steps.
    """

    centre: np.ndarray
    root: np.ndarray  # of the covariance: a matrix, or its diagonal
    inverse: np.ndarray

    def __call__(self, x: Array, z: Array, lots: Array) -> tuple[Array, Array]:
        """Returns the proposal, and ln q(x | y) - ln q(y | x)."""
        times = jnp.matmul if self.root.ndim == 2 else jnp.multiply
        axis, size = jnp.floor(2 * x.size * lots[0]), lots[1] ** 2
        along, fresh = _LONGEST * (_SHORTEST / _LONGEST) ** size, _GENTLEST**size
        u, jointly = times(self.inverse, x - self.centre), axis >= x.size
        step = jnp.where(
            jointly,
            (jnp.sqrt(1 - fresh**2) - 1) * u + fresh * z,
            along * z * (axis == jnp.arange(x.size)),
        )
        y = x + times(self.root, step)
        return y, jointly * jnp.sum(times(self.inverse, y - self.centre) ** 2 - u**2) / 2


@pytree
class _LatticeMoves:
    """Moves one of the `columns` round the circle of its values, or swaps two of them."""

    columns: np.ndarray
    values: np.ndarray  # a row for each column, padded with NaN
    swapping: bool = static()

    def __call__(self, x: Array, z: Array, lots: Array) -> tuple[Array, Array]:
        first, second = jnp.floor(lots * len(self.columns)).astype(int)
        columns, row = jnp.asarray(self.columns), jnp.asarray(self.values)[first]
        here, there = (jnp.arange(x.size) == columns[each] for each in (first, second))
        old = jnp.sum(here * x)
        if self.swapping:
            return jnp.where(here, jnp.sum(there * x), jnp.where(there, old, x)), jnp.zeros(())
        count = jnp.sum(~jnp.isnan(row))
        shift = jnp.where(z[0] > 0, 1, -1) * jnp.floor(count ** lots[1]).astype(int)
        new = row[(jnp.argmax(row == old) + shift) % count]
        return jnp.where(here & (row == old).any(), new, x), jnp.zeros(())


@pytree
class Reference(Transition[MetropolisState]):
    """Its position is a vector, which stands for a position such as `like`."""

    name = "the reference sampler"

    density: Function
    like: PyTree
    moves: tuple[_SmoothMoves | _LatticeMoves, ...]

    def _value(self, x: Array) -> Array:
        parts = jax.tree.map(lambda a, b: a.astype(b.dtype), shaped(x, self.like), self.like)
        return jnp.asarray(self.density(parts), float)

    def init(self, position: PyTree, key: Array) -> MetropolisState:
        return metropolis_state(position, self._value(position))

    def step(self, state: MetropolisState, key: Array) -> MetropolisState:
        for number, move in enumerate(self.moves):
            (first, second), x = jax.random.split(jax.random.fold_in(key, number)), state.position
            z, threshold = normal_and_exponential(first, x.size, x.dtype)
            y, correction = move(x, z, jax.random.uniform(second, (2,)))
            state = decide(state, y, self._value(y), 1.0, correction, threshold)
        return state

    def position(self, state: MetropolisState) -> PyTree:
        return state.position


class NoMoves(NamedTuple):
    """Why no move is known to stay in a space."""

    cause: str


def moves_in(
    space: Space, spread: np.ndarray
) -> tuple[_SmoothMoves | _LatticeMoves, ...] | NoMoves:
    """`spread` is that of each coordinate."""
    varied = [n for n, values in enumerate(space.values) if values is not None and len(values) > 1]
    smooth = ~space.lattice
    if space.curved:
        return NoMoves("its positions lie on a curved surface")
    totals = space.draws[:, varied].sum(1)
    swapping = bool(varied) and space.constraints == 1 and (totals == totals[0]).all()
    if space.constraints and not swapping and (varied or len(smooth) > _DENSE):
        return NoMoves("its coordinates constrain each other")
    tables = [_table(space.values[column]) for column in varied]
    if any(len(table) > _MOST_VALUES for table in tables):
        return NoMoves(f"a coordinate takes over {_MOST_VALUES:,} whole values")
    if swapping and any(not np.array_equal(table, tables[0]) for table in tables):
        return NoMoves("its coordinates constrain each other")
    moves: list[_SmoothMoves | _LatticeMoves] = []
    if smooth.any():
        moves.append(_smooth_moves(space.draws, spread, smooth))
    if varied:
        values = np.full((len(tables), 2 ** max(map(len, tables)).bit_length()), np.nan)
        for row, table in zip(values, tables, strict=True):
            row[: len(table)] = table
        moves.append(_LatticeMoves(np.array(varied), values, bool(swapping)))
    return tuple(moves) or NoMoves("its position does not vary")


def with_declared_ends(space: Space, log_densities: Callable[[np.ndarray], np.ndarray]) -> Space:
    """Adds the values of a lattice that were not seen, but lie before the density turns to -inf.

    Where it does not soon do so, nothing tells whether further values are states of the chain.
    """
    values = list(space.values)
    for column, seen in enumerate(space.values):
        if seen is None or len(seen) < 2:
            continue
        beyond = np.diff(seen).min() * np.arange(1, _BEYOND + 1)
        for at, side in ((np.argmin, seen[0] - beyond), (np.argmax, seen[-1] + beyond)):
            points = np.repeat(space.draws[None, at(space.draws[:, column])], _BEYOND, 0)
            points[:, column] = side
            if not (inside := np.isfinite(log_densities(points))).all():
                values[column] = np.union1d(np.asarray(values[column]), side[: inside.argmin()])
    return space if space.constraints else space._replace(values=values)


def _table(values: PyTree) -> np.ndarray:
    """Those that were seen. Between many whole values, gaps are chance and are filled."""
    if len(values) <= _LISTED or (values != np.round(values)).any():
        return np.asarray(values)
    step = np.gcd.reduce(np.diff(values).astype(np.int64))
    return np.asarray(values[0] + step * np.arange(min(np.ptp(values) / step, _MOST_VALUES) + 1))


def _smooth_moves(draws: np.ndarray, spread: np.ndarray, smooth: np.ndarray) -> _SmoothMoves:
    far = (np.abs(draws - np.median(draws, 0)) / spread)[:, smooth].max(1)
    bulk = draws[far <= max(_FAR, np.median(far))]
    gaps = (bulk - bulk[0]) * smooth
    centre, gaps = bulk[0] + gaps.mean(0), gaps - gaps.mean(0)
    deviations = gaps.std(0)
    scaling = np.divide(1, deviations, np.zeros_like(deviations), where=deviations > 0)
    if len(smooth) > _DENSE or len(smooth) == 1:
        return _SmoothMoves(centre, deviations, scaling)
    variances, axes = np.linalg.eigh((gaps * scaling).T @ (gaps * scaling) / len(gaps))
    axes, variances = axes[:, variances > DEGENERATE], variances[variances > DEGENERATE]
    root, inverse = (axes * variances**power @ axes.T for power in (0.5, -0.5))
    return _SmoothMoves(centre, deviations[:, None] * root, inverse * scaling)
