"""The parameters of a curve: which it has, which are held, and the ranges that are searched."""

import contextlib
import copy
import dataclasses
import typing
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.constants import REAL, constant
from jbea.core.precision import working_in
from jbea.core.pytree import pytree
from jbea.core.tracing import Trace, inputs_of
from jbea.core.vectors import flat
from jbea.models.distribution import Distribution
from jbea.models.model import Model
from jbea.models.priors import Uniform, log_uniform, open_box, uniform
from jbea.results import Function, InputError, PyTree

_WIDE = 11  # a range whose ends differ by more than this factor spans more than a decade
_OVERFLOWING, _VAST = 1e300, 1e30  # a bound past the first stands for the second, whose square fits
_MARGIN = 1e3  # by which an open range exceeds the sizes in the data, and their ratios
_WIDER = 1e6  # and by which it grows, if the optimum is
_OUTER = 0.1  # past this share of the way to its end
_LOCATED = 0.25  # the share of draws that lie among the predictors, as the place of a peak does

Ends = tuple[PyTree, PyTree]


@pytree
class OpenRange(Uniform):
    """Stands for a range with an infinite end. It is even over the decades down to `finest`.

    Attributes:
        opened: For the low and the high end, whether it is only as far as the search looks.
        span: Of the predictors, within the range.
    """

    name = "open"

    opened: Array
    anchor: Array
    finest: Array
    span: Array

    def _stretched(self) -> Array:
        return jnp.arcsinh((jnp.stack([self.low, self.high]) - self.anchor) / self.finest)

    def sample(self, key: Array) -> Array:
        (low, high), (u, which) = self._stretched(), jax.random.uniform(key, (2, *self.low.shape))
        x = self.anchor + self.finest * jnp.sinh(low + (high - low) * u)
        located = self.span[0] + (self.span[1] - self.span[0]) * u
        return jnp.clip(jnp.where(which < _LOCATED, located, x), self.low, self.high)

    def log_prob(self, x: Array) -> Array:
        (low, high), (first, last) = self._stretched(), self.span
        even = 1 / (high - low) / jnp.hypot(self.finest, x - self.anchor)
        located = ((x >= first) & (x <= last)) / (last - first)
        return self.within(x, jnp.log((1 - _LOCATED) * even + _LOCATED * located))


@jax.tree_util.register_pytree_node_class
class Ranged(Model):
    """A model with bounds and no prior: what stands in its place is where a search starts."""


def _reach(ends: Ends, x: PyTree, y: PyTree) -> OpenRange:
    opened, anchor = np.isinf(ends), np.clip(0, *ends)
    columns = [column for column in jax.tree.leaves(x) if np.ptp(column)] or [np.arange(2.0)]
    across, up = np.array([np.abs(column).max() for column in columns]), np.abs(flat(y)).max() or 1
    sizes = np.concatenate([[1, up], across, 1 / across, up / across])
    far = _MARGIN * np.maximum(sizes.max(), np.abs(anchor))
    low, high = np.where(opened, (anchor - far, anchor + far), ends)
    span = np.array([np.clip(end(flat(columns)), low, high) for end in (np.min, np.max)])
    span = np.where(span[0] < span[1], span, (low, high))
    return OpenRange(*typing.cast(PyTree, (low, high, opened, anchor, sizes.min() / _MARGIN, span)))


def as_ends(bounds: PyTree) -> dict[str, Ends]:
    """By name. An end that is left out is infinite."""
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
            found[name] = open_box(*((None, None) if ends is None else ends))
        except (InputError, TypeError) as error:
            cause = error if isinstance(error, InputError) else "they must be (low, high)"
            raise InputError(f"the bounds of {name}: {cause}") from None
    return found


def search_box(bounds: dict[str, Ends], x: PyTree, y: PyTree) -> dict[str, Uniform]:
    """Where a search starts: evenly over the decades if a range spans more than one."""
    box: dict[str, Uniform] = {}
    for name, ends in bounds.items():
        if np.isinf(ends).any():
            box[name] = _reach(ends, x, y)
            continue
        low, high = (np.where(np.abs(e) > _OVERFLOWING, np.sign(e) * _VAST, e) for e in ends)
        wide = ((low > 0) & (high > _WIDE * low)) | ((high < 0) & (low < _WIDE * high))
        box[name] = log_uniform(low, high) if wide.all() else uniform(low, high)
    return box


def open_ranges(model: Model) -> dict[str, OpenRange]:
    parts = model.prior.parts if isinstance(model.prior.parts, dict) else {}
    return {name: part for name, part in parts.items() if isinstance(part, OpenRange)}


def given_ends(part: Uniform) -> Ends:
    opened = np.asarray(part.opened) if isinstance(part, OpenRange) else (False, False)
    return np.where(opened[0], -np.inf, part.low), np.where(opened[1], np.inf, part.high)


def _outward(part: OpenRange, x: PyTree) -> np.ndarray:
    """For each end, whether it is open and `x` has gone far toward it."""
    with np.errstate(all="ignore"):
        shares = (x - part.anchor) / (np.array([part.low, part.high]) - part.anchor)
    return np.asarray(part.opened & (shares > _OUTER))


def straying(model: Model, position: PyTree) -> list[str]:
    return [
        name for name, part in open_ranges(model).items() if _outward(part, position[name]).any()
    ]


def widened(model: Model, names: list[str]) -> Model:
    def wider(part: OpenRange) -> OpenRange:
        ends = np.array([part.low, part.high])
        low, high = np.where(part.opened, part.anchor + _WIDER * (ends - part.anchor), ends)
        return dataclasses.replace(part, low=low, high=high)

    new, parts = copy.copy(model), model.prior.parts
    new.prior = Distribution(parts | {name: wider(parts[name]) for name in names}, model.prior.role)
    return new


class Recorder(dict[str, PyTree]):
    """Notes which names a function asks for."""

    def __missing__(self, name: str) -> PyTree:
        return self.setdefault(name, jnp.ones(()))


def held_at(fixed: PyTree, ends: dict[str, Ends]) -> dict[str, PyTree]:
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
    """With the parameters that `function(parameters, row)` asks for and that have no bounds."""
    given, asked = {name: low for name, (low, _) in ends.items()} | fixed, Recorder()

    def recorded(parameters: PyTree, row: PyTree) -> PyTree:
        asked.update(parameters)
        return function(asked, row)

    used = dict.fromkeys(given, True)
    with working_in("float64"), contextlib.suppress(Exception):  # which a fit will then name
        program = Trace(recorded, given, jax.tree.map(lambda column: column[0], x)).program
        used = dict(zip(sorted(given), inputs_of(program, [True]), strict=False))
    new = [name for name in asked if name not in given]
    for name in (name for name in given if not used[name] and (new or name in fixed)):
        other = f", which asks for {new[0]!r}" if new else ""
        what = "is fixed" if name in fixed else "has bounds"
        raise InputError(f"{name} {what}, but is not in the {role}{other}")
    if not (ends or new or fixed):
        raise InputError("bounds must be a dict from each parameter's name to (low, high)")
    return ends | {name: open_box(None, None) for name in new}
