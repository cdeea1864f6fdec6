"""The exponent of a moment from the mean weights of islands, and the tests that it must pass.

The logarithm of an island's product of mean weights is too low by about a constant over its size.
The product itself has no bias: over m steps its mean is C exp(L m), for any size. So the products
over 2b steps and over b steps are each averaged over the islands before the logarithm is taken,
and their ratio gives L. The jackknife over the islands removes the bias of that last logarithm,
and gives a sample for each island.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from jbea.analysis.exponents.shared_term import LEAST_ERROR
from jbea.numerics.convergence import DRIFTING
from jbea.numerics.systematic import widened
from jbea.results import mean_of

_SHARING = 16  # weights that must share their variance: for an infinite one, a few always do
_SCATTER = 1.0  # the variance of a product's logarithm, up to which some dozens of islands do
_LINKED = 2.6  # its ratio for 2b and b steps: 2 if batches are independent, 4 if islands are stuck
_LONGEST, _STRAIGHT = 8, 2  # batches, up to which it must stay within that factor of a line
_ROUNDED = 1e-12  # a variance that is no more than rounding


@dataclass(frozen=True)
class Products:
    """Attributes:
    log_means: Of the weights to the powers 1, 2 and 4, with the axes (island, step, power).
    size: The members of an island.
    batch: The steps b, within which an island should forget its state.
    """

    log_means: np.ndarray
    size: int
    batch: int

    def _sums(self, steps: int) -> np.ndarray:
        """The logarithm of each island's product over so many steps, from each step on."""
        totals = np.cumsum(np.pad(self.log_means[..., 0], ((0, 0), (1, 0))), 1)
        return np.asarray(
            (totals[:, steps:] - totals[:, :-steps])[:, : totals.shape[1] - 2 * self.batch]
        )

    @cached_property
    def _by_step(self) -> np.ndarray:
        longer, shorter = (_jackknifed(self._sums(n * self.batch)) for n in (2, 1))
        return np.asarray((longer - shorter) / self.batch)

    @property
    def samples(self) -> np.ndarray:
        """Their mean is the estimate, and their spread its error."""
        samples, (gap, noise) = self._by_step.mean(1), self._gap()
        drift, lacking = gap if gap > DRIFTING * noise else 0, 0.0
        if self._cycles():
            # Under a window that tapers, a cycle cancels. The logarithms are then too low by half
            # of the variance that each step adds, which is at most the least that is seen.
            lacking = min(variance / steps for steps, variance in self._variances.items()) / 2
            taper = np.hanning(self.log_means.shape[1])
            samples = np.average(self.log_means[..., 0], 1, taper) + lacking
        return widened(samples, math.hypot(LEAST_ERROR, drift, lacking))

    @cached_property
    def _variances(self) -> dict[int, float]:
        """Of the logarithm of a product, by its steps."""
        lengths = np.linspace(self.batch, _LONGEST * self.batch, 4 * _LONGEST - 3, dtype=int)
        return {n: float(self._sums(n).var(0, ddof=1).mean()) for n in lengths.tolist()}

    def _cycles(self) -> bool:
        """Whether C rises and falls with m, as it does where islands rotate in their own phases.

        The variance then leaves the line through its values for b and 2b steps.
        """
        first, second = (self._variances[n * self.batch] for n in (1, 2))
        steps, found = np.array(list(self._variances.items())).T
        line = first + (second - first) * (steps / self.batch - 1)
        beyond = np.maximum(found - _STRAIGHT * line, line - _STRAIGHT * found)
        return bool((beyond > _ROUNDED).any())

    def _gap(self) -> tuple[float, float]:
        """Between the estimates from the two halves, and its standard error."""
        first, second = np.array_split(self._by_step, 2, 1)
        gap = mean_of(second.mean(1) - first.mean(1))
        return abs(gap.value), gap.stderr

    @property
    def drifting(self) -> bool:
        gap, noise = self._gap()
        return gap > DRIFTING * noise + LEAST_ERROR

    @property
    def scatter(self) -> float:
        """How many times too much the products vary. It falls as the islands grow."""
        return self._variances[2 * self.batch] / _SCATTER

    @property
    def linked(self) -> bool:
        """Whether an island's product over one batch predicts that over the next."""
        return self._variances[2 * self.batch] > _LINKED * self._variances[self.batch] + _ROUNDED

    @property
    def sharing(self) -> float:
        """How many of all the weights share their variance, as a multiple of those that must."""
        _, squares, fourth_powers = logsumexp(self.log_means, (0, 1))
        return float(self.size * np.exp(2 * squares - fourth_powers) / _SHARING)


def _jackknifed(logs: np.ndarray) -> np.ndarray:
    """Pseudo-values of the logarithm of the mean of exp(logs) over the first axis."""
    count, top = len(logs), logs.max(0)
    values = np.exp(logs - top)
    total = values.sum(0)
    others = np.log(np.maximum(total - values, 1e-300) / (count - 1))
    return np.asarray(top + count * np.log(total / count) - (count - 1) * others)
