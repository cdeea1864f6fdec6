"""Is a point an optimum, as far as its slopes on some problems can tell?"""

import math
from typing import NamedTuple

import numpy as np

from jbea.analysis.sensitivity.chosen import Chosen
from jbea.analysis.sensitivity.slopes import Slopes
from jbea.numerics.convergence import CALM, DRIFTING, alarm_level
from jbea.results import Estimate, Fault, mean_of

_NEAR = 0.1  # of a step: a top or an edge this near is reached, within 1% of the constant's scale
_FURTHER = "Tune again from here, or raise iterations."


class Standing(NamedTuple):
    """A point with its slopes on each problem. All values count relative to their size."""

    x: np.ndarray
    slopes: list[Slopes]
    sense: int

    @property
    def fault(self) -> Fault | None:
        """Why some problem has no value here."""
        return next((each.nominal.fault for each in self.slopes if each.nominal.fault), None)

    @property
    def values(self) -> list[Estimate]:
        return [mean_of(each.nominal.samples) for each in self.slopes]

    @property
    def step(self) -> np.ndarray:
        return np.asarray(np.min([each.step for each in self.slopes], 0))

    def worse_than(self, other: "Standing") -> bool:
        """Whether the values here are surely worse."""
        change = variance = 0.0
        for own, theirs in zip(self.values, other.values, strict=True):
            size = max(abs(own.value), abs(theirs.value), 1e-300)
            change += self.sense * (own.value - theirs.value) / size
            variance += (math.hypot(own.stderr, theirs.stderr) / size) ** 2
        return change < -CALM * math.sqrt(variance)

    def _combined(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slope toward what is better, its standard error, and the curvature."""
        weights = np.array([self.sense / max(abs(v.value), v.stderr, 1e-100) for v in self.values])
        slope, stderr, curvature = (
            weights[:, None] * np.array(rows)
            for rows in zip(*((s.slope, s.stderr, s.curvature) for s in self.slopes), strict=True)
        )
        return slope.sum(0), np.hypot.reduce(stderr, 0, initial=0), curvature.sum(0)

    def outward(self, chosen: Chosen) -> np.ndarray:
        """Which entries are at an end of their domain, with a slope that points out of it."""
        (low, high), slope = chosen.bounds, self._combined()[0]
        return np.asarray(np.where(slope > 0, high - self.x, self.x - low) <= _NEAR * self.step)

    def on_the_edge(self, chosen: Chosen) -> np.ndarray:
        """The point with such entries put on their end, where that belongs to the domain."""
        (low, high), (slope, stderr, _) = chosen.bounds, self._combined()
        closed = np.where(slope > 0, chosen.closed("high"), chosen.closed("low"))
        moves = self.outward(chosen) & closed & (np.abs(slope) > CALM * stderr)
        return np.asarray(np.where(moves, np.where(slope > 0, high, low), self.x))

    def rising(self, chosen: Chosen) -> np.ndarray:
        """Which entries have a slope that can be told from 0, and room to follow it."""
        slope, stderr, curvature = self._combined()
        at_the_top = np.abs(slope) < -_NEAR * self.step * curvature
        scores = np.where(self.outward(chosen) | at_the_top, 0, np.abs(slope) / (stderr + 1e-300))
        rising = scores > alarm_level(CALM, scores.size)
        # Many slopes may each be within their error, and too large together.
        if (
            np.sum(np.minimum(scores, 1e3) ** 2)
            > scores.size + 2 * DRIFTING * math.sqrt(2 * scores.size)
            and not rising.any()
        ):
            rising = scores > 2
        return np.asarray(rising)

    def doubt(self, chosen: Chosen, quantity: str) -> str:
        """Why this is not known to be an optimum, or an empty string if it is."""
        names = chosen.each(chosen.names)
        for each in self.slopes:
            for entry, fault in each.faults.items():
                return (
                    f"A small change of {names[entry]} leaves no {quantity}, so the best may lie "
                    f"at the edge of stability. {fault.message}"
                )
        if (rising := self.rising(chosen)).any():
            along = ", ".join(dict.fromkeys(names[rising]))
            return f"The {quantity} still improves along {along}. {_FURTHER}"
        return ""
