"""The V-step that samples: Metropolis moves shaped by the population.

Each half of the population proposes from the shape that the other half had when the generation
began, so no individual shapes its own proposal. There are three kinds of move:

- a fresh draw from a normal with the other half's mean and covariance, and widened tails;
- a step along the difference of two of its members;
- such a step in only some coordinates, now and then with a jolt of any size.

The first two also run on ln|x| for the coordinates that cannot change sign, where a valley such
as a b = constant is straight. A kind is used the more, the further it has lately carried.
"""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jbea.core.precision import product
from jbea.mcmc.metropolis import accepts
from jbea.results import PyTree

SWEEPS = 48  # in one generation, at most, by default
KINDS = 5  # fresh, fresh in logarithms, difference, difference in logarithms, some coordinates
_WIDE_SHARE, _WIDE_SCALE = 0.05, 2.5  # this share of fresh draws is this much wider
_WIDE_ABOVE = NormalDist().inv_cdf(1 - _WIDE_SHARE)
_JOLTED, _WHOLE = 0.2, 0.1  # shares of steps: enough to leave a collapsed coordinate, or a mode
_ACCEPTED = 0.3  # the share that a step's scale aims at, between the best in 1 and many dimensions
_RESOLVED = 1e3  # spacings of the floats in a spread, below which its logarithms are too coarse
_FORGOTTEN = 0.2  # the correlation with its start at which a population has moved enough


class Tuning(NamedTuple):
    scales: Array  # of each kind of step
    gains: Array  # how far each kind has lately carried


def first_tuning() -> Tuning:
    return Tuning(jnp.ones(KINDS), jnp.ones(KINDS))


class Moved(NamedTuple):
    x: Array
    scores: PyTree
    tuning: Tuning
    sweeps: Array
    memory: Array  # the largest correlation of a coordinate, or of the fitness, with its start
    invalid: Array  # how many proposals had a NaN likelihood


class _Shape(NamedTuple):
    """What each half of the population proposes from: the members and moments of the other."""

    members: Array
    mean: Array
    root: Array  # upper triangular; root.T @ root is the covariance
    inverse: Array


def _shape(x: Array) -> _Shape:
    """It uses QR, since a covariance would square a condition number that may be 10^10."""
    members = x.reshape(2, -1, x.shape[-1])[::-1]
    mean = members[:, :1] + jnp.mean(members - members[:, :1], 1, keepdims=True)  # rounds less
    root = jnp.linalg.qr((members - mean) / members.shape[1] ** 0.5, mode="r")
    identity = jnp.broadcast_to(jnp.eye(x.shape[-1]), root.shape)
    return _Shape(members, mean, root, solve_triangular(root, identity))


def _correlation(start: Array, now: Array) -> Array:
    a, b = (x - x[0] - jnp.mean(x - x[0], 0) for x in (start, now))
    value = jnp.sum(a * b, 0) / jnp.sqrt(jnp.sum(a * a, 0)) / jnp.sqrt(jnp.sum(b * b, 0))
    return jnp.max(jnp.where(jnp.isfinite(value), value, 0))


