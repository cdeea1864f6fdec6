"""What a kernel can be judged by: a stationary mean, its efficiency, or its mixing time."""

from jbea.analysis.aims.efficiency import Efficiency
from jbea.analysis.aims.mixing_time import MixingTime
from jbea.analysis.estimation.mean import MeanOf
from jbea.results import PyTree

_AIMS: dict[str, type[Efficiency | MixingTime]] = {
    aim.title: aim for aim in (Efficiency, MixingTime)
}


def aim_of(
    kernel: object, start: PyTree, observable: object, starts: PyTree, *, single: bool = True
) -> MeanOf:
    if isinstance(observable, str) and observable in _AIMS:
        return _AIMS[observable](kernel, start, "position", starts, single=False)
    return MeanOf(kernel, start, observable, starts, single=single)
