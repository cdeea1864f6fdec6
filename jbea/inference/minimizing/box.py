"""The coordinates that a minimization searches in: unbounded, and in units of the first step."""

from collections.abc import Sized

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.constants import constant
from jbea.core.pytree import pytree
from jbea.core.vectors import entry_names, flat, is_single
from jbea.results import InputError, PyTree

_INFINITE = 1e19  # people write 1e20 and more for infinity
_UNRELATED = 1e6  # times the start's size, past which such a bound says nothing of the scale
_OVERFLOWING = 1e300  # no width can be taken from a bound past this, and no search gets there


@pytree
class Box:
    """Maps all real numbers into the bounds: straight inside, by a parabola near each bound, and
    mirrored beyond it. An optimum on a bound thus becomes a smooth minimum."""

    low: PyTree
    high: PyTree
    unit: PyTree

    @property
    def margin(self) -> PyTree:
        return self.unit.clip(max=self.high - self.low) / 8

    def point(self, u: Array) -> Array:
        a, y = self.margin, u * self.unit
        left, right = self.low - a, self.high + a
        y = jnp.where(y < left, 2 * left - y, y)
        # Only past the first mirror image, since a far bound takes the digits of a near one.
        y = jnp.where(2 * right - y < left, left + (y - left) % (2 * (right - left)), y)
        y = jnp.where(y > right, 2 * right - y, y)
        x = jnp.where(y < self.low + a, self.low + (y - left) ** 2 / (4 * a), y)
        x = jnp.where(y > self.high - a, self.high - (right - y) ** 2 / (4 * a), x)
        return jnp.clip(x, self.low, self.high)

    def coordinates(self, x: np.ndarray) -> np.ndarray:
        a = self.margin
        with np.errstate(invalid="ignore", over="ignore"):
            y = np.where(x < self.low + a, self.low - a + 2 * np.sqrt(a * (x - self.low)), x)
            y = np.where(x > self.high - a, self.high + a - 2 * np.sqrt(a * (self.high - x)), y)
        return np.asarray(y / self.unit)

    def near(self, start: np.ndarray) -> np.ndarray | None:
        """Steps of the start's own size, if the box is so wide that runs would never come back."""
        own = _own_size(start)
        return np.minimum(self.unit, own) if (self.unit > _UNRELATED * own).any() else None

    def scattered(self, x: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """Starts for restarts: uniform where there are two bounds, and else normal about `x`."""
        closed = _closed(self.low, self.high, x)
        low, high = (np.where(closed, end, x) for end in (self.low, self.high))
        u = self.coordinates(random.uniform(low, high, (count, len(x))).clip(self.low, self.high))
        return np.asarray(u + ~closed * random.standard_normal(u.shape))


def _own_size(start: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(np.abs(start) / 2, 1))


def _closed(low: np.ndarray, high: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Which coordinates have two bounds that are meant as numbers."""
    farthest = np.maximum(-low, high)
    return np.asarray((farthest < _INFINITE) | (farthest / _UNRELATED < np.abs(start)))


def _spread(name: str, value: PyTree, start: PyTree, missing: float) -> np.ndarray:
    """A number, or a pytree like the start or its upper part, as a vector."""

    def is_leaf(node: object) -> bool:
        listed = isinstance(node, list | tuple) and isinstance(start, np.ndarray)
        return node is None or listed or (isinstance(node, list) and np.isscalar(node[0]))

    def fill(entry: PyTree, part: PyTree) -> PyTree:
        entry = np.asarray(entry, object)
        entry = np.where(np.equal(entry, None), missing, entry).astype(float)  # type: ignore[call-overload]
        return jax.tree.map(lambda leaf: np.broadcast_to(entry, leaf.shape), part)

    try:
        return flat(jax.tree.map(fill, value, start, is_leaf=is_leaf))
    except (TypeError, ValueError, IndexError):
        raise InputError(f"{name} must be a number, or have the start's shape") from None


def as_box(start: PyTree, bounds: PyTree, sigma: PyTree) -> Box:
    if isinstance(bounds, dict) and isinstance(start, dict) and bounds.keys() <= start.keys():
        pairs = {name: _pair(bounds.get(name)) for name in start}
        bounds = [{name: pair[end] for name, pair in pairs.items()} for end in (0, 1)]
    elif isinstance(start, np.ndarray) and start.ndim == 1:
        bounds = _as_ends(bounds, start)
    low, high = _ends(bounds, start)
    x = flat(start)
    for name, value, left, right in zip(entry_names(start), x, low, high, strict=True):
        if not left < right:
            raise InputError(f"bounds are (low, high), but {name} has {left:g} and {right:g}")
        if not left <= value <= right:
            raise InputError(f"the start has {name} = {value:g}, outside {left:g} to {right:g}")
    low = np.where(low < -_OVERFLOWING, -np.inf, low)
    high = np.where(high > _OVERFLOWING, np.inf, high)
    if sigma is None:
        unit = np.where(_closed(low, high, x), (high - low) / 4, _own_size(x))
    else:
        unit = constant("sigma", _spread("sigma", sigma, start, np.nan), array=True)
    return Box(low, high, unit)


def _as_ends(bounds: PyTree, start: np.ndarray) -> PyTree:
    """Turns a pair for each coordinate into (low, high). In dimension 2 both have one shape."""
    sequence = list, tuple, np.ndarray
    rows = list(bounds) if isinstance(bounds, sequence) and not is_single(bounds) else []
    if len(rows) != len(start) or not all(
        isinstance(r, sequence) and np.shape(r) == (2,) for r in rows
    ):
        return bounds
    turned = tuple(map(list, zip(*rows, strict=True)))
    tuples = all(isinstance(row, tuple) for row in rows)
    if len(rows) != 2 or (isinstance(bounds, list) and tuples):
        return turned
    if isinstance(bounds, tuple) and not tuples:
        return bounds

    def holds_start(ends: PyTree) -> bool:
        low, high = _ends(ends, start)
        return bool(np.all((low < high) & (low <= start) & (start <= high)))

    if (
        holds_start(turned)
        and holds_start(bounds)
        and not np.array_equal(_ends(turned, start), _ends(bounds, start))
    ):
        raise InputError(
            "these bounds can be read in two ways: write ([low, low], [high, high]), or "
            "[(low, high), (low, high)] with a tuple for each coordinate"
        )
    return turned if holds_start(turned) else bounds


def _ends(bounds: PyTree, start: PyTree) -> list[np.ndarray]:
    ends = zip(_pair(bounds), (-np.inf, np.inf), strict=True)
    return [_spread("each of the bounds", end, start, missing) for end, missing in ends]


def _pair(bounds: PyTree) -> PyTree:
    if bounds is None:
        return None, None
    if isinstance(bounds, dict | str) or not isinstance(bounds, Sized) or len(bounds) != 2:
        raise InputError(
            "bounds must be (low, high), each a number or shaped like the start, or a dict of "
            "such pairs by the start's names"
        )
    return bounds
