"""The parameters of a curve: which it has, which are held, and the ranges that are searched."""

import contextlib
import copy
import dataclasses
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.constants import REAL, constant
from jbea.core.precision import working_in
from jbea.core.pytree import pytree, stored
from jbea.core.tracing import Trace, inputs_of
from jbea.core.vectors import flat, shaped
from jbea.models.distribution import Distribution
from jbea.models.model import Model
from jbea.models.priors import Uniform, log_uniform, uniform
from jbea.numerics.bounds import OVERFLOWING, Ends, as_interval, as_pair
from jbea.results import Function, InputError, PyTree

_WIDE = 11  # a range whose ends differ by more than this factor spans more than a decade
_VAST = 1e30  # stands for an overflowing bound, and has a square that is still a float
_MARGIN = 1e3  # by which an open range exceeds the sizes in the data, and their ratios
_WIDER = 1e6  # the factor by which it grows if the optimum is near its end
_OUTER = 0.1  # the share of the way to that end, past which a point is near it
_LOCATED = 0.25  # the share of draws that lie among the predictors, as the place of a peak does


@pytree
class OpenRange(Uniform):
    """Where a search starts in a range with an infinite end.

    Most of its draws are even over the decades of the distance from `anchor`, down to `finest`.
    The others are uniform over `span`.

    Attributes:
        unbounded: For the low and the high end, whether it is only as far as the search looks.
        anchor: The point of the range that is nearest to 0.
        span: The least and the greatest predictor, within the range.
    """

    name = "open"

    unbounded: Array = stored("opened")
    anchor: Array
    finest: Array
    span: Array

    def _asinh_ends(self) -> Array:
        return jnp.arcsinh((jnp.stack([self.low, self.high]) - self.anchor) / self.finest)

    def sample(self, key: Array) -> Array:
        (low, high), (u, which) = self._asinh_ends(), jax.random.uniform(key, (2, *self.low.shape))
        x = self.anchor + self.finest * jnp.sinh(low + (high - low) * u)
        located = self.span[0] + (self.span[1] - self.span[0]) * u
        return jnp.clip(jnp.where(which < _LOCATED, located, x), self.low, self.high)

    def log_prob(self, x: Array) -> Array:
        (low, high), (first, last) = self._asinh_ends(), self.span
        even = 1 / (high - low) / jnp.hypot(self.finest, x - self.anchor)
        located = ((x >= first) & (x <= last)) / (last - first)
        return self.within(x, jnp.log((1 - _LOCATED) * even + _LOCATED * located))


@jax.tree_util.register_pytree_node_class
class BoundedModel(Model):
    """A model with bounds and no prior. Its `prior` is only where a search starts."""


def _open_range(ends: Ends, x: PyTree, y: PyTree) -> OpenRange:
    """The range covers the sizes that a parameter may have: those of x, y, 1 / x and y / x."""
    unbounded, anchor = np.isinf(ends), np.clip(0, *ends)
    columns = [column for column in jax.tree.leaves(x) if np.ptp(column)] or [np.arange(2.0)]
    x_sizes = np.array([np.abs(column).max() for column in columns])
    y_size = np.abs(flat(y)).max() or 1
    sizes = np.concatenate([[1, y_size], x_sizes, 1 / x_sizes, y_size / x_sizes])
    far = _MARGIN * np.maximum(sizes.max(), np.abs(anchor))
    low, high = np.where(unbounded, (anchor - far, anchor + far), ends)
    span = np.array([np.clip(end(flat(columns)), low, high) for end in (np.min, np.max)])
    span = np.where(span[0] < span[1], span, (low, high))
    fields: PyTree = low, high, unbounded, anchor, sizes.min() / _MARGIN, span
    return OpenRange(*fields)


def as_ends(bounds: PyTree) -> dict[str, Ends]:
    """Reads a dict of pairs (low, high), or a pair of dicts, into the ends of each parameter.

    An end that is left out is infinite.
    """
    if isinstance(bounds, tuple | list) and len(bounds) == 2 and dict in map(type, bounds):
        names = {tuple(sorted(side)) for side in bounds if isinstance(side, dict)}
        if len(names) > 1:
            raise InputError("low and high must have the same names")
        bounds = {n: [s[n] if isinstance(s, dict) else s for s in bounds] for n in names.pop()}
    if not isinstance(bounds, Mapping | None):
        raise InputError("bounds must be a dict from each parameter's name to (low, high)")
    found = {}
    for name, ends in (bounds or {}).items():
        try:
            found[name] = as_interval(*as_pair(ends))
        except InputError as error:
            raise InputError(f"the bounds of {name}: {error}") from None
    return found


