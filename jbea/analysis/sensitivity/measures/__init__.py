"""What a kernel can be judged by: a stationary mean, its efficiency, or its mixing time."""

from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.analysis.mean import MeanOf
from jbea.analysis.sensitivity.measures.efficiency import Efficiency
from jbea.analysis.sensitivity.measures.mixing_time import MixingTime
from jbea.results import PyTree

_MEASURES: dict[str, type[Efficiency | MixingTime]] = {
    measure.title: measure for measure in (Efficiency, MixingTime)
}


def _first_entry(position: PyTree) -> Array:
    """Stands in for an observable where the whole position is judged."""
    return ravel_pytree(position)[0][0]


def measure_of(
    kernel: object, start: PyTree, observable: object, starts: PyTree, *, single: bool = True
) -> MeanOf:
    if isinstance(observable, str) and observable in _MEASURES:
        return _MEASURES[observable](kernel, start, _first_entry, starts)
    return MeanOf(kernel, start, observable, starts, single=single)
