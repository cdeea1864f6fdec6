"""The argument `checkpoint`, for any function that is written in terms of ensembles."""

import functools
import hashlib
import inspect
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import jax

from jbea.engine import journal
from jbea.engine.blocks import numbered
from jbea.engine.checkpoint import Store
from jbea.engine.draws import seed_of
from jbea.engine.precision import float_type
from jbea.engine.pytree import LISTED, describe
from jbea.results.result import Result, plain

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Incomplete(Result):
    """An interrupted analysis that had no number yet."""

    question = "incomplete"


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for field, entry in value.items():
            yield from _flattened(f"{name}.{field}", entry)
    else:
        yield name, value


def _settings(function: str, arguments: dict[str, Any]) -> dict[str, Any]:
    found = {
        "question": function,
        "seed": seed_of(arguments.pop("key")),
        "dtype": float_type(arguments.pop("dtype", None)),
        "platform": jax.local_devices()[0].platform,
        "devices": jax.local_device_count(),
        "processes": jax.process_count(),
    }
    for name, value in arguments.items():
        found.update(_flattened(name, plain(describe(value))))
        if large := [x for x in jax.tree.leaves(value) if getattr(x, "size", 0) > LISTED]:
            content = b"".join(x.tobytes() for x in numbered(large).values())
            found[f"the hash of the arrays in {name}"] = hashlib.sha256(content).hexdigest()[:16]
    return json.loads(json.dumps(found, default=str))


def resumable(function: Callable[P, R]) -> Callable[P, R]:
    """Acts on the function's argument `checkpoint`."""

    @functools.wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> Any:
        if options.get("checkpoint") is None:
            return function(*args, **options)
        bound = inspect.signature(function).bind(*args, **options)
        bound.apply_defaults()
        folder, _ = bound.arguments.pop("checkpoint"), bound.arguments.pop("progress")
        settings = _settings(function.__name__, bound.arguments)
        with journal.keeping(Store(folder, settings)):
            try:
                return function(*args, **options)
            except journal.Interrupted as stop:
                return Incomplete(status="incomplete", message=stop.message, settings=settings)

    return call
