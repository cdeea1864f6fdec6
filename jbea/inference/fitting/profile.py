"""Profile-likelihood intervals: how far a parameter can go, if the others follow it.

Each end is followed outward from the optimum, so an interval belongs to that mode alone.
"""

import copy
import functools
from typing import NamedTuple

import numpy as np

from jbea.core.tracing import public
from jbea.core.vectors import by_name, shaped
from jbea.inference.fitting.polish import polish
from jbea.inference.surface import Surface
from jbea.models.parameters import given_bounds, near_open_ends, open_ranges, widened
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


class _Ends(NamedTuple):
    """The arrays have a row for the low ends and a row for the high ones."""

    values: np.ndarray
    far: np.ndarray  # whether any parameter is far out in an open range there
    improved: bool


class Profiler:
    """Finds the intervals when they are first asked for.

    Args:
        x: The optimum.
        stderrs: Rough standard errors, which give the first steps their size.
    """

    def __init__(self, surface: Surface, x: np.ndarray, stderrs: np.ndarray) -> None:
        self._inflation = 1.0  # of the quantile
        # A surface holds arrays on a device, so only its parts can be pickled.
        self._model, self._like, self._spread = surface.model, surface.like, surface.spread
        self._with_prior, self._x, self._stderrs = surface.with_prior, x, stderrs

    def overdispersed(self, factor: float, freedom: float) -> "Profiler":
        """For counts whose variance was estimated to be `factor` times their family's."""
        wider = copy.copy(self)
        vars(wider).pop("profiles", None)
        student, normal = (with_error(0, 1, each).interval[1] for each in (freedom, np.inf))
        wider._inflation = factor**0.5 * student / normal
        return wider

    @functools.cached_property
    @public
    def profiles(self) -> Profiles:
        model, x = self._model, self._x
        surface = Surface(model, self._like, self._spread, with_prior=self._with_prior)
        summary = model.summary(surface.log_likelihood_at(x))
        quantile = self._inflation * with_error(0, 1, summary.freedom or np.inf).interval[1]
        widths, fall = quantile * self._stderrs, summary.dispersion * quantile**2 / 2
        ends, far, improved = _find_ends(surface, x, widths, fall)
        if far.any():  # an end that moves when the open ranges widen is none
            wider = widened(model, list(open_ranges(model)))
            surface = Surface(wider, self._like, self._spread, with_prior=self._with_prior)
            before = ends
            ends, far, improved = _find_ends(surface, x, widths, fall)
            moved = ~np.isclose(ends - x, before - x, _SAME, 0)
            given = given_bounds(wider, surface.like, surface.low, surface.high)
            ends = np.where(far & moved, given, ends)
        named = by_name(shaped(ends, surface.like)).items()
        intervals = {name: tuple(pair if pair.ndim > 1 else pair.tolist()) for name, pair in named}
        return Profiles(intervals, improved)


class _Continuation:
    """Follows the profile of one parameter to one side, by predictor and corrector steps.

    A root finder would not do. It jumps within its bracket, and the other parameters stay in
    their valley only if each fit starts from one nearby.

    Attributes:
        inside: The farthest point so far that is within the interval.
        height: The root of the fall there, as a share of that at the end. So the end is at 1.
        tangent: How all parameters changed with this one in the last step.
        step: The next change of this parameter.
        end: None until it is found.
    """

    def __init__(self, x: np.ndarray, axis: int, bound: float, width: float) -> None:
        self.axis, self.bound, self.origin = axis, bound, x[axis]
        self.inside, self.height, self.tangent = x, 0.0, np.zeros_like(x)
        self.step = np.copysign(width / 2, bound - x[axis])
        self.end = bound if bound == x[axis] else None

    def predict(self) -> np.ndarray:
        """Returns two starts: with the other parameters as they were, and along the tangent."""
        here = self.inside[self.axis]
        place = float(np.median([here, here + self.step, self.bound]))
        starts = self.inside + np.outer([0, place - here], self.tangent)
        starts[:, self.axis] = place
        return np.asarray(starts)

    def update(self, x: np.ndarray, height: float) -> None:
        """Takes in the fit from those starts, and chooses the next step by the secant."""
        place, here = x[self.axis], self.inside[self.axis]
        distance, step = abs(place - self.origin), place - here
        if abs(height - 1) < _PRECISION and abs(step) <= _SHORT * distance:
            self.end = place
        elif height > 1:
            self.step = step * np.clip((1 - self.height) / (height - self.height), 0.25, 0.99)
            if abs(step) <= max(_PRECISION * distance, 2 * np.spacing(abs(place))):
                self.end = here
        elif place == self.bound or step == 0:
            self.end, self.inside = place, x
        else:  # what was outside is tried again from nearer, where the others may do better
            rise = max(height - self.height, 1e-300)
            self.tangent, self.inside, self.height = (x - self.inside) / step, x, height
            wanted = max((1 - height) / rise * abs(step), _PRECISION * distance / 2)
            self.step = np.copysign(min(wanted, _GROWTH * distance), step)


def _find_ends(surface: Surface, x: np.ndarray, widths: np.ndarray, fall: float) -> _Ends:
    """Finds where each profile has fallen by `fall`. All take their steps side by side."""
    top, box, improved = surface(x[None])[0], (surface.low, surface.high), False
    if fall == 0:  # data without noise
        return _Ends(np.array([x, x]), np.zeros((2, len(x)), bool), improved=False)
    widths = np.maximum(np.fmin(widths, surface.spread), 4 * np.spacing(np.abs(x)))
    sides = [_Continuation(x, i, bound[i], widths[i]) for bound in box for i in range(len(x))]
    for _ in range(_STEPS):
        if not (going := [side for side in sides if side.end is None]):
            break
        starts = np.clip(np.concatenate([side.predict() for side in going]), *box)
        pinned = np.eye(len(x), dtype=bool)[[side.axis for side in going]].repeat(2, 0)
        reached, values, _ = polish(surface, starts, pinned)
        improved |= bool(values.max() > top + _BETTER * fall)
        for index, side in enumerate(going):
            best = 2 * index + int(values[2 * index + 1] > values[2 * index])
            side.update(reached[best], float(np.sqrt(max(top - values[best], 0) / fall)))
    ends = [np.nan if side.end is None else side.end for side in sides]
    far = [bool(near_open_ends(surface.model, shaped(side.inside, surface.like))) for side in sides]
    return _Ends(np.reshape(ends, (2, -1)), np.reshape(far, (2, -1)), improved)
