"""Checks that the spread over chains, which every standard error comes from, can be trusted."""

import functools
import operator

import jax
import numpy as np

from jbea.analysis.checks.check import Check
from jbea.engine.window import Window
from jbea.numerics.effective_size import carried_by_few
from jbea.numerics.moments import Moments
from jbea.numerics.rounding import within_roundings
from jbea.numerics.tails import heavy_tailed, mean_squares, upper_tail
from jbea.results import Fault, PyTree, Status

LEAST_SHARING = 10  # chains that must share the variance of a mean, or a sixteenth of fewer chains
_ROUNDINGS = 1024  # that a chain may gather in its steps
_POINT = 64  # roundings, within which chains are at one point
COLLAPSED = Fault(
    Status.STUCK,
    "All chains have come to one point, up to rounding, so they have no distribution to measure. "
    "Either the kernel contracts to that point, or the spread is too small for a position so far "
    "from 0: then subtract the offset.",
)


class FiniteVariance(Check):
    """Where rare paths carry a mean, most runs miss them, and give too small a value and error."""

    of_the_error = True

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return heavy_tailed(samples, _variances(window)).any()

    def fault(self, window: Window) -> Fault:
        seen = "the variance may be infinite"
        if value := window.moments.get("value"):
            squares = mean_squares(value.mean, _variances(window)).reshape(len(value.mean), -1)
            tail = upper_tail(squares)
            has_mean = (tail.shape_limit(2) < 2).all()  # the squares have twice the shape
            seen += ", though the mean seems to exist" if has_mean else ", and the mean too"
        return Fault(
            Status.HEAVY_TAILED,
            f"Rare paths carry the mean: its tail over the chains is so heavy that {seen}. So no "
            "interval can be given. Use a bounded observable or its logarithm, or more steps if "
            "the tail is known to end.",
        )


def _variances(window: Window) -> PyTree:
    """Of each chain's observable, if the samples are its means."""
    value = window.moments.get("value")
    return 0.0 if value is None else value.squares / value.steps


class SpreadShared(Check):
    of_the_error = True

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return carried_by_few(samples, min(len(samples) / 16, LEAST_SHARING))

    def fault(self, window: Window) -> Fault:
        return Fault(
            Status.HEAVY_TAILED,
            "A few chains carry the whole spread of the observable, so no error can be given. "
            "It has heavy tails or is a rare event: use more steps, or a bounded observable.",
        )


class ObservableVaries(Check):
    """An event that no chain has met would get the chance 0, with no error."""

    of_the_error = True

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        still = (_never_changed(m).any() for m in jax.tree.leaves(window.moments["position"]))
        held = functools.reduce(operator.or_, still)  # which would explain a constant observable
        return _never_changed(window.moments["value"]).any() & ~held

    def fault(self, window: Window) -> Fault:
        value = window.moments["value"]
        chains, level = len(value.mean), value.mean[0][_never_changed(value)].flat[0]
        subject = "An entry of the observable" if value.mean.ndim > 1 else "The observable"
        return Fault(
            Status.HEAVY_TAILED,
            f"{subject} was {level:g} in all {value.steps:,} steps of {chains:,} chains. Either it "
            f"is constant, or what changes it has a chance below {3 / chains:.1g} and was never "
            "met, so no error can be given. For a rare event, use more steps.",
        )


def _never_changed(moments: Moments) -> PyTree:
    return (moments.squares == 0).all(0) & (moments.mean == moments.mean[0]).all(0)


class SpreadRemains(Check):
    """Chains that contract to one point have no spread to measure, but for that of rounding."""

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        position = window.moments["position"] if type(window.moments) is dict else window.moments
        vanished = float(np.finfo(window.dtype).tiny) ** 0.5  # below this, squares underflow

        def at_one_point(moments: Moments) -> PyTree:
            across = abs(moments.last - moments.last[0]).max(0)
            along = (moments.squares.max(0) / moments.steps) ** 0.5
            spread = across + along - vanished
            return within_roundings(spread, moments.last[0], window.dtype, _POINT).all()

        return functools.reduce(operator.and_, map(at_one_point, jax.tree.leaves(position)))

    def fault(self, window: Window) -> Fault:
        return COLLAPSED

    def lasts(self, earlier: Window, later: Window) -> bool:
        """Only if they came there. Chains that have yet to leave their start may still do so."""
        return not self.fails(earlier, None)


class PathsDiffer(Check):
    """For a kernel that has a density, whose window holds the position."""

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        grain = _ROUNDINGS * np.finfo(float).eps
        ends = [moments.last for moments in jax.tree.leaves(window.moments["position"])]
        alike = ((end.std(0) <= grain * abs(end).mean(0)).all() for end in ends)
        return functools.reduce(operator.and_, alike)

    def fault(self, window: Window) -> Fault:
        return Fault(
            Status.STUCK,
            "All chains take one and the same path, up to rounding, so they do not sample the "
            "target. A path of HMC may be a multiple of half a period: change the step size.",
        )
