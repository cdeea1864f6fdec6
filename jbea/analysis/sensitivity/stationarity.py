"""Is a point an optimum, as far as its slopes on some problems can tell?"""

import math
from typing import NamedTuple

import numpy as np

from jbea.analysis.sensitivity.chosen import Chosen
from jbea.analysis.sensitivity.curvature import Curvature
from jbea.analysis.sensitivity.slopes import Slopes
from jbea.numerics.convergence import CALM, DRIFTING, alarm_level
from jbea.results import Estimate, Fault, mean_of

_NEAR = 0.1  # of a step: a top or an edge this near is reached, within 1% of the constant's scale
_AWAY, _FARTHEST = 4, 32  # steps: from a saddle, and toward the top of a parabola
_FURTHER = "Tune again from here, or raise iterations."


class Standing(NamedTuple):
    """A point with its slopes on each problem. All values count relative to their size."""

    x: np.ndarray
    slopes: list[Slopes]
    sense: int
    curvature: Curvature | None = None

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

    @property
    def idle(self) -> np.ndarray:
        """Which entries have no effect at all here."""
        return np.asarray(
            np.all([(each.stderr == 0) & (each.slope == 0) for each in self.slopes], 0)
        )

    def worse_than(self, other: "Standing") -> bool:
        """Whether the values here are surely worse."""
        change = variance = 0.0
        for own, theirs in zip(self.values, other.values, strict=True):
            size = max(abs(own.value), abs(theirs.value), 1e-300)
            change += self.sense * (own.value - theirs.value) / size
            variance += (math.hypot(own.stderr, theirs.stderr) / size) ** 2
        return change < -CALM * math.sqrt(variance)

    @property
    def weights(self) -> np.ndarray:
        """Of the problems, toward what is better."""
        return np.array([self.sense / max(abs(v.value), v.stderr, 1e-100) for v in self.values])

    def _combined(self) -> tuple[np.ndarray, np.ndarray]:
        """The slope toward what is better, and its standard error."""
        slopes, stderrs = np.array([(each.slope, each.stderr) for each in self.slopes]).swapaxes(
            0, 1
        )
        return self.weights @ slopes, np.hypot.reduce(self.weights[:, None] * stderrs, 0, initial=0)

    def _newton(self, curvature: Curvature) -> np.ndarray:
        return curvature.newton((self._combined()[0] * self.step)[curvature.entries])

    def further(self, chosen: Chosen) -> list[np.ndarray]:
        """Returns points in the domain that the curvature says are better, the boldest first."""
        if not (curvature := self.curvature):
            return []
        move = self._newton(curvature)
        if (upward := curvature.upward) is not None:
            move += _AWAY * upward * (1 if move @ upward >= 0 else -1)
        way, (low, high) = np.zeros(self.x.size), chosen.bounds
        way[curvature.entries] = move / max(np.abs(move).max() / _FARTHEST, 1)
        points = (self.x + share * way * self.step for share in (1, 1 / 4))
        return [x for x in points if np.all(((low < x) & (x < high)) | (x == self.x))]

    def outward(self, chosen: Chosen) -> np.ndarray:
        """Which entries are at an end of their domain, with a slope that points out of it."""
        (low, high), slope = chosen.bounds, self._combined()[0]
        return np.asarray(np.where(slope > 0, high - self.x, self.x - low) <= _NEAR * self.step)

    def on_the_edge(self, chosen: Chosen) -> np.ndarray:
        """The point with such entries put on their end, where that belongs to the domain."""
        (low, high), (slope, stderr) = chosen.bounds, self._combined()
        closed = np.where(slope > 0, chosen.closed("high"), chosen.closed("low"))
        moves = self.outward(chosen) & closed & (np.abs(slope) > CALM * stderr)
        return np.asarray(np.where(moves, np.where(slope > 0, high, low), self.x))

    def rising(self, chosen: Chosen) -> np.ndarray:
        """Which entries have a slope that can be told from 0, and room to follow it."""
        (slope, stderr), at_the_top = self._combined(), np.zeros(self.x.size, bool)
        if (curvature := self.curvature) and curvature.concave:
            at_the_top[curvature.entries] = np.abs(self._newton(curvature)).max() < _NEAR
        scores = np.where(self.outward(chosen) | at_the_top, 0, np.abs(slope) / (stderr + 1e-300))
        rising = scores > alarm_level(CALM, scores.size)
        # Many slopes may each be within their error, and too large together.
        together = (np.sum(np.minimum(scores, 1e3) ** 2) - scores.size) / math.sqrt(2 * scores.size)
        return np.asarray(rising if rising.any() or together < 2 * DRIFTING else scores > 2)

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
        if self.curvature and self.curvature.upward is not None:
            return f"The slopes are 0, but the {quantity} improves to both sides. {_FURTHER}"
        return ""
