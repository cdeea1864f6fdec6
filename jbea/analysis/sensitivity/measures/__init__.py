"""What a kernel can be judged by: a mean, its efficiency, an exponent, or a time to mix or hit."""

from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.analysis.driver.survey import Average
from jbea.analysis.exponents.exponent import ExponentOf
from jbea.analysis.exponents.moments import MomentOf
from jbea.analysis.hitting.runs import HittingTimeOf
from jbea.analysis.mean import MeanOf
from jbea.analysis.sensitivity.measures.efficiency import Efficiency
from jbea.analysis.sensitivity.measures.mixing_time import MixingTime
from jbea.core.constants import REAL, constant
from jbea.results import Function, InputError, PyTree

_MEASURES: dict[str, type[Efficiency | MixingTime]] = {
    measure.title: measure for measure in (Efficiency, MixingTime)
}


def _first_entry(position: PyTree) -> Array:
    """Stands in for an observable where the whole position is judged."""
    return ravel_pytree(position)[0][0]


def measure_of(
    kernel: object,
    start: PyTree,
    observable: object,
    starts: PyTree,
    *,
    single: bool = True,
    moment: float | None = None,
    until: Function | None = None,
    max_steps: int | None = None,
) -> Average:
    """With `until` it is the hitting time, for which no observable need be named."""
    name = observable if isinstance(observable, str) else None
    if moment is not None and name != ExponentOf.title:
        raise InputError(f"moment applies only to the observable {ExponentOf.title!r}")
    if until is not None or name == HittingTimeOf.title:
        if observable is not None and name not in ("position", HittingTimeOf.title):
            raise InputError("give either an observable or until, which asks for a hitting time")
        return HittingTimeOf(kernel, start, starts, until, max_steps)
    if max_steps is not None:
        raise InputError("max_steps applies only to a hitting time: give until too")
    if name == ExponentOf.title:
        order = None if moment is None else constant("moment", moment, REAL)
        exponent = ExponentOf(kernel, start, starts)
        return exponent if order is None else MomentOf(exponent, order)
    if name in _MEASURES:
        return _MEASURES[name](kernel, start, _first_entry, starts)
    return MeanOf(kernel, start, observable, starts, single=single)
