"""Checks that the spread over chains, which every standard error comes from, can be trusted."""

import functools
import operator

import jax
import numpy as np

from jbea.analysis.checks.check import Check
from jbea.engine.window import Window
from jbea.numerics.effective_size import carried_by_few
from jbea.results import Fault, PyTree, Status

LEAST_SHARING = 10  # chains that must share the variance of a mean, or a sixteenth of fewer chains
_ROUNDINGS = 1024  # that a chain may gather in its steps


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
