"""How bad input is refused."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np

from jbea.results.aliases import AnyArray

T = TypeVar("T")


class InputError(ValueError):
    """An argument, a file or a user's function cannot be used. The message is one line."""


class BatchingWarning(UserWarning):
    """The chains-last path could not run a kernel, and `jax.vmap` runs it instead."""


def first_line(error: BaseException) -> str:
    """Somebody else's exception, short enough to quote."""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def count(name: str, value: object, least: int = 1, most: int = 2**31 - 1) -> int:
    """`value` as an int. A whole float, such as 1e5, will do."""
    if isinstance(value, AnyArray) and np.ndim(value) == 0:
        value = np.asarray(value).item()
    if isinstance(value, bool) or not isinstance(value, int | float) or value % 1 or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}")
    if value > most:
        raise InputError(f"{name} must be at most {most:,}, got {int(value):,}")
    return int(value)


def one_of(what: str, name: object, known: Iterable[str]) -> str:
    known = list(known)
    if name not in known:
        raise InputError(f"unknown {what} {name!r}; known: {', '.join(known) or 'none'}")
    return str(name)


def look_up(what: str, name: object, known: Mapping[str, T]) -> T:
    return known[one_of(what, name, known)]
