"""What a kernel can be judged by: a stationary mean, its efficiency, or its mixing time."""

from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.analysis.aims.efficiency import Efficiency
from jbea.analysis.aims.mixing_time import MixingTime
from jbea.analysis.estimation.mean import MeanOf
from jbea.results import PyTree

_AIMS: dict[str, type[Efficiency | MixingTime]] = {
    aim.title: aim for aim in (Efficiency, MixingTime)
}


def _first_entry(position: PyTree) -> Array:
    """Stands in for an observable where the whole position is judged."""
    return ravel_pytree(position)[0][0]


def aim_of(
    kernel: object, start: PyTree, observable: object, starts: PyTree, *, single: bool = True
) -> MeanOf:
    if isinstance(observable, str) and observable in _AIMS:
        return _AIMS[observable](kernel, start, _first_entry, starts)
    return MeanOf(kernel, start, observable, starts, single=single)