def search_box(bounds: dict[str, Ends], x: PyTree, y: PyTree) -> dict[str, Uniform]:
    """Returns where a search starts: evenly over the decades, if a range spans more than one."""
    box: dict[str, Uniform] = {}
    for name, ends in bounds.items():
        if np.isinf(ends).any():
            box[name] = _open_range(ends, x, y)
            continue
        low, high = (np.where(np.abs(e) > OVERFLOWING, np.sign(e) * _VAST, e) for e in ends)
        wide = ((low > 0) & (high > _WIDE * low)) | ((high < 0) & (low < _WIDE * high))
        box[name] = log_uniform(low, high) if wide.all() else uniform(low, high)
    return box


def open_ranges(model: Model) -> dict[str, OpenRange]:
    parts = model.prior.parts if isinstance(model.prior.parts, dict) else {}
    return {name: part for name, part in parts.items() if isinstance(part, OpenRange)}


def given_ends(part: Uniform) -> Ends:
    """Returns the bounds that the user gave, with infinity where there was none."""
    unbounded = np.asarray(part.unbounded) if isinstance(part, OpenRange) else (False, False)
    return np.where(unbounded[0], -np.inf, part.low), np.where(unbounded[1], np.inf, part.high)


def given_bounds(model: Model, like: PyTree, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Returns the two ends of the searched box, with infinity for one that only the search has."""
    bounds = shaped(np.array([low, high]), like)
    for name, part in open_ranges(model).items():
        bounds[name] = np.array(given_ends(part))
    return flat(bounds, 1)


def _outward(part: OpenRange, x: PyTree) -> np.ndarray:
    """Returns, for each end, whether it is open and `x` has gone far toward it."""
    with np.errstate(all="ignore"):
        shares = (x - part.anchor) / (np.array([part.low, part.high]) - part.anchor)
    return np.asarray(part.unbounded & (shares > _OUTER))


def near_open_ends(model: Model, position: PyTree) -> list[str]:
    """Returns the parameters that have gone far toward an end at which they have no bound."""
    return [
        name for name, part in open_ranges(model).items() if _outward(part, position[name]).any()
    ]


def widened(model: Model, names: list[str]) -> Model:
    """Returns the model with the open ends of these parameters moved far out."""

    def wider(part: OpenRange) -> OpenRange:
        ends = np.array([part.low, part.high])
        low, high = np.where(part.unbounded, part.anchor + _WIDER * (ends - part.anchor), ends)
        return dataclasses.replace(part, low=low, high=high)

    new, parts = copy.copy(model), model.prior.parts
    new.prior = Distribution(parts | {name: wider(parts[name]) for name in names}, model.prior.role)
    return new


class Recorder(dict[str, PyTree]):
    """Notes which names a function asks for."""

    def __missing__(self, name: str) -> PyTree:
        return self.setdefault(name, jnp.ones(()))


def held_at(fixed: PyTree, ends: dict[str, Ends]) -> dict[str, PyTree]:
    """Checks the values of the fixed parameters, and returns them by name."""
    if not isinstance(fixed, Mapping | None):
        raise InputError("fixed must be a dict from a parameter's name to its value")
    found = {n: constant(f"fixed {n}", x, REAL, array=True) for n, x in (fixed or {}).items()}
    for name in found.keys() & ends.keys():
        if np.any((found[name] < ends[name][0]) | (found[name] > ends[name][1])):
            raise InputError(f"{name} is fixed at {found[name]}, which is outside its bounds")
    return found


def free_of(ends: dict[str, Ends], fixed: dict[str, PyTree]) -> dict[str, Ends]:
    if not (free := {name: pair for name, pair in ends.items() if name not in fixed}):
        raise InputError("no parameter is left to fit")
    return free


def completed(
    function: Function, x: PyTree, ends: dict[str, Ends], fixed: dict[str, PyTree], role: str
) -> dict[str, Ends]:
    """Adds to `ends` the parameters that `function(parameters, row)` reads and that have no bounds.

    A name that is given but not used is refused if it is fixed, or if it may be a misspelling of
    one that is read.
    """
    given, read = {name: low for name, (low, _) in ends.items()} | fixed, Recorder()

    def recorded(parameters: PyTree, row: PyTree) -> PyTree:
        read.update(parameters)
        return function(read, row)

    used = dict.fromkeys(given, True)
    with working_in("float64"), contextlib.suppress(Exception):  # which a fit will then name
        program = Trace(recorded, given, jax.tree.map(lambda column: column[0], x)).program
        used = dict(zip(sorted(given), inputs_of(program, [True]), strict=False))
    new = [name for name in read if name not in given]
    for name in (name for name in given if not used[name] and (new or name in fixed)):
        other = f", which asks for {new[0]!r}" if new else ""
        what = "is fixed" if name in fixed else "has bounds"
        raise InputError(f"{name} {what}, but is not in the {role}{other}")
    if not (ends or new or fixed):
        raise InputError("bounds must be a dict from each parameter's name to (low, high)")
    return ends | {name: as_interval(None, None) for name in new}
