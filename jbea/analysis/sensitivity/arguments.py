"""What a sweep or a tuning measures, from the arguments that it is given."""

import inspect
from collections.abc import Callable
from typing import TypeVar

from jbea.analysis.driver.survey import Average
from jbea.analysis.rate.simplification import rate_of
from jbea.analysis.sensitivity.measures import measure_of
from jbea.core.adapters.adoption import adopt
from jbea.core.adapters.naming import name_of
from jbea.core.strategy import Evolution
from jbea.results import Function, InputError, PyTree

T = TypeVar("T")


def _mean(
    kernel: object,
    start: PyTree = None,
    observable: object = None,
    *,
    starts: PyTree = None,
    moment: float | None = None,
    until: Function | None = None,
    max_steps: int | None = None,
) -> Average:
    return measure_of(
        kernel, start, observable, starts, moment=moment, until=until, max_steps=max_steps
    )


def estimand_of(
    algorithm: object, *problem: PyTree, reduce: bool | None = None, **options: PyTree
) -> Average:
    """From the leading arguments of `convergence_rate`, or from those of `expectation`."""
    if (found := adopt(algorithm)) is None:
        raise InputError(
            f"`{name_of(algorithm)}` is no strategy and no kernel: pass one such as es.xnes(10)"
        )
    if isinstance(found, Evolution) and options.get("until") is not None:
        raise InputError(
            f"until applies to a kernel, and `{name_of(algorithm)}` is a strategy: give it an "
            "objective with es.chain(strategy, f)"
        )
    make: Callable[..., Average] = rate_of if isinstance(found, Evolution) else _mean
    options |= {"reduce": reduce} if reduce or make is rate_of else {}
    return called(make, algorithm, *problem, **options)


def called(make: Callable[..., T], algorithm: object, *problem: PyTree, **options: PyTree) -> T:
    try:
        inspect.signature(make).bind(algorithm, *problem, **options)
    except TypeError as error:
        names = ", ".join(inspect.signature(make).parameters)
        raise InputError(f"{error}; the problem is given by {names}") from None
    return make(algorithm, *problem, **options)
