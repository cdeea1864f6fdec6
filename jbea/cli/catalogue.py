"""What the names on a command line stand for: a built-in, or an object in a user's file."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

from jbea import es
from jbea.cli import user_files, values
from jbea.engine.functions import blame
from jbea.engine.pytree import replace
from jbea.results.errors import InputError, look_up, one_of

DIM = 10

STRATEGIES: dict[str, Callable[..., Any]] = {
    "xnes": es.xnes,
    "csa": es.csa,
    "self-adaptive": es.self_adaptive,
    "one-plus-one": es.one_plus_one,
    "emna": es.emna,
    "cross-entropy": es.cross_entropy,
}
OBJECTIVES: dict[str, Callable[..., Any]] = {
    "sphere": lambda: es.sphere,
    "ellipsoid": es.ellipsoid,
    "p-norm": es.p_norm,
    "star": es.star,
    "linear": lambda: es.linear,
    "rosenbrock": lambda: es.rosenbrock,
    "rastrigin": lambda: es.rastrigin,
}


def spelled(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def find(text: str, what: str, known: dict[str, Any]) -> Any:
    if found := user_files.reference(text):
        return user_files.load(found["file"], found["name"])
    return look_up(what, spelled(text), known)


def dimension(dim: int | None, *points: Any) -> int | None:
    """The dimension that the flags state, if any."""
    sizes = [len(point) for point in points if isinstance(point, list)]
    return dim if dim is not None else sizes[0] if sizes else None


def configured(found: Any, name: str, dim: int | None, constants: dict[str, Any]) -> Any:
    """An algorithm from a function or class that makes one, or from an instance."""
    if inspect.isclass(found) or not hasattr(found, "init"):
        if not callable(found):
            raise InputError(f"{name} is no algorithm, and no function that makes one")
        values.check_names(found, constants, f"constant of {name}:", "dim")
        if "dim" in inspect.signature(found).parameters:
            constants = constants | {"dim": DIM if dim is None else dim}
        with blame(name):
            return found(**constants)
    fields = dataclasses.fields(found) if dataclasses.is_dataclass(found) else ()
    for constant in constants:
        one_of(
            f"constant of {name}:", constant, getattr(found, "_fields", [f.name for f in fields])
        )
    return replace(found, **constants) if constants else found


def function(text: str, what: str, known: dict[str, Callable[..., Any]]) -> Any:
    """`NAME`, `NAME:a=1,b=2`, `FILE.py:NAME` or `FILE.py:NAME:a=1`."""
    found = user_files.reference(text)
    name, listed = (found["name"], found["parameters"]) if found else text.partition(":")[::2]
    parameters = values.constants(listed.split(",") if listed else (), f"the {what} {name}")
    transform = parameters.pop("transform", None) if known is OBJECTIVES else None
    if found:
        made = user_files.load(found["file"], name)
        if parameters:
            made = _with_parameters(made, parameters)
    else:
        make = look_up(what, spelled(name), known)
        values.check_names(make, parameters, f"parameter of {name}:")
        made = make(**parameters)
    return made if transform is None else es.transformed(made, transform)


def _with_parameters(made: Any, parameters: dict[str, Any]) -> Any:
    def bound(*args: Any) -> Any:
        return made(*args, **parameters)

    bound.__name__ = getattr(made, "__name__", "f")
    return bound


def problem(
    algorithm: str,
    objective: str,
    dim: int | None,
    constants: list[str] | None,
    start: str | None,
    sigma: float,
    optimum: str,
) -> dict[str, Any]:
    """The arguments that the questions about a strategy share."""
    points = {
        "start": values.point(start, "--start"),
        "optimum": values.point(optimum, "--optimum"),
    }
    dim = dimension(dim, *points.values())
    found = find(algorithm, "algorithm", STRATEGIES)
    strategy = configured(found, algorithm, dim, values.constants(constants))
    return points | {
        "strategy": strategy,
        "f": function(objective, "function", OBJECTIVES),
        "sigma": sigma,
        "dim": getattr(strategy, "dim", DIM) if dim is None else dim,
    }
