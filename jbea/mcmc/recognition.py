"""What draws show of a user's proposal: the block that it moves, its law, and its density."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy import stats

from jbea.core.draws import key_words, wrap
from jbea.core.pytree import is_float, like, pytree, select, static
from jbea.core.vectors import flat
from jbea.engine.batching.once import probe
from jbea.mcmc.preconditioner import Root
from jbea.results import Function, PyTree

_KEYS = 256  # that all the points share
_NUMBERS, _FEWEST, _MOST = 2**22, 2**13, 2**17  # in the steps that give a law, and those steps
_ROUNDINGS = 16  # by which one step may differ when it is added to two points
_APART = 6  # standard errors, beyond which scales differ or a correlation is not 0
_KOLMOGOROV = 3.0  # which two samples of one law exceed once in 30 million
_OUTLIERS = 24  # draws beyond all of another sample's, which has the chance 2^-24
_OVERLAPPING = 4096  # draws from each of two points, at most, that test a density
_WRONG = 5.5  # standard errors, which the true density exceeds once in 100,000 calls
_COMPARED = 6  # coordinates whose laws are compared one by one


class _Law(NamedTuple):
    """Of one coordinate at the scale 1. `scale` estimates the scale of each column."""

    draw: Callable[..., Array]
    log_density: Callable[[Array], Array]
    scale: Callable[[np.ndarray], np.ndarray]


_LAWS = {
    "normal": _Law(jax.random.normal, stats.norm.logpdf, lambda z: np.mean(z**2, 0) ** 0.5),
    "uniform": _Law(
        lambda key, shape, dtype: jax.random.uniform(key, shape, dtype, -1, 1),
        lambda w: jnp.where(abs(w) <= 1, 0.0, -jnp.inf),
        lambda z: abs(z).max(0),
    ),
    "Laplace": _Law(jax.random.laplace, stats.laplace.logpdf, lambda z: abs(z).mean(0)),
    "Cauchy": _Law(jax.random.cauchy, stats.cauchy.logpdf, lambda z: np.median(abs(z), 0)),
}


@pytree
class MeasuredSteps:
    """y = x + L w in the coordinates that are `moving`, where those of w are independent."""

    law: str = static()
    root: np.ndarray  # L: a lower triangle, or a diagonal
    moving: np.ndarray

    def draw(self, position: PyTree, key: Array) -> PyTree:
        x, unravel = ravel_pytree(position)
        w = _LAWS[self.law].draw(key, x.shape, x.dtype)
        return unravel(x + self.moving * Root(jnp.asarray(self.root, x.dtype)).times(w))

    def log_q(self, x: PyTree, y: PyTree) -> Array:
        w = Root(jnp.asarray(self.root)).solve(ravel_pytree(y)[0] - ravel_pytree(x)[0])
        return jnp.sum(self.moving * _LAWS[self.law].log_density(w))


class Seen(NamedTuple):
    """Attributes:
    moving: Flags for the entries of the position that some draw changed.
    root: Of the shape of a step, if each draw changes all those entries continuously.
    steps: Their law, if it is the same at every point and is one that is known here.
    few: Whether there are so few moves from a point that its draws often repeat.
    """

    moving: np.ndarray
    root: np.ndarray | None = None
    steps: MeasuredSteps | None = None
    few: bool = False


@probe
def _proposals(draw: Function, positions: PyTree, words: Array, numbers: Array) -> PyTree:
    keys = jax.vmap(jax.random.fold_in, (None, 0))(wrap(words), numbers)
    return jax.vmap(lambda x: jax.vmap(lambda key: like(draw(x, key), x))(keys))(positions)


def recognized(draw: Function, positions: PyTree, seed: int) -> Seen:
    """Looks at `draw(position, key)` from each of the `positions`, whose rows are points."""
    words, x = key_words(seed), flat(positions, 1)[:, None]
    y = flat(_proposals(draw, positions, words, np.arange(_KEYS)), 2)
    moving = (y != x).any((0, 1))
    nearest = int(np.argmin(abs(x[:, 0, moving]).sum(1)))  # to 0, where rounding is least
    own = y[nearest][:, moving]
    distinct = np.mean(np.diff(np.sort(own, 0), axis=0) > 0) > 0.9 if moving.any() else False
    if not (distinct and np.isfinite(y).all() and all(map(is_float, jax.tree.leaves(positions)))):
        return Seen(moving, few=len(np.unique(y[nearest], axis=0)) < _KEYS / 2)

    size = int(np.clip(_NUMBERS // len(moving), _FEWEST, _MOST))
    point = jax.tree.map(lambda leaf: leaf[nearest][None], positions)
    z = (flat(_proposals(draw, point, words, np.arange(size)), 2)[0] - x[nearest])[:, moving]
    eps = max(np.finfo(leaf.dtype).eps for leaf in jax.tree.leaves(positions))
    slack = _ROUNDINGS * eps * (abs(x) + abs(y) + abs(x[nearest]) + abs(y[nearest]))
    if (abs((y - x) - (y - x)[nearest]) <= slack).all():
        for law in _LAWS:
            if (root := _fitted(law, z, seed)) is not None:
                root = _embedded(root, moving)
                return Seen(moving, root, MeasuredSteps(law, root, moving))
    shape = _scales(_LAWS["Cauchy"], z - np.median(z, 0))  # a median, which any tail has
    return Seen(moving, _embedded(shape, moving))


@probe
def _overlaps(
    functions: tuple[Function, Function, Function],
    positions: PyTree,
    moving: np.ndarray,
    words: Array,
    numbers: Array,
) -> tuple[Array, Array]:
    """Returns the mean and the variance of what `is_density` compares, for each point."""
    draw, log_q, target = functions

    def pair(x: PyTree, key: Array) -> tuple[Array, Array]:
        y = like(draw(x, jax.random.fold_in(key, len(numbers))), x)
        y = select(target(y) > -jnp.inf, y, x)
        (first, unravel), second = ravel_pytree(x), ravel_pytree(y)[0]
        gap = second.astype(float) - first

        def weighted(start: PyTree, sign: int, key: Array) -> Array:
            z = ravel_pytree(like(draw(start, key), x))[0]
            at_x, at_y = (unravel(jnp.where(moving, z, base)) for base in (first, second))
            ratio = jnp.nan_to_num(log_q(y, at_y) - log_q(x, at_x))
            along = 2 * jnp.sum(gap * (z.astype(float) - first)) / (jnp.sum(gap**2) + 1e-300) - 1
            features = jnp.tanh(jnp.stack([jnp.inf, ratio, along, along**2 / 4]))
            return jnp.nan_to_num(features) * jnp.exp(jnp.minimum(sign * ratio, 0))

        def difference(number: Array) -> Array:
            own, other = jax.random.split(jax.random.fold_in(key, number))
            return weighted(x, 1, own) - weighted(y, -1, other)

        differences = jax.vmap(difference)(numbers)
        return differences.mean(0), differences.var(0) / len(numbers)

    keys = jax.random.split(wrap(words), len(jax.tree.leaves(positions)[0]))
    means, variances = jax.lax.map(lambda given: pair(*given), (positions, keys))
    return means, variances


def is_density(
    functions: tuple[Function, Function, Function], positions: PyTree, moving: np.ndarray, seed: int
) -> bool:
    """Tests whether log_q is the density of draw. `functions` has those two, and the target.

    Draws from x, weighted by min(1, q(z | y) / q(z | x)), have the law min(q(z | x), q(z | y)). So
    do draws from y with the parts exchanged, and that is just what a maximal coupling relies on.
    """
    numbers = np.arange(int(np.clip(_NUMBERS // (16 * len(moving)), _KEYS, _OVERLAPPING)))
    means, variances = _overlaps(functions, positions, moving, key_words(seed), numbers)
    variances = variances + (2 / len(numbers)) ** 2  # of draws that were too rare to be seen
    each, pooled = abs(means) / variances**0.5, abs(means.sum(0)) / variances.sum(0) ** 0.5
    return bool(max(each.max(), pooled.max()) < _WRONG)


def _scales(law: _Law, z: np.ndarray) -> np.ndarray:
    """Returns the scale of each column: one for all, unless they are seen to differ."""
    own, shared = law.scale(z), law.scale(z.reshape(-1, 1))
    alike = abs(own - shared).max() < _APART * shared[0] * (2.5 / len(z)) ** 0.5
    return np.broadcast_to(shared, own.shape) if alike else own


def _fitted(name: str, z: np.ndarray, seed: int) -> np.ndarray | None:
    """Returns L if the steps z, in rows, have the law of L w."""
    root = _scales(_LAWS[name], z)
    w = z / root
    correlations = w.T @ w / len(w)
    if name == "normal" and abs(np.tril(correlations, -1)).max() > _APART / len(z) ** 0.5:
        try:
            triangle = np.linalg.cholesky(correlations)
        except np.linalg.LinAlgError:  # the steps lie in a subspace
            return None
        root, w = root[:, None] * triangle, np.linalg.solve(triangle, w.T).T
    standard = MeasuredSteps(name, np.ones(1), np.ones(w.shape[1], bool))
    origin, numbers = np.zeros((1, w.shape[1])), len(w) + np.arange(len(w))
    reference = _proposals(
        jax.tree_util.Partial(_drawn, standard), origin, key_words(seed), numbers
    )
    return root if _alike(w, reference[0]) else None


def _drawn(steps: MeasuredSteps, position: PyTree, key: Array) -> PyTree:
    return steps.draw(position, key)


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two samples of equal size have one law, in the bulk and in the tail."""

    def features(w: np.ndarray) -> np.ndarray:
        some = np.linspace(0, w.shape[1] - 1, min(w.shape[1], _COMPARED)).astype(int)
        joint = abs(w).max(1), np.sum(w**2, 1), w.sum(1), np.sum(w * np.roll(w, 1, 1), 1)
        return np.sort(np.vstack([*joint, w[:, some].T]))

    ours, theirs, size = features(first), features(second), len(first)
    gaps = (np.searchsorted(b, a) - np.arange(size) for a, b in zip(ours, theirs, strict=True))
    distance = max(abs(gap).max() for gap in gaps) / size
    outliers = np.sum(ours[0] > theirs[0, -1])
    return bool(distance < _KOLMOGOROV * (2 / size) ** 0.5 and outliers < _OUTLIERS)


def _embedded(root: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Returns the root for all coordinates, with the scale 1 for those that stay."""
    whole = np.eye(len(moving)) if root.ndim == 2 else np.ones(len(moving))
    whole[np.ix_(*[moving] * root.ndim)] = root
    return whole
