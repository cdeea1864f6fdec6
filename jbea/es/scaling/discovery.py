"""Finds the degree of each field of a state, from runs that differ only in their terms.

Doubling the start and the first step size multiplies each entry of a scale-free state by
2^degree, and exactly so, since powers of two do not round. Doubling the values, moving the problem
and transforming the values show the rest of what its normalized chain must know.
"""

import jax
import numpy as np

from jbea.core.adapters.adoption import as_strategy
from jbea.core.pytree import pytree, static
from jbea.engine.batching.once import probe
from jbea.es.scaling import ratios
from jbea.es.scaling.action import Leaves, Points, Redundancy, Scaling
from jbea.es.scaling.counterexamples import first_difference, from_other_starts, in_other_units
from jbea.es.scaling.degrees import Degrees
from jbea.es.scaling.responses import responses
from jbea.es.scaling.thresholds import may_have_a_threshold
from jbea.es.scaling.twins import RUNS, Fields, Run, Subject, View, as_leaves, first_states, runs
from jbea.results import Document, PyTree

_VIEWS = View(), View(scale=2.0), View(factor=2.0), View(shift=1.0), View(logarithmic=1.0)
_PLAIN, _DOUBLED, _HIGHER, _MOVED, _TRANSFORMED = range(len(_VIEWS))
_WAITS = 64  # further runs, in which a field that was always 0 may come to hold something


def degrees_found(subject: Subject, fields: Fields) -> Degrees:
    twins = _twins(subject, fields)
    degrees = _compared(fields, subject.dim, twins)
    if degrees.scalable:
        _await_empty_fields(subject, degrees, twins)
        degrees.redundancies = _redundancies(subject, degrees)
        example = _fixed_scale(subject, degrees) or degrees.departure(subject, degrees.reached)
        if not example and may_have_a_threshold(subject.strategy):
            example = degrees.threshold(subject)
    else:
        example = (
            None if degrees.has_a_scale else from_other_starts(subject, fields, degrees.lengths)
        )
    if example:
        degrees.counterexamples["scale"] = example
    if not degrees.has_a_scale and (example := _unnormalized(subject, degrees)):
        degrees.counterexamples["normalization"] = example
    return degrees


def _departures(twins: list[Run]) -> list[np.ndarray]:
    return [run.departs(twins[_PLAIN], view) for run, view in zip(twins, _VIEWS, strict=False)]


def _twins(subject: Subject, fields: Fields) -> list[Run]:
    """Returns the runs of each view.

    An `init` may ignore its arguments, and draw from a fixed box. The first states of the doubled
    and the moved runs are then made from those of the plain ones, as the responses propose.
    """
    firsts = first_states(subject, _VIEWS)
    twins = runs(subject, firsts, _VIEWS, 0)
    at_once = [wrong[:, 0].any() for wrong in _departures(twins)]
    if not (at_once[_DOUBLED] or at_once[_MOVED]):
        return twins
    leaves = [leaf for leaf in fields.floats if leaf not in fields.fixed]
    proposed = responses(subject, twins[_PLAIN].last, leaves, Scaling({}, {}))
    if at_once[_DOUBLED] and (scaling := proposed.scaling()):
        firsts[_DOUBLED] = scaling(firsts[_PLAIN], np.float64(2))
    shapes = [leaf.shape[1:] for leaf in firsts[_PLAIN]]
    if at_once[_MOVED] and (points := proposed.points(shapes, subject.dim)):
        firsts[_MOVED] = points.moved(firsts[_PLAIN], np.arange(1.0, subject.dim + 1))
    return runs(subject, firsts, _VIEWS, 0)


def _compared(fields: Fields, dim: int, twins: list[Run]) -> Degrees:
    """Returns all that the first runs show."""
    degrees, wrong = Degrees(fields, dim, twins[_PLAIN].last), _departures(twins)
    degrees.lengths, degrees.unknown = _scaling(twins, _DOUBLED, fields.floats)
    degrees.values, shapeless = _scaling(twins, _HIGHER, fields.floats)
    degrees.unknown += shapeless
    valued = list(degrees.values.powers)
    others = [leaf for leaf in valued if not _holds_values(degrees, twins, leaf, 1)]
    degrees.negated = [leaf for leaf in others if _holds_values(degrees, twins, leaf, -1)]
    degrees.computed = shapeless + [leaf for leaf in others if leaf not in degrees.negated]
    degrees.deterministic = bool((twins[_PLAIN].candidates == twins[_PLAIN].candidates[:1]).all())
    degrees.points = None if wrong[_MOVED].any() else _points(fields, dim, twins)

    nearest = {
        leaf: (ratios.nearest_power(twins[_PLAIN].leaves[leaf], twins[_DOUBLED].leaves[leaf]), 0)
        for leaf in degrees.unknown
    }
    halved = degrees.lengths.plus(Scaling.of(nearest))(twins[_DOUBLED].leaves, np.float64(0.5))
    for name, view, change, leaves, skipped in (
        ("transform", _TRANSFORMED, {}, twins[_TRANSFORMED].leaves, valued),
        ("transform", _HIGHER, {"factor": 2.0}, twins[_HIGHER].leaves, valued),
        ("translation", _MOVED, {}, twins[_MOVED].leaves, fields.read),
        ("scale", _DOUBLED, {"scale": 2.0}, halved, valued),
    ):
        if wrong[view].any():
            undone = Run(_VIEWS[view].undone(twins[view].candidates), leaves)
            example = first_difference(fields, twins[_PLAIN], undone, wrong[view], skipped)
            degrees.counterexamples[name] = change | example
    return degrees


