"""The coordinates that a minimization searches in: unbounded, and in units of the first step."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.constants import constant
from jbea.core.pytree import pytree, static
from jbea.core.vectors import entry_names, flat, is_single
from jbea.numerics.bounds import OVERFLOWING, as_numbers, as_pair
from jbea.results import InputError, PyTree

_INFINITE = 1e19  # people write 1e20 and more for infinity
_UNRELATED = 1e6  # times the start's size, past which such a bound says nothing of the scale
_EXPECTED = (
    "bounds must be (low, high), each a number or shaped like the start, or a dict of such pairs "
    "by the start's names"
)


@pytree
class Box:
    """Maps all real numbers into the bounds.

    The map is straight inside, a parabola near each bound, and mirrored beyond it. An optimum on a
    bound thus becomes a smooth minimum, where a bijector would move it to infinity.

    Attributes:
        unit: The first step size in each coordinate.
        bounded: False if no bound is finite.
    """

    low: PyTree
    high: PyTree
    unit: PyTree
    bounded: bool = static(default=True)

    @property
    def margin(self) -> PyTree:
        return self.unit.clip(max=self.high - self.low) / 8

    def point(self, u: Array) -> Array:
        """Returns the point within the bounds that has the coordinates `u`."""
        a, y = self.margin, u * self.unit
        if not self.bounded:
            return jnp.asarray(y)
        left, right = self.low - a, self.high + a
        y = jnp.where(y < left, 2 * left - y, y)
        # Only past the first mirror image, since a far bound takes the digits of a near one.
        period = 2 * (right - left)  # `%` would not vectorize
        y = jnp.where(2 * right - y < left, y - period * jnp.floor((y - left) * (1 / period)), y)
        y = jnp.where(y > right, 2 * right - y, y)
        x = jnp.where(y < self.low + a, self.low + (y - left) ** 2 * (0.25 / a), y)
        x = jnp.where(y > self.high - a, self.high - (right - y) ** 2 * (0.25 / a), x)
        return jnp.clip(x, self.low, self.high)

    def coordinates(self, x: np.ndarray) -> np.ndarray:
        """Returns the coordinates of a point, before the first mirror image."""
        a = self.margin
        with np.errstate(invalid="ignore", over="ignore"):
            y = np.where(x < self.low + a, self.low - a + 2 * np.sqrt(a * (x - self.low)), x)
            y = np.where(x > self.high - a, self.high + a - 2 * np.sqrt(a * (self.high - x)), y)
        return np.asarray(y / self.unit)

    def local_units(self, start: np.ndarray) -> np.ndarray | None:
        """Returns steps of the start's own size if the box is so wide that runs would be lost."""
        own = _own_size(start)
        return np.minimum(self.unit, own) if (self.unit > _UNRELATED * own).any() else None

    def random_starts(self, x: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """Draws coordinates: uniform between two bounds, and otherwise normal about `x`."""
        closed = _has_two_bounds(self.low, self.high, x)
        low, high = (np.where(closed, end, x) for end in (self.low, self.high))
        u = self.coordinates(random.uniform(low, high, (count, len(x))).clip(self.low, self.high))
        return np.asarray(u + ~closed * random.standard_normal(u.shape))


def _own_size(start: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(np.abs(start) / 2, 1))


def _has_two_bounds(low: np.ndarray, high: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Returns which coordinates have two bounds that are meant as numbers."""
    farthest = np.maximum(-low, high)
    return np.asarray((farthest < _INFINITE) | (farthest / _UNRELATED < np.abs(start)))


def _as_vector(name: str, value: PyTree, start: PyTree, missing: float) -> np.ndarray:
    """Gives each coordinate its entry of `value`. A number in it serves all of that part."""

    def is_leaf(node: object) -> bool:
        listed = isinstance(node, list | tuple) and isinstance(start, np.ndarray)
        return node is None or listed or (isinstance(node, list) and np.isscalar(node[0]))

    def fill(entry: PyTree, part: PyTree) -> PyTree:
        numbers = as_numbers(name, entry, missing)
        return jax.tree.map(lambda leaf: np.broadcast_to(numbers, leaf.shape), part)

    try:
        return flat(jax.tree.map(fill, value, start, is_leaf=is_leaf))
    except (TypeError, ValueError, IndexError):
        raise InputError(f"{name} must be a number, or have the start's shape") from None


def as_box(start: PyTree, bounds: PyTree, sigma: PyTree) -> Box:
    """Reads the arguments of `minimize`, and checks that the start lies within the bounds."""
    if isinstance(bounds, dict) and isinstance(start, dict) and bounds.keys() <= start.keys():
        pairs = {name: as_pair(bounds.get(name), _EXPECTED) for name in start}
        bounds = [{name: pair[end] for name, pair in pairs.items()} for end in (0, 1)]
    elif isinstance(start, np.ndarray) and start.ndim == 1:
        bounds = _by_end(bounds, start)
    low, high = _end_vectors(bounds, start)
    x = flat(start)
    for name, value, left, right in zip(entry_names(start), x, low, high, strict=True):
        if not left < right:
            raise InputError(f"bounds are (low, high), but {name} has {left:g} and {right:g}")
        if not left <= value <= right:
            raise InputError(f"the start has {name} = {value:g}, outside {left:g} to {right:g}")
    low = np.where(low < -OVERFLOWING, -np.inf, low)
    high = np.where(high > OVERFLOWING, np.inf, high)
    if sigma is None:
        unit = np.where(_has_two_bounds(low, high, x), (high - low) / 4, _own_size(x))
    else:
        unit = constant("sigma", _as_vector("sigma", sigma, start, np.nan), array=True)
    return Box(low, high, unit, bool(np.isfinite([low, high]).any()))


def _by_end(bounds: PyTree, start: np.ndarray) -> PyTree:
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
        low, high = _end_vectors(ends, start)
        return bool(np.all((low < high) & (low <= start) & (start <= high)))

    if (
        holds_start(turned)
        and holds_start(bounds)
        and not np.array_equal(_end_vectors(turned, start), _end_vectors(bounds, start))
    ):
        raise InputError(
            "these bounds can be read in two ways: write ([low, low], [high, high]), or "
            "[(low, high), (low, high)] with a tuple for each coordinate"
        )
    return turned if holds_start(turned) else bounds


def _end_vectors(bounds: PyTree, start: PyTree) -> list[np.ndarray]:
    ends = zip(as_pair(bounds, _EXPECTED), (-np.inf, np.inf), strict=True)
    return [_as_vector("each of the bounds", end, start, missing) for end, missing in ends]
