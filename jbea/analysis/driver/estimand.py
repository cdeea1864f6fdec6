"""What a question gives the driver: the thing to average, and the checks of its premises."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from jbea.analysis.checks.check import Check
from jbea.engine.window import Window
from jbea.numerics.convergence import DRIFTING, amplitudes_correlated, contracting, settled, shifted
from jbea.results import Arrays, Fault, PyTree, Status


class Estimand(ABC):
    """Each window that it is given holds the chains of one point.

    Attributes:
        whole_state: Whether the parts of the state that are not observed must settle too.
        confirmed_below: Stretches shorter than this must agree twice in a row.
        derives: Whether it has `derived` quantities.
        inspects: Whether it has a `broken_premise` to look for.
        constant_parts: The endings of the paths of leaves that each step sets to the same value,
            or None if rounding is not looked for in the state.
    """

    whole_state = True
    confirmed_below = 0
    derives = inspects = False
    constant_parts: tuple[str, ...] | None = None

    @abstractmethod
    def samples(self, window: Window) -> PyTree:
        """One independent sample from each chain."""

    def checks(self) -> Sequence[Check]:
        """Of those that fail, the first names the cause."""
        return ()

    def settled(self, earlier: Window, later: Window) -> bool:
        """Whether two successive stretches show that the burn-in is over."""
        before, after = (window.squares / window.steps for window in (earlier, later))
        calm = settled(earlier.means, later.means, later.dtype)
        return bool(
            calm and not (contracting(before, after) or amplitudes_correlated(before, after))
        )

    @abstractmethod
    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        """What to say when the burn-in is given up."""

    def drifting(self, first: Window, second: Window) -> bool:
        """Whether the halves of a measurement show that it was burn-in too."""
        return drifts(first, second)

    def watched(self, path: str) -> str | None:
        """What to call a leaf of the state that must settle, or None if it need not."""
        return path if self.whole_state else None

    def derived(self, states: PyTree) -> Arrays:
        """Further quantities that must settle, by name, with a row for each of these states."""
        return {}

    def broken_premise(self, point: int, states: PyTree, steps: int) -> Fault | None:
        """A premise that fails within so many steps from states that the point has reached."""
        return None


def drifts(earlier: Window, later: Window) -> bool:
    """Whether any observed mean differs between two stretches."""
    return bool(shifted(earlier.means, later.means, DRIFTING, later.dtype))


def stuck_share(steps: int, later: Window) -> Fault | None:
    """The fault of a burn-in of `steps`, if some chains did not move in its second half."""
    if frozen := np.mean(later.moves == 0):
        seen = f"{frozen:.1%} of the chains did not move in the last {steps // 2:,} steps"
        return Fault(Status.STUCK, f"{seen}. Check the start and the step size.")
    return None
