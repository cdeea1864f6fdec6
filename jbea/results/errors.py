"""How bad input is refused."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """An argument, a file or a user's function cannot be used. The message is one line."""


class BatchingWarning(UserWarning):
    """The chains-last path could not run a kernel, and `jax.vmap` runs it instead."""


def first_line(error: BaseException) -> str:
    """Somebody else's exception, short enough to quote."""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def count(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    """`value` as an int. A whole float, such as 1e5, will do."""
    if hasattr(value, "item") and getattr(value, "ndim", None) == 0:
        value = value.item()
    whole = isinstance(value, numbers.Real) and math.isfinite(value) and value == int(value)  # type: ignore[call-overload]
    if isinstance(value, bool) or not whole or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}")
    if value > most:
        raise InputError(f"{name} must be at most {most:,}, got {int(value):,}")
    return int(value)


def one_of(what: str, name: Any, known: Iterable[str]) -> str:
    known = list(known)
    if name not in known:
        raise InputError(f"unknown {what} {name!r}; known: {', '.join(known) or 'none'}")
    return name


def look_up(what: str, name: Any, known: Mapping[str, T]) -> T:
    return known[one_of(what, name, known)]
