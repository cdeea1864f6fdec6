"""Effective samples for each gradient, of the worst among the coordinates and their squares.

The squares count since HMC with a path near half a period estimates means well, and nothing else.
"""

from collections.abc import Sequence

import jax
import numpy as np

from jbea.analysis.checks.check import Check
from jbea.analysis.checks.spread import LEAST_SHARING
from jbea.analysis.driver.driver import Driver, Reading
from jbea.analysis.driver.sample_size import Goal
from jbea.analysis.mean import MeanOf
from jbea.core.adapters.probing import Route
from jbea.engine.ensemble import Ensemble
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.numerics.effective_size import carried_by_few
from jbea.results import Document, Fault, PyTree, Status, mean_of

_FEWEST, _MOST = 8, 256  # batches of each chain
_LINKED = 0.15  # the correlation of successive batches, below which later ones add under 0.2%
_SURE = 3  # standard errors by which it must be exceeded
_HEAVY = Fault(
    Status.HEAVY_TAILED,
    "A few chains carry the whole variance of a coordinate or of its square, so there is no "
    "effective sample size. The target has heavy tails, or chains stick somewhere for long.",
)


class _GradientsCounted(Check):
    def fails(self, window: Window, samples: PyTree) -> PyTree:
        return "uncounted_gradients" in window.health and window.health["uncounted_gradients"].any()

    def fault(self, window: Window) -> Fault:
        return Fault(
            Status.UNTESTED,
            "The sampler evaluates gradients where they cannot be counted, so it has no effective "
            "sample size for each. Compare it by another observable, such as squared_jump.",
        )

    def lasts(self, earlier: Window, later: Window) -> bool:
        return True


class Efficiency(MeanOf):
    """A kernel that counts no gradients is charged one for each step."""

    title = "ess_per_gradient"

    def settings(self) -> Document:
        return super().settings() | {"observable": self.title}

    def checks(self) -> list[Check]:
        return [*super().checks(), _GradientsCounted()]

    def carries(self, paths: Sequence[Route]) -> bool:
        return False

    def driver(self, ensemble: Ensemble, grid: Grid) -> Driver:
        return _Batching(ensemble, self, grid.size)


class _Batches:
    """Sums over the batches of each chain, for each coordinate and then for each square."""

    first: np.ndarray

    def __init__(self, length: int) -> None:
        self.length, self.count = length, 0

    def add(self, window: Window) -> None:
        leaves = jax.tree.leaves(window.moments["position"])
        mean, squares, last = (
            np.hstack([part.reshape(len(part), -1) for part in parts])
            for parts in zip(*((m.mean, m.squares, m.last) for m in leaves), strict=True)
        )
        if not self.count:
            self.centre, self.whole = mean.mean(0), window
            self.sums = np.zeros((5, len(mean), 2 * mean.shape[1]))
            self.previous, self.cost = self.sums[0].copy(), np.zeros(len(mean))
        mean, last = mean - self.centre, last - self.centre
        batch, draw = np.hstack([mean, mean**2 + squares / self.length]), np.hstack([last, last**2])
        for total, term in zip(
            self.sums, (batch, batch**2, batch * self.previous, draw, draw**2), strict=True
        ):
            total += term
        self.cost += window.health.get("gradients", self.length)
        self.first = self.first if self.count else batch
        self.previous, self.whole, self.count = batch, window, self.count + 1

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By chain: the variance of a draw, that of a batch, and its covariance with the next."""
        (batch, squares, products, draw, draws), n = self.sums / self.count, self.count
        mean = batch.mean(0)
        ends = (2 * n * batch - self.first - self.previous) / (n - 1)
        variance, dim = draws - 2 * mean * draw + mean**2, len(self.centre)
        variance[:, :dim] = batch[:, dim:] - 2 * mean[:dim] * batch[:, :dim] + mean[:dim] ** 2
        covariance = products * n / (n - 1) - mean * ends + mean**2
        return variance, squares - 2 * mean * batch + mean**2, covariance

    def linked(self) -> bool:
        _, squares, products = self.moments()
        excess = mean_of(products - _LINKED * squares)
        return bool(np.any(excess.value > _SURE * excess.stderr))

    def samples(self) -> np.ndarray:
        """Their mean is the estimate, and their spread its error.

        Each half of the chains picks the worst column for the other, so that luck cannot.
        """
        variance, squares, products = self.moments()
        times, found = self.length * (squares + 2 * products), np.empty(len(variance))
        for own, other in (
            (slice(0, None, 2), slice(1, None, 2)),
            (slice(1, None, 2), slice(0, None, 2)),
        ):
            column = np.argmax(times[other].mean(0) / (variance[other].mean(0) + 1e-300))
            cost = self.cost[own] / (self.count * self.length)
            parts = np.array([variance[own, column], times[own, column], cost])
            means = parts.mean(1) + 1e-300
            found[own] = means[0] / means[1:].prod() * (2 + [1, -1, -1] @ (parts / means[:, None]))
        return found


class _Batching(Driver):
    """Measures in batches, each some relaxation times long."""

    def measure(self, points: list[int], goal: Goal, latest: int) -> None:
        burn_ins = self.taken[points]
        for burn_in in np.unique(burn_ins).tolist():
            going, length = np.array(points)[burn_ins == burn_in].tolist(), burn_in // 2
            while going and length <= latest:
                going, length = self._batched(going, length, goal), 2 * length
            for point in going:
                window = self.last[point]
                fault = self.estimand.unsettled(int(self.taken[point]), window, window)
                self.readings[point] = Reading(fault)

    def _batched(self, points: list[int], length: int, goal: Goal) -> list[int]:
        """Returns the points that need longer batches."""
        batches, longer = {point: _Batches(length) for point in points}, []
        burn_in, dtype, done = int(self.taken[points[0]]), self.ensemble.dtype, 0
        wanted = max((goal.sample_size.steps or 0) // length, _FEWEST)
        most = (
            wanted if goal.sample_size.steps else _MOST * (16 if goal.sample_size.precision else 1)
        )
        while batches and done < wanted:
            for _ in range(wanted - done):
                self.last |= self.advance(list(batches), length, "measuring")
                for point, each in batches.items():
                    each.add(self.last[point])
            longer += [point for point, each in batches.items() if each.linked()]
            batches, done = {p: each for p, each in batches.items() if p not in longer}, wanted
            samples = {point: each.samples() for point, each in batches.items()}
            wanted = (
                min(done + -(-goal.more(samples, done * length) // length), most) if batches else 0
            )
        for point, each in batches.items():
            # Each sample is made of variances, whose own tails are heavy even for a normal.
            carried = carried_by_few(samples[point], min(self.chains / 16, LEAST_SHARING) / 2)
            fault = self.fault(each.whole) or (_HEAVY if carried else None)
            found = Reading(
                None, samples[point][: goal.sample_size.chains], burn_in, done * length, dtype
            )
            self.readings[point] = Reading(fault) if fault else found
        return longer