def metropolis(
    key: Array,
    x: Array,
    scores: PyTree,
    tuning: Tuning,
    *,
    score: Callable[[Array], tuple[PyTree, Array]],
    target: Callable[[PyTree], Array],
    signs: Array,
    spread: Array,
    most: int,
    passes: int,
) -> Moved:
    """Sweeps over the population until it has forgotten where it was, at most `most` times.

    Args:
        x: An even number of individuals, in rows.
        score: Gives the scores of individuals, in any pytree, and whether each was NaN.
        target: The log density to leave invariant.
        signs: For each coordinate, the one sign that it can have, or else 0.
        spread: The width of each coordinate under the starting distribution.
        passes: The factor on that number of sweeps. The bulk forgets its start sooner than the
            few in a tail, where the target has gone and the population has yet to follow.
    """
    size, dim = x.shape

    def in_logs(x: Array, logged: Array) -> Array:
        return jnp.where(logged, jnp.log(jnp.maximum(jnp.abs(x), jnp.finfo(x.dtype).tiny)), x)

    width = jnp.std(x - x[0], 0)
    signs = jnp.where(width > _RESOLVED * jnp.finfo(x.dtype).eps * jnp.abs(x[0]), signs, 0)
    shapes = jax.vmap(_shape)(jnp.stack([x, in_logs(x, signs != 0)]))
    available = jnp.where(jnp.arange(KINDS) % 2 == 1, jnp.any(signs != 0), True)

    def sweep(now: Moved) -> Moved:
        first, second = jax.random.split(jax.random.fold_in(key, now.sweeps))
        # The rows of u choose: 0 the kind, 1 and 2 the members of a difference, 3 its length, 4 the
        # share of coordinates, 5 the jolt, 6 the acceptance, and the rest which coordinates move.
        u = jax.random.uniform(first, (dim + 7, size))
        z = jax.random.normal(second, (size, dim + 1))
        chances = available * (now.tuning.gains / jnp.sum(available * now.tuning.gains) + 0.02)
        ends = jnp.cumsum(chances)
        kind = jnp.sum(u[0, 0] * ends[-1] >= ends[:-1])
        logged = (signs != 0) & (kind % 2 == 1)
        shape = jax.tree.map(lambda part: part[kind % 2], shapes)
        y = in_logs(now.x, logged)
        fresh, log_q_ratio = _fresh(shape, y, z)
        step = _difference(shape, u, now.tuning.scales[kind], partial=kind == 4)
        jolt = jnp.where((kind == 4) & (u[5] < _JOLTED), 1e-8 ** (5 * u[5]), 0)[:, None]
        new_y = jnp.where(kind < 2, fresh, y + step + jolt * spread * z[:, :dim])
        new_x = jnp.where(logged, signs * jnp.exp(new_y), new_y)

        new_scores, invalid = score(new_x)
        log_ratio = target(new_scores) - target(now.scores) + jnp.where(kind < 2, log_q_ratio, 0)
        log_ratio += jnp.sum(jnp.where(logged, new_y - y, 0), 1)
        taken = accepts(log_ratio, -jnp.log1p(-u[6])) & jnp.all(jnp.isfinite(new_x), 1)
        new_x = jnp.where(taken[:, None], new_x, now.x)
        new_scores = jax.tree.map(lambda a, b: jnp.where(taken, a, b), new_scores, now.scores)

        rate = jnp.mean(taken.astype(x.dtype))
        gain = jnp.mean(
            jnp.minimum(((new_x - now.x) / jnp.where(width > 0, width, spread)) ** 2, 4)
        )
        scale = now.tuning.scales[kind] * jnp.where(kind < 2, 1, jnp.exp(2 * (rate - _ACCEPTED)))
        used = jnp.arange(KINDS) == kind
        tuning = Tuning(
            jnp.where(used, jnp.clip(scale, 1e-9, 2), now.tuning.scales),
            jnp.where(used, (now.tuning.gains + 3 * gain) / 4 + 1e-30, now.tuning.gains),
        )
        before, after = (
            jnp.column_stack([a, target(b)]) for a, b in ((x, scores), (new_x, new_scores))
        )
        invalid = now.invalid + jnp.sum(invalid, dtype=now.invalid.dtype)
        memory = jnp.where(jnp.all(new_x == x), 1, _correlation(before, after))
        return Moved(new_x, new_scores, tuning, now.sweeps + 1, memory, invalid)

    def further(loop: tuple[Moved, Array]) -> tuple[Moved, Array]:
        """The loop also carries the first sweep after which the start was forgotten."""
        now = sweep(loop[0])
        return now, jnp.where(now.memory > _FORGOTTEN, loop[1], jnp.minimum(loop[1], now.sweeps))

    first = Moved(x, scores, tuning, jnp.int32(0), jnp.ones(()), jnp.int32(0)), jnp.int32(most)
    return lax.while_loop(lambda loop: loop[0].sweeps < passes * loop[1], further, first)[0]


def _fresh(shape: _Shape, y: Array, z: Array) -> tuple[Array, Array]:
    """Returns independent proposals, and ln q(y) - ln q(proposal)."""
    size, dim = y.shape
    scale = jnp.where(z[:, dim:] > _WIDE_ABOVE, _WIDE_SCALE, 1)
    white = (scale * z[:, :dim]).reshape(2, -1, dim)
    present = product(y.reshape(2, -1, dim) - shape.mean, shape.inverse)

    def log_q(white: Array) -> Array:
        square = jnp.sum(white**2, -1).ravel()
        wide = math.log(_WIDE_SHARE) - dim * math.log(_WIDE_SCALE) - square / (2 * _WIDE_SCALE**2)
        return jnp.logaddexp(math.log(1 - _WIDE_SHARE) - square / 2, wide)

    proposals = (shape.mean + product(white, shape.root)).reshape(size, dim)
    return proposals, log_q(present) - log_q(white)


def _difference(shape: _Shape, u: Array, scale: Array, *, partial: Array) -> Array:
    """Returns symmetric steps. One in ten is the whole difference, which can jump between modes."""
    half, dim = shape.members.shape[1:]
    picks = jnp.minimum(u[1:3] * half, half - 1).astype(int).reshape(2, 2, half, 1)
    first, second = (jnp.take_along_axis(shape.members, pick, 1) for pick in picks)
    factor = jnp.where(u[3] < _WHOLE, 1, scale * 2.38 / (2 * dim) ** 0.5 * 4 ** (1 - 2 * u[3]))
    chosen = ~partial | (u[7:] <= jnp.maximum(u[4] / 2, jnp.min(u[7:], 0)))
    return (factor * chosen).T * (first - second).reshape(-1, dim)
