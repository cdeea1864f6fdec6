"""What the names on a command line stand for: a built-in, or an object in a user's file."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from jbea import bea, es
from jbea.bea._canonical import parameter_shapes
from jbea.cli import user_files, values
from jbea.engine.functions import blame
from jbea.engine.kernel import kernel
from jbea.engine.pytree import name_of, replace
from jbea.engine.vectors import entry_names, shaped
from jbea.results.errors import InputError, count, look_up, one_of

DIM = 10

STRATEGIES: dict[str, Callable[..., Any]] = {
    "xnes": es.xnes,
    "csa": es.csa,
    "cma": es.cma,
    "self-adaptive": es.self_adaptive,
    "one-plus-one": es.one_plus_one,
    "emna": es.emna,
    "cross-entropy": es.cross_entropy,
    "yardstick": es.yardstick,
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
SAMPLERS: dict[str, Callable[..., Any]] = {
    "random-walk": bea.random_walk,
    "single-chain": bea.single_chain,
}
TARGETS: dict[str, Callable[..., Any]] = {
    "normal": lambda: bea.normal_target,
    "laplace": lambda: bea.laplace_target,
    "cauchy": lambda: bea.cauchy_target,
    "student-t": bea.student_t_target,
}


def spelled(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def find(text: str, what: str, known: dict[str, Any]) -> Any:
    if found := user_files.reference(text):
        return user_files.load(found["file"], found["name"])
    if spelled(text) not in known and spelled(text) in STRATEGIES | SAMPLERS:
        kind = "strategy" if spelled(text) in STRATEGIES else "sampler"
        raise InputError(f"{text} is a {kind}, and this command takes: {', '.join(known)}")
    return look_up(what, spelled(text), known)


def dimension(dim: int | None, *points: Any) -> int | None:
    """The dimension that the flags state, if any."""
    sizes = [len(point) for point in points if isinstance(point, list)]
    return dim if dim is not None else sizes[0] if sizes else None


def configured(found: Any, name: str, dim: int | None, constants: dict[str, Any]) -> Any:
    """An algorithm from a function or class that makes one, or from an instance."""
    if _takes_key(found):
        found = kernel(found)  # a bare step(state, key)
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
    if not found and listed.isidentifier() and spelled(name) not in known:
        raise InputError(f"unknown {what} {name!r}; for one in a file, write {name}.py:{listed}")
    parameters = values.constants(listed.split(",") if listed else (), f"the {what} {name}")
    wrappers = ("transform", "noise", "reevaluate") if known is OBJECTIVES else ()
    outer = {name: parameters.pop(name) for name in wrappers if name in parameters}
    if found:
        made = user_files.load(found["file"], name)
        if parameters:
            made = _with_parameters(made, parameters)
    else:
        make = look_up(what, spelled(name), known)
        values.check_names(make, parameters, f"parameter of {name}:")
        made = make(**parameters)
    if "transform" in outer:
        made = es.transformed(made, outer.pop("transform"))
    if "noise" in outer or (wrappers and _takes_key(made)):
        return es.noisy(made, **outer)
    if outer:
        raise InputError("reevaluate applies only to a noisy function: give noise=0.01 too")
    return made


def _takes_key(found: Any) -> bool:
    return inspect.isfunction(found) and list(inspect.signature(found).parameters)[1:] == ["key"]


def _with_parameters(made: Any, parameters: dict[str, Any]) -> Any:
    def bound(*args: Any) -> Any:
        return made(*args, **parameters)

    def keyed(x: Any, key: Any) -> Any:
        return bound(x, key)

    with blame(name_of(made)):
        chosen = keyed if list(inspect.signature(made).parameters)[1:2] == ["key"] else bound
    chosen.__name__ = name_of(made)
    return chosen


def problem(
    found: Any,
    algorithm: str,
    objective: str | None,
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
    strategy = configured(found, algorithm, dim, values.constants(constants))
    return points | {
        "strategy": strategy,
        "f": function(objective or "sphere", "function", OBJECTIVES),
        "sigma": sigma,
        "dim": getattr(strategy, "dim", DIM) if dim is None else dim,
    }


def sampler(
    found: Any,
    algorithm: str,
    target: str | None,
    dim: int | None,
    constants: list[str] | None,
    start: str | None,
) -> tuple[Any, Any]:
    """A kernel and its start, which is None if a prior supplies it."""
    point, settings = values.point(start, "--start"), values.constants(constants)
    stated = dimension(dim, point)
    dim = DIM if stated is None else count("dim", stated, most=10**6)
    if isinstance(point, list) and len(point) != dim:
        raise InputError(f"start has {len(point)} numbers, but the dimension is {dim}")
    position = np.broadcast_to(0.0 if point is None else point, dim)
    if found not in SAMPLERS.values():
        if target is not None:
            raise InputError(f"--target does not apply to {algorithm}, which has its own")
        own = configured(found, algorithm, dim, settings)
        return own, None if point is None and hasattr(own, "draw_start") else position

    density = function(target or "normal", "target", TARGETS)
    if isinstance(density, bea.Model):
        like = parameter_shapes(density)
        dim = len(entry_names(like))
        if np.size(point) not in (1, dim):
            raise InputError(f"start has {np.size(point)} numbers, but the model has {dim}")
        position = None if point is None else shaped(np.broadcast_to(point, dim), like)  # type: ignore[assignment]
    elif found is bea.single_chain:
        raise InputError("single-chain needs a prior: give --target FILE.py:NAME of a bea.Model")
    values.check_names(found, settings, f"constant of {algorithm}:", "log_density", "model")
    if found is bea.random_walk:
        settings.setdefault("scale", 2.38 / dim**0.5)
        if position is None:
            raise InputError("give the random walk a --start")
    return found(density, **settings), position


def is_strategy(found: Any, algorithm: str, dim: int | None, constants: list[str] | None) -> bool:
    if found in SAMPLERS.values() or found in STRATEGIES.values():
        return found in STRATEGIES.values()
    return hasattr(configured(found, algorithm, dim, values.constants(constants)), "ask")
