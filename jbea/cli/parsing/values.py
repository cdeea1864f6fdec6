"""Numbers, points and NAME=VALUE pairs as they are typed."""

import inspect
import re
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from jbea.core import limits
from jbea.results import Document, Function, InputError, Json, count, one_of


def number(text: str, what: str) -> float:
    try:
        return float(Fraction(text)) if "/" in text else float(text)
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{what} must be a number, got {text!r}") from None


def point(text: str | None, what: str) -> Json:
    """One number, or a list of them."""
    if text is None:
        return None
    numbers = [number(part, what) for part in re.split(r"\s*,\s*|\s+", text.strip("[]() "))]
    return numbers if len(numbers) > 1 else numbers[0]


def spaced(text: str, name: str, whole: bool) -> list[Json]:
    """`A,B,C`, `LOW:HIGH:COUNT` or `LOW:HIGH:COUNT:log`. With `whole`, a range is rounded."""
    what, parts = f"a value of {name}", [part.strip() for part in text.split(":")]
    if len(parts) == 1:
        listed = np.atleast_1d(point(text, what)).tolist()
        return [count(name, entry) for entry in listed] if whole else listed
    if len(parts) < 3 or parts[3:] not in ([], ["log"]):
        raise InputError(f"--over takes NAME=LOW:HIGH:COUNT, with :log if wanted; got {text!r}")
    low, high, size = (number(part, what) for part in parts[:3])
    if not np.isfinite([low, high]).all() or (parts[3:] and min(low, high) <= 0):
        raise InputError(f"the ends of {name} must be finite, and positive for :log")
    space = np.geomspace if parts[3:] else np.linspace
    grid = space(low, high, count(f"the count of {name}", size, most=limits.POINTS)).tolist()
    return [round(x) if whole else float(f"{x:.12g}") for x in grid]


def value(text: str) -> Json:
    """True, false, a whole number, a `point`, or else the text itself."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"[+-]?\d{1,18}", text):
        return int(text)
    try:
        return point(text, "")
    except InputError:
        return text


def pairs(texts: Iterable[str] | None, what: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts or ():
        name, equals, content = (part.strip() for part in text.partition("="))
        if not (name and equals and content):
            raise InputError(f"{what} takes NAME=VALUE, got {text!r}")
        if name in found:
            raise InputError(f"{what} gives {name} twice")
        found[name] = content
    return found


def constants(texts: Iterable[str] | None, what: str = "--set") -> Document:
    return {name.replace("-", "_"): value(text) for name, text in pairs(texts, what).items()}


def check_names(make: Function, given: Iterable[str], what: str, *hidden: str) -> None:
    """Refuses a name that is no parameter of `make`, and lists those that are."""
    parameters = inspect.signature(make).parameters.values()
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        for name in given:
            one_of(what, name, (p.name for p in parameters if p.name not in hidden))
