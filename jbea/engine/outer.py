"""The numbers that a function reads from outside itself. Compiled code holds copies of them."""

import contextlib
import dis
import inspect
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np


def outer_numbers(function: Any) -> tuple[Any, ...]:
    """Differs once a global or an enclosing variable of a plain function has another value.

    Whole numbers in containers, and variables that the function assigns, do not count: they are
    more likely its own tally of calls.
    """
    return tuple(_of_function(function, set())) if inspect.isfunction(function) else ()


def _instructions(code: Any) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _instructions(inner)


def _of_function(function: Any, seen: set[int]) -> Iterator[Any]:
    seen.add(id(function))
    steps, scope = list(_instructions(function.__code__)), function.__globals__
    read = {s.argval: scope.get(s.argval) for s in steps if s.opname == "LOAD_GLOBAL"}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            read[name] = cell.cell_contents
    assigned = {s.argval for s in steps if s.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    for name, value in read.items():
        if name in assigned:
            continue
        if isinstance(value, int | str):
            yield value
        elif inspect.isfunction(value):
            yield value
            if value.__globals__ is scope and id(value) not in seen:
                yield from _of_function(value, seen)
        else:
            yield from _of_data(value, seen)


def _of_data(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, float):
        yield value.hex()
    elif isinstance(value, np.generic | np.ndarray):
        yield hash(value.tobytes())
    elif isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer):
        if not value.is_deleted():
            keyed = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
            with jax.ensure_compile_time_eval():
                numbers = jax.random.key_data(value) if keyed else value
            yield hash(np.asarray(numbers.addressable_data(0)).tobytes())
    elif isinstance(value, dict | list | tuple) and id(value) not in seen:
        seen.add(id(value))
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _of_data(entry, seen)
