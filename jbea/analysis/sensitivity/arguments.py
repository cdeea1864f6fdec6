"""What a sweep or a tuning measures, from the arguments that it is given."""

import inspect
from collections.abc import Callable

from jbea.analysis.aims import aim_of
from jbea.analysis.estimation.estimand import Average
from jbea.analysis.estimation.mean import MeanOf
from jbea.analysis.rates.estimand import RateOf
from jbea.analysis.rates.problem import pose
from jbea.core.border.adoption import adopt
from jbea.core.border.naming import name_of
from jbea.core.strategy import Evolution
from jbea.es.objectives import sphere
from jbea.results import Function, InputError, PyTree


def _rate(
    strategy: object,
    f: Function = sphere,
    *,
    start: PyTree = None,
    sigma: float = 1.0,
    optimum: PyTree = 0.0,
    dim: int | None = None,
) -> RateOf:
    return RateOf(pose(strategy, f, start, sigma, optimum, dim))


def _mean(
    kernel: object, start: PyTree = None, observable: object = None, *, starts: PyTree = None
) -> MeanOf:
    return aim_of(kernel, start, observable, starts)


def estimand_of(algorithm: object, *problem: PyTree, **options: PyTree) -> Average:
    """From the leading arguments of `convergence_rate`, or from those of `expectation`."""
    if (found := adopt(algorithm)) is None:
        raise InputError(
            f"`{name_of(algorithm)}` is no strategy and no kernel: pass one such as es.xnes(10)"
        )
    make: Callable[..., Average] = _rate if isinstance(found, Evolution) else _mean
    try:
        inspect.signature(make).bind(algorithm, *problem, **options)
    except TypeError as error:
        names = ", ".join(inspect.signature(make).parameters)
        raise InputError(f"{error}; the problem is given by {names}") from None
    return make(algorithm, *problem, **options)
