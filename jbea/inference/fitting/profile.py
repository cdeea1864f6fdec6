"""Profile-likelihood intervals: how far a parameter can go, if the others follow it.

Each end is followed outward from the optimum, so an interval belongs to that mode alone.
"""

import functools
from typing import NamedTuple

import numpy as np

from jbea.core.tracing import public
from jbea.core.vectors import by_name, flat, shaped
from jbea.inference.fitting.polish import polish
from jbea.inference.surface import Surface
from jbea.models.parameters import given_ends, open_ranges, straying, widened
from jbea.results import PyTree, with_error

_STEPS = 200  # for each end. Some ten are usual, and a long valley takes many short ones
_PRECISION = 1e-8  # of the root of the fall at an end, or of the distance to it
_GROWTH = 2.0  # the most that a step adds to the distance so far, which keeps it in the valley
_SHORT = 1e-2  # of that distance: a step too short to have left the valley
_SAME = 1e-3  # of its distance: an end that moves less, as the ranges widen, is real
_BETTER = 1e-3  # of the fall to an end: a gain that shows the optimum to be none

Interval = tuple[PyTree, PyTree]


class Profiles(NamedTuple):
    intervals: dict[str, Interval]  # NaN for an end that was not found
    improved: bool  # whether a point on the way was better than the optimum


class Profiler:
    """Finds the intervals when they are first asked for.

    Args:
        widths: About the standard errors, for the first steps.
    """

    def __init__(self, surface: Surface, x: np.ndarray, widths: np.ndarray) -> None:
        self._parts = surface.model, surface.like, surface.spread  # which can be pickled
        self._with_prior, self._x, self._widths = surface.with_prior, x, widths

    @functools.cached_property
    @public
    def profiles(self) -> Profiles:
        surface, x = Surface(*self._parts, with_prior=self._with_prior), self._x
        summary = surface.model.summary(float(surface.parts(x[None])[2][0]))
        reach = with_error(0, 1, summary.freedom or np.inf).interval[1]
        sought = x, reach * self._widths, summary.dispersion * reach**2 / 2
        ends, far, improved = _ends(surface, *sought)
        if far.any():  # an end that moves with a range that only the search has is none
            wider = widened(surface.model, list(open_ranges(surface.model)))
            surface = Surface(wider, *self._parts[1:], with_prior=self._with_prior)
            near, (ends, far, improved) = ends, _ends(surface, *sought)
            moved = ~np.isclose(ends - x, near - x, _SAME, 0)
            ends = np.where(far & moved, _limits(surface), ends)
        named = by_name(shaped(ends, surface.like)).items()
        return Profiles({n: tuple(e if e.ndim > 1 else e.tolist()) for n, e in named}, improved)


def _limits(surface: Surface) -> np.ndarray:
    """The box, with infinity for an end that only the search has."""
    limits = shaped(np.array([surface.low, surface.high]), surface.like)
    for name, part in open_ranges(surface.model).items():
        limits[name] = np.array(given_ends(part))
    return flat(limits, 1)


class _End:
    """One side of one parameter. Its height is the root of the fall, as a share of that sought."""

    def __init__(self, x: np.ndarray, axis: int, bound: float, step: float) -> None:
        self.axis, self.bound, self.origin = axis, bound, x[axis]
        self.inside, self.height, self.slope = x, 0.0, np.zeros_like(x)
        self.step = np.copysign(step / 2, bound - x[axis])
        self.found = bound if bound == x[axis] else None

    def place(self) -> float:
        here = self.inside[self.axis]
        return float(np.median([here, here + self.step, self.bound]))

    def starts(self) -> np.ndarray:
        """With the others as they were, and with them carried along."""
        both = self.inside + np.outer([0, self.place() - self.inside[self.axis]], self.slope)
        both[:, self.axis] = self.place()
        return np.asarray(both)

    def learn(self, x: np.ndarray, height: float) -> None:
        place, here = x[self.axis], self.inside[self.axis]
        distance, step = abs(place - self.origin), place - here
        if abs(height - 1) < _PRECISION and abs(step) <= _SHORT * distance:
            self.found = place
        elif height > 1:
            self.step = step * np.clip((1 - self.height) / (height - self.height), 0.25, 0.99)
            if abs(step) <= max(_PRECISION * distance, 2 * np.spacing(abs(place))):
                self.found = here
        elif place == self.bound or step == 0:
            self.found, self.inside = place, x
        else:  # what was outside is tried again from nearer, where the others may do better
            rise = max(height - self.height, 1e-300)
            self.slope, self.inside, self.height = (x - self.inside) / step, x, height
            wanted = max((1 - height) / rise * abs(step), _PRECISION * distance / 2)
            self.step = np.copysign(min(wanted, _GROWTH * distance), step)


def _ends(
    surface: Surface, x: np.ndarray, widths: np.ndarray, fall: float
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The ends, whether each has a parameter far out in an open range, and `Profiles.improved`."""
    top, box, improved = surface(x[None])[0], (surface.low, surface.high), False
    if fall == 0:  # data without noise
        return np.array([x, x]), np.zeros((2, len(x)), bool), False
    widths = np.maximum(np.fmin(widths, surface.spread), 4 * np.spacing(np.abs(x)))
    ends = [_End(x, i, bound[i], widths[i]) for bound in box for i in range(len(x))]
    for _ in range(_STEPS):
        if not (going := [end for end in ends if end.found is None]):
            break
        starts = np.clip(np.concatenate([end.starts() for end in going]), *box)
        pinned = np.eye(len(x), dtype=bool)[[end.axis for end in going]].repeat(2, 0)
        reached, values, _ = polish(surface, starts, pinned)
        improved |= bool(values.max() > top + _BETTER * fall)
        for index, end in enumerate(going):
            best = 2 * index + int(values[2 * index + 1] > values[2 * index])
            end.learn(reached[best], float(np.sqrt(max(top - values[best], 0) / fall)))
    found = [np.nan if end.found is None else end.found for end in ends]
    far = [bool(straying(surface.model, shaped(end.inside, surface.like))) for end in ends]
    return np.reshape(found, (2, -1)), np.reshape(far, (2, -1)), improved