def _scaling(twins: list[Run], view: int, leaves: tuple[int, ...]) -> tuple[Scaling, list[int]]:
    """Returns the scaling that a view shows of some leaves, and those of them that have none.

    Once two runs have parted their states show nothing, so it looks only at what came before.
    """
    wrong = _departures(twins)[view].any(0)
    end = max(int(wrong.argmax()) - 1, 1) if wrong.any() else None
    pairs = {
        leaf: ratios.power_and_shift(*(twins[n].leaves[leaf][:, :end] for n in (_PLAIN, view)))
        for leaf in leaves
    }
    unknown = [leaf for leaf, pair in pairs.items() if np.isnan(pair).any()]
    return Scaling.of({n: pair for n, pair in pairs.items() if n not in unknown}), unknown


def _holds_values(degrees: Degrees, twins: list[Run], leaf: int, sign: int) -> bool:
    """Whether a leaf that follows the values holds nothing but some of them, times `sign`."""
    plain, transformed = (sign * twins[view].leaves[leaf] for view in (_PLAIN, _TRANSFORMED))
    with np.errstate(all="ignore"):
        follows = np.isclose(transformed, 3 + np.log(plain), 1e-4, 1e-4) | (transformed == plain)
    return bool(follows.all() and np.all(degrees.values.powers[leaf] == 1))


def _points(fields: Fields, dim: int, twins: list[Run]) -> Points | None:
    indices = {
        leaf: ratios.coordinates(twins[_PLAIN].leaves[leaf], twins[_MOVED].leaves[leaf], dim)
        for leaf in fields.floats
    }
    if any(np.isnan(index).any() for index in indices.values()):
        return None
    return Points({n: index.astype(int) for n, index in indices.items() if (index >= 0).any()})


def _await_empty_fields(subject: Subject, degrees: Degrees, twins: list[Run]) -> None:
    """Follows the runs further while a field, such as an archive, has held nothing."""

    def still_empty(leaves: set[int]) -> set[int]:
        return {leaf for leaf in leaves if not ratios.telling(twins[_PLAIN].leaves[leaf]).any()}

    fields = degrees.fields
    empty = still_empty(set(fields.floats) - set(fields.fixed) - degrees.lengths.powers.keys())
    for key in range(1, 1 + _WAITS):
        if not empty:
            return
        twins = runs(subject, [run.last for run in twins[:_MOVED]], _VIEWS[:_MOVED], key)
        if np.any(_departures(twins)):
            return
        filled, empty = tuple(empty - still_empty(empty)), still_empty(empty)
        lengths, values = (_scaling(twins, view, filled)[0] for view in (_DOUBLED, _HIGHER))
        degrees.lengths, degrees.values = degrees.lengths.plus(lengths), degrees.values.plus(values)
        if lengths.powers:  # by now rounding has parted the moved runs
            degrees.points = None


def _redundancies(subject: Subject, degrees: Degrees) -> list[Redundancy]:
    """One needs a length that is no point, and a field without a degree that changes."""
    fields, lengths = degrees.fields, degrees.lengths
    leaves = [leaf for leaf in fields.floats if leaf not in degrees.values.powers]
    anchors = set(leaves) - lengths.powers.keys() - set(fields.fixed)
    if not (anchors and lengths.powers.keys() - degrees.point_leaves):
        return []
    proposed = responses(subject, degrees.reached, leaves, lengths).redundancies()
    return [
        each
        for each in proposed
        if each.anchor in anchors
        and not in_other_units(subject, fields, degrees.reached, each.scaling)
    ]


def _fixed_scale(subject: Subject, degrees: Degrees) -> Document | None:
    """A length that never changes is a scale of the strategy's own, unless it has no effect."""
    fields = degrees.fields
    absorbed = {leaf for each in degrees.redundancies for leaf in each.scaling.powers}
    for leaf in sorted((set(fields.fixed) & degrees.lengths.powers.keys()) - absorbed):
        alone = Scaling.of({leaf: degrees.lengths.at(leaf)})
        if example := in_other_units(subject, fields, degrees.reached, alone):
            return example | {"field": fields.names[leaf], "fixed": True}
        degrees.lengths = degrees.lengths.without([leaf])
    return None


def _unnormalized(subject: Subject, degrees: Degrees) -> Document | None:
    """Returns a counterexample to the strategy's `normalize`, or the field that needs one."""
    if not as_strategy(subject.strategy).normalize:
        return {"field": degrees.fields.names[degrees.unknown[0]]} if degrees.unknown else None
    states, factors = _normalized(_Normalizing(subject, degrees), degrees.reached)
    views = [View(scale=factor) for factor in factors.tolist()]
    plain, *others = runs(subject, [degrees.reached, *[states] * RUNS], [View(), *views], 0)
    for number, (run, view) in enumerate(zip(others, views, strict=True)):
        # Each run has a factor of its own, and so only one view is its own.
        wrong = run.departs(plain, view) & (np.arange(RUNS) == number)[:, None]
        if wrong.any():
            leaves = degrees.lengths(run.leaves, np.float64(1 / view.scale))
            undone = Run(view.undone(run.candidates), leaves)
            return first_difference(degrees.fields, plain, undone, wrong, degrees.unknown)
    return None


@pytree
class _Normalizing:
    subject: Subject
    degrees: Degrees = static()

    def __call__(self, leaves: Leaves) -> PyTree:
        normalize = as_strategy(self.subject.strategy).normalize
        assert normalize is not None
        own, factor = self.degrees.normalized(normalize, self.subject.state(leaves))
        return as_leaves(own), factor


@probe
def _normalized(normalizing: _Normalizing, states: Leaves) -> PyTree:
    return jax.vmap(normalizing)(states)
