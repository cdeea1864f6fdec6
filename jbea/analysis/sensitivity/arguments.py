"""What a sweep or a tuning measures, from the arguments that it is given."""

import inspect
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import numpy as np

from jbea.analysis.driver.survey import Average
from jbea.analysis.rate.simplification import rate_of
from jbea.analysis.sensitivity.measures import measure_of
from jbea.analysis.sensitivity.measures.running_time import RunningTimeOf
from jbea.core import limits
from jbea.core.adapters.adoption import adopt
from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import name_of
from jbea.core.kernel import Kernel
from jbea.core.strategy import Evolution, Strategy
from jbea.engine.questions import declare_input
from jbea.es.resizing import resized
from jbea.results import Document, Function, InputError, PyTree, count, one_of

T = TypeVar("T")
Problems = Sequence[Function | int | tuple[Function, int]]  # functions, dimensions, or pairs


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
    make: Callable[..., Average] = _mean
    if isinstance(found, Evolution):
        make = RunningTimeOf if {"targets", "budget"} & options.keys() else rate_of
    options |= {"reduce": reduce} if reduce or make is rate_of else {}
    return called(make, algorithm, *problem, **options)


def sized(
    algorithm: Strategy | Kernel | Function, sizes: dict[str, int], problem: PyTree, options: PyTree
) -> Average:
    """The same for an algorithm in other `sizes`, or for a function that makes one from them."""
    if (found := adopt(algorithm)) is None and callable(algorithm):
        given = {"dim": options["dim"]} if options.get("dim") else {}
        with attributing_errors(f"`{name_of(algorithm)}`, which should make the algorithm,"):
            algorithm = algorithm(**given | sizes)
        declare_input(algorithm, "the algorithm")
    elif isinstance(found, Evolution):
        fixed = {n: v for n, v in sizes.items() if n != "dim" or found.dim not in (None, v)}
        algorithm = resized(found, fixed).given() if fixed else algorithm
    else:
        for name in sizes:
            one_of("size of a kernel:", name, ["dim"])
    if "dim" not in sizes:
        return estimand_of(algorithm, *problem, **options)
    if isinstance(adopt(algorithm), Evolution):
        return estimand_of(algorithm, *problem, **options | {"dim": sizes["dim"]})
    start = problem[0] if problem else options.get("start")
    if start is None or np.ndim(start):
        raise InputError("a sweep over dim needs a start that is one number, for all coordinates")
    start = np.full(sizes["dim"], start)
    if problem:
        return estimand_of(algorithm, start, *problem[1:], **options)
    return estimand_of(algorithm, **options | {"start": start})


def estimands_of(
    algorithm: PyTree, problem: tuple[PyTree, ...], options: Document, held_out: Problems
) -> tuple[list[Average], list[Average]]:
    """For lists of functions and of dimensions: one for each problem, and for each held out."""
    dims = _listed("dim", options.get("dim"))
    options = {name: value for name, value in options.items() if name != "dim"}
    functions = [None]
    if any(map(callable, jax.tree.leaves(problem[:1], callable))) and not callable(problem[0]):
        functions, problem = _listed("f", problem[0]), problem[1:]
    elif isinstance(options.get("f"), list | tuple):
        functions = _listed("f", options.pop("f"))
    after_f = problem[1:] if functions == [None] else problem  # a list of f has been taken out

    def made(entry: PyTree, function: PyTree, dim: int | None) -> Average:
        if isinstance(entry, list | tuple) and len(entry) == 2:
            function, dim = entry
        elif callable(entry):
            function = entry
        elif entry is not None:
            dim = count("a problem that is no function and no pair", entry)
        rest = {n: v for n, v in options.items() if n != "f" or function is None}
        given = problem if function is None else (function, *after_f)
        return sized(algorithm, {} if dim is None else {"dim": count("dim", dim)}, given, rest)

    def own_dims(entry: PyTree) -> list[int | None]:
        return [None] if isinstance(entry, list | tuple) else dims

    held_out = _listed("held_out", held_out) if held_out else []
    count(
        "the number of problems", len(functions) * len(dims) + len(held_out), most=limits.PROBLEMS
    )
    first = functions[0][0] if isinstance(functions[0], list | tuple) else functions[0]
    tuned_on = [made(entry, None, dim) for entry in functions for dim in own_dims(entry)]
    return tuned_on, [made(entry, first, dims[0]) for entry in held_out]


def _listed(name: str, given: PyTree) -> list[PyTree]:
    entries = list(given) if isinstance(given, list | tuple | range | np.ndarray) else [given]
    if not entries:
        raise InputError(f"{name} is an empty list")
    return entries


def called(make: Callable[..., T], algorithm: object, *problem: PyTree, **options: PyTree) -> T:
    try:
        inspect.signature(make).bind(algorithm, *problem, **options)
    except TypeError as error:
        names = ", ".join(inspect.signature(make).parameters)
        raise InputError(f"{error}; the problem is given by {names}") from None
    return make(algorithm, *problem, **options)
