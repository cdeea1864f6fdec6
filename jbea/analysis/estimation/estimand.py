"""What the controller measures."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from jbea.analysis.estimation.sample_size import SampleSize
from jbea.analysis.estimation.settling import settled
from jbea.core.draws import Key
from jbea.core.kernel import Transition
from jbea.core.precision import DType
from jbea.engine.defaults import filled
from jbea.engine.starts import Starts
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.results import Arrays, Document, Estimate, Fault, Function, PyTree, mean_of

Inspector = Callable[[PyTree, int], Fault | None]  # of some states, over so many steps from them


class Estimand(ABC):
    """What to average, when it has settled, and how to pool it. Windows are of one point.

    Attributes:
        marked: Whether it has `marks`.
    """

    marked = False

    @abstractmethod
    def samples(self, window: Window) -> np.ndarray:
        """One independent sample from each chain."""

    def pool(self, samples: np.ndarray) -> Estimate:
        return mean_of(samples)

    def settled(self, earlier: Window, later: Window) -> bool:
        return settled(earlier, later)

    @abstractmethod
    def hopeless(self, earlier: Window, later: Window) -> bool:
        """Whether a fault that is seen during the burn-in is final."""

    @abstractmethod
    def fault(self, window: Window, dtype: str, *, final: bool = False) -> Fault | None:
        """Why the window supports no number. A `final` one would go into the result."""

    @abstractmethod
    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        """What to say when the burn-in is given up."""

    def marks(self, states: PyTree, points: int) -> Arrays:
        """More that must settle, by name, in each of these states: as many for each point."""
        return {}

    def inspector(self, point: int) -> Inspector | None:
        """What checks a premise on states that the point has reached, if one needs that."""
        return None


class Average(Estimand):
    """A stationary average of a kernel, which can be surveyed over a grid of its constants.

    Attributes:
        name: The field of a result that holds it.
        watch: What is observed in place of the kernel's own choice.
        evaluations: Of the objective, in one step.
        patience: Steps that a burn-in may take whatever the budget.
        sense: -1 if less is better.
        dtype: That it needs, unless the caller asks for another.
    """

    name: str
    kernel: Transition
    watch: Function | None = None
    evaluations = 1
    patience = 0
    sense = 1
    dtype: str | None = None

    @abstractmethod
    def settings(self) -> Document: ...

    def filled(
        self, sample_size: SampleSize, usual: int, dtype: DType, points: int = 1
    ) -> SampleSize:
        """With `usual` chains at each point, or more on an accelerator, unless it has its own."""
        more = filled(usual, dtype or self.dtype, dim=self.starts(2).dim, points=points)
        return sample_size._replace(chains=sample_size.chains or more)

    @abstractmethod
    def starts(self, chains: int) -> Starts: ...

    def on(self, grid: Grid) -> Estimand:
        """For an ensemble that `grid` has made."""
        return self

    def completed(self, grid: Grid) -> tuple[Grid, list[Fault | None]]:
        """With the columns that follow from the others, and where those cannot be derived."""
        return grid, [None] * grid.size

    def premises(self, grid: Grid) -> list[Fault | None]:
        """Where it is not defined."""
        return [None] * grid.size

    def screen(self, grid: Grid, key: Key) -> list[Fault | None]:
        """Where a short run shows that it does not exist."""
        return [None] * grid.size

    def remark(self, key: Key) -> str:
        return ""
