"""The mixing time from the start, as a number that varies smoothly and has an error."""

import numpy as np

from jbea.analysis.density.check import DensityCheck
from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import SampleSize
from jbea.analysis.driver.survey import Pointwise
from jbea.analysis.mean import MeanOf
from jbea.analysis.mixing.bound import THRESHOLD, Request, mixing_of
from jbea.analysis.mixing.pairs import GROUPS
from jbea.analysis.target import Target
from jbea.core.draws import Key
from jbea.core.kernel import Transition
from jbea.core.precision import DType
from jbea.results import Document, Fault, Status

_PAIRS = 32  # for each chain that is asked for: only one pair in 100 decides the time
_SPAN = (
    1.5  # the bound's crossings are averaged from this factor above the threshold to as far below
)
_LEVELS = THRESHOLD * np.geomspace(1 / _SPAN, _SPAN, 9)


class MixingTime(MeanOf, Pointwise):
    title, sense = "mixing_time", -1
    said = ""  # the message of the last bound

    def settings(self) -> Document:
        return super().settings() | {"observable": self.title}

    def read(self, kernel: Transition, sample_size: SampleSize, key: Key, dtype: DType) -> Reading:
        request = Request(
            chains=_PAIRS * max(sample_size.chains or 0, 2 * GROUPS),
            steps=sample_size.steps,
            dtype=dtype or "float64",
        )
        target = Target(kernel, self._start, self._starts, key)
        found = mixing_of(target, request, lambda _: DensityCheck())  # the survey makes that check
        self.said = found.message if found.status == Status.OK else self.said
        if found.course is None or found.lag is None:
            return Reading(Fault(found.status, found.message))
        unit = None if found.total_variation else found.unit
        sums = found.course.bounds(found.lag) / (unit or 1)
        whole = _crossing(sums.mean(0))
        others = np.array([_crossing((sums.sum(0) - own) / (GROUPS - 1)) for own in sums])
        return Reading(
            None, whole + (GROUPS - 1) * (others.mean() - others), dtype=str(request.dtype)
        )

    def remark(self, key: Key) -> str:
        return self.said


def _crossing(bounds: np.ndarray) -> float:
    """When the bound passes the threshold, between two steps. The next whole step is `mixing`'s."""
    falling = np.maximum.accumulate(bounds[::-1])
    return float(np.interp(_LEVELS, falling, np.arange(len(bounds))[::-1]).mean())
