"""The Lyapunov exponent as an estimand: the stationary mean of the log of a step's factor."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jbea.analysis.checks import CHECKS
from jbea.analysis.checks.check import Check
from jbea.analysis.driver.driver import Driver, Reading
from jbea.analysis.driver.sample_size import Excess, Samples
from jbea.analysis.driver.survey import Average, Reader
from jbea.analysis.exponents.blocks import blocks_of, largest
from jbea.analysis.exponents.checks import Commutes, DigitsRemain, NeverZero
from jbea.analysis.exponents.degrees import tested_scaling
from jbea.analysis.exponents.rescaled import Rescaled
from jbea.analysis.exponents.shared_term import TolerantDriver, at_rest, growth_samples
from jbea.analysis.exponents.trials import Trials
from jbea.core.adapters.adoption import as_homogeneous
from jbea.core.adapters.naming import describe
from jbea.core.adapters.probing import Route
from jbea.core.draws import Key
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts, as_starts
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.numerics.convergence import correlated, settled
from jbea.results import Document, Fault, PyTree, Status


class ExponentOf(Average):
    """Attributes:
    tested: How the kernel scales, at the constants that it was given.
    least_burn_in: In steps, as far as the budget allows.
    """

    name, title, sense, dtype = "mean", "lyapunov_exponent", -1, "float64"
    kernel: Rescaled
    least_burn_in = 0

    def __init__(self, kernel: object, start: PyTree, starts: PyTree) -> None:
        inner = as_homogeneous(kernel)
        self._starts = as_starts(start, starts, None, inner)
        self._trials = Trials(inner, self._starts)
        self.tested = tested_scaling(self._trials)
        self.kernel = Rescaled(inner, self.tested.scaling)

    def settings(self) -> Document:
        return {
            "kernel": describe(self.kernel.kernel),
            "start": describe(self._starts.point),
            "starts": describe(self._starts.draw or self._starts.points),
            "observable": self.title,
        }

    def of(self, kernel: Rescaled) -> "ExponentOf":
        """The same for a copy of the kernel that has other constants."""
        other = copy.copy(self)
        other.kernel = kernel
        return other

    def starts(self, chains: int) -> Starts:
        return self._starts.repeated(chains)

    def screened(self, grid: Grid, key: Key) -> tuple[Grid, list[Fault | None]]:
        return grid, [self.tested.fault] * grid.size

    def driver(self, ensemble: Ensemble, grid: Grid) -> Driver:
        driver = TolerantDriver(ensemble, self, grid.size)
        driver.least_burn_in = self.least_burn_in
        return driver

    def carries(self, paths: Sequence[Route]) -> bool:
        """A chain that goes on has lost the directions that other constants would make grow."""
        return False

    def scatters(self, paths: Sequence[Route]) -> bool:
        return True

    def samples(self, window: Window) -> np.ndarray:
        return growth_samples(window)

    def checks(self) -> list[Check]:
        return [Commutes(), NeverZero(), DigitsRemain(), *CHECKS]

    def retried(
        self, grid: Grid, readings: list[Reading], excess: Excess, read: Reader
    ) -> list[Reading]:
        """Points that have not settled are measured block by block, if the state has blocks."""
        points = [
            p for p, r in enumerate(readings) if r.fault and r.fault.status == Status.UNCONVERGED
        ]
        if not points or not (count := len(blocks := blocks_of(self._trials, self.kernel.scaling))):
            return readings
        each = grid.take(np.repeat(points, count).tolist())
        each = Grid((*each.paths, ("block",)), (*each.columns, np.tile(blocks, (len(points), 1))))
        known = {p: reading.samples for p, reading in enumerate(readings) if not reading.fault}

        def left(found: Samples) -> float:
            rising = sorted(found, key=lambda index: found[index].mean())
            return excess(known | {points[index // count]: found[index] for index in rising})

        found, readings = (
            read(self.of(replace(self.kernel, block=blocks[0])), each, left),
            list(readings),
        )
        for index, point in enumerate(points):
            own = found[index * count : (index + 1) * count]
            if not any(reading.fault for reading in own):
                readings[point] = max(own, key=lambda reading: reading.burn_in or 0)._replace(
                    samples=largest(np.array([reading.samples for reading in own])),
                    remark=f"This is the largest exponent of {count} blocks that do not mix.",
                )
        return readings

    def watched(self, path: str) -> str | None:
        return path.removeprefix("inner.")

    def settled(self, earlier: Window, later: Window) -> bool:
        """The growth must have settled, and the direction too unless it has come to rest."""
        growth, direction = (_means(name, earlier, later) for name in ("value", "direction"))
        calm = at_rest(later.moments["direction"]) or settled(*direction, "float32")
        return bool(calm and settled(*growth, later.dtype))

    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        if correlated(*_means("value", earlier, later)):
            seen = (
                "the chains still grew at rates of their own. They are slow, or are trapped in "
                "regimes or directions that have different exponents"
            )
        elif correlated(*_means("direction", earlier, later)):
            seen = (
                "the chains had not forgotten their directions. They are slow, or two directions "
                "that never mix have about the same exponent, and then the larger of the two "
                "seems to grow faster than either"
            )
        else:
            seen = "the growth or the direction of the state was still changing"
        return Fault(Status.UNCONVERGED, f"After {steps:,} steps {seen}. Raise max_burn_in.")

    def remark(self, key: Key) -> str:
        remarks = []
        if not self.tested.scaling.exact:
            remarks.append(
                "The kernel commutes with scaling only far from 0, and was measured there."
            )
        if self.tested.unscaled:
            scaled, unscaled = (
                ", ".join(f"`{name}`" for name in names)
                for names in (self.tested.scaled, self.tested.unscaled)
            )
            remarks.append(f"The size is that of {scaled}, without {unscaled}.")
        return " ".join(remarks)


def _means(name: str, earlier: Window, later: Window) -> tuple[np.ndarray, np.ndarray]:
    before, after = (w.moments[name].mean.reshape(len(w.moves), -1) for w in (earlier, later))
    return before, after
