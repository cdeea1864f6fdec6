"""The premises of an exponent, as tests of the steps of a `Rescaled` kernel."""

import numpy as np

from jbea.analysis.checks.check import Check
from jbea.engine.window import Window
from jbea.results import Fault, PyTree, Status

_RARE = 1e-3  # of the steps: rounding may break a tie, or two terms may nearly cancel, as often
_CHANCE = 4  # zeros that may be accidents, such as a float32 uniform that is 0
_ACCIDENTS = 2.0**-20  # of the steps, likewise


class Commutes(Check):
    """The first test saw only the first steps, and only the constants that were given."""

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return window.health["parted"].mean() > _RARE * window.steps

    def fault(self, window: Window) -> Fault:
        share = window.health["parted"].mean() / window.steps
        return Fault(
            Status.NOT_INVARIANT,
            f"In {share:.1%} of its steps the kernel does not commute with scaling, even far from "
            "0: the same draws grow the same state by other factors at two sizes.",
        )

    def lasts(self, earlier: Window, later: Window) -> bool:
        return bool(self.fails(earlier, None))


class NeverZero(Check):
    """One step to 0, at any time, ends a path for good."""

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return window.moments["zeros"].last.any()

    def fault(self, window: Window) -> Fault:
        zeros = window.moments["zeros"].last
        if window.dtype == "float64" and self.lasts(window, window):
            return Fault(
                Status.VANISHES,
                f"A step took the state to 0, up to rounding, in {np.mean(zeros > 0):.1%} of the "
                "chains. So the exponent is minus infinity. Moments of positive order may still "
                "have finite exponents.",
            )
        remedy = "Use dtype float64" if window.dtype == "float32" else "Draw in float64"
        return Fault(
            Status.IMPRECISE,
            "Some steps took the state to 0, but so few that rounding may be the cause. If it is "
            f"not, the exponent is minus infinity. {remedy}.",
        )

    def lasts(self, earlier: Window, later: Window) -> bool:
        zeros = later.moments["zeros"].last
        return bool(zeros.sum() >= _CHANCE and zeros.mean() > _ACCIDENTS * later.steps)


class DigitsRemain(Check):
    """Rows that were made orthogonal in float32 leave 1e-7 of a state in place of 0."""

    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return window.health["cancelled"].mean() > _RARE * window.steps

    def fault(self, window: Window) -> Fault:
        share = window.health["cancelled"].mean() / window.steps
        return Fault(
            Status.IMPRECISE,
            f"In {share:.1%} of the steps all but the last digits of the state cancel, so the "
            "rounding of the kernel's constants decides the exponent. With exact constants it may "
            "be minus infinity. Make them in float64, with NumPy.",
        )

    def lasts(self, earlier: Window, later: Window) -> bool:
        return bool(self.fails(earlier, None))
