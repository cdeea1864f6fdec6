"""The time that a question may take.

Work looks at the clock between programs, so no compilation and no call of a user's function is cut
off. A measurement that sees the end coming stops early, and leaves time for its checks.
"""

import contextlib
import math
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax

from jbea.core.constants import constant
from jbea.results import InputError

if TYPE_CHECKING:
    from jbea.engine.window import Window

_MEASURING = 0.8  # the share of the limit by which measurements should have ended
_GRACE = 1.0  # seconds in which to sum up interrupted work, before that is interrupted too


class Interrupted(KeyboardInterrupt):
    """By Ctrl-C or by the time limit. `window` covers the steps of an unfinished stretch."""

    def __init__(self, steps: int = 0, window: "Window | None" = None) -> None:
        self.steps, self.window = steps, window
        place = f" after {steps:,} steps of the present ensemble" if steps else ""
        self.message = f"Interrupted{place}."


@dataclass
class Deadline:
    """Attributes:
    passed: Whether it has interrupted the work.
    shortened: Whether a measurement ended early for its sake.
    """

    limit: float
    end: float
    passed: bool = False
    shortened: bool = False


_DEADLINE: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


@contextlib.contextmanager
def limited(seconds: object) -> Iterator[Deadline | None]:
    """Yields the new deadline. Without `seconds` there is none, and that of an outer call holds."""
    if seconds is None or (isinstance(seconds, float) and seconds == math.inf):
        yield None
        return
    if jax.process_count() > 1:
        raise InputError("several processes must stop together, so they cannot take a time_limit")
    limit = float(constant("time_limit", seconds))
    token = _DEADLINE.set(deadline := Deadline(limit, time.monotonic() + limit))
    try:
        yield deadline
    finally:
        _DEADLINE.reset(token)


def is_set() -> bool:
    return _DEADLINE.get() is not None


def has_shortened() -> bool:
    """Whether a measurement has ended early for the sake of the time limit."""
    return (deadline := _DEADLINE.get()) is not None and deadline.shortened


def require(seconds: float) -> None:
    """Ends the time now, if work that cannot be cut off would take it well past its end."""
    deadline, now = _DEADLINE.get(), time.monotonic()
    if deadline and now + seconds > deadline.end + _GRACE:
        deadline.end = min(deadline.end, now)


def expires() -> bool:
    """Returns whether the time is up. The caller must then interrupt the work."""
    if (deadline := _DEADLINE.get()) is None or (now := time.monotonic()) < deadline.end:
        return False
    deadline.passed, deadline.end = True, now + _GRACE
    return True


def check() -> None:
    """Interrupts the work if the time is up."""
    if expires():
        raise Interrupted


def affordable(steps: int, seconds_each: float) -> int:
    """Returns as many of the `steps` of a measurement as there is time for."""
    if (deadline := _DEADLINE.get()) is None:
        return steps
    left = deadline.end - (1 - _MEASURING) * deadline.limit - time.monotonic()
    if deadline.passed or left < steps * seconds_each:
        deadline.shortened = True
        return 0 if deadline.passed else max(int(left / (seconds_each or 1)), 0)
    return steps
