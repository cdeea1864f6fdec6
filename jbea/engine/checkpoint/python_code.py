"""Digests of a user's Python code, and of the constants that it reads.

They serve where a trace cannot: it does not show a callback, and it changes with the version of
JAX. They do not see a file or a compiled library that the code uses, so equal digests are not
enough. But different ones show an edit that no stored step may happen to meet.
"""

import functools
import hashlib
import logging
import numbers
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType

import jax
import numpy as np

from jbea.core.adapters.probing import member, unwrapped
from jbea.engine.blocks import numbered

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_MOST_OBJECTS = 10_000  # far more than a model holds; it bounds a walk through a whole library
_DEEPEST = 8  # containers in one another


def code_digests(root: object) -> set[int]:
    """One for each function, variable and attribute of the user's that `root` leads to."""
    digests, seen = set(), dict[int, object]()
    pending = [root]
    while pending and len(seen) < _MOST_OBJECTS:
        owner = unwrapped(pending.pop(0))
        if id(owner) in seen or isinstance(owner, ModuleType | logging.Logger):
            continue
        seen[id(owner)] = owner
        title = member(owner, "__qualname__") if callable(owner) else None
        title = title if isinstance(title, str) else type(owner).__qualname__
        for name, value in _variables(owner):
            content = _content(value, pending)
            if not _is_ours(owner):  # whose layout changes with each release
                digest = hashlib.sha256(f"{title}.{name}=".encode() + content).digest()
                digests.add(int.from_bytes(digest[:7]))
    return digests


def _is_ours(owner: object) -> bool:
    kind = owner if isinstance(owner, FunctionType | type) else type(owner)
    return str(kind.__module__).startswith("jbea.")


def _variables(owner: object) -> Iterator[tuple[str, object]]:
    if isinstance(owner, FunctionType):
        yield from _read_by(owner)
    elif isinstance(owner, type):
        for base in owner.__mro__:
            if _is_users(sys.modules.get(base.__module__)):
                yield from ((n, x) for n, x in vars(base).items() if n[:2] != "__" or callable(x))
    elif isinstance(owner, MethodType):
        yield "method", (owner.__func__, owner.__self__)
    elif isinstance(owner, functools.partial):
        yield "call", (owner.func, owner.args, owner.keywords)
    elif isinstance(owner, property):
        yield "getter", owner.fget
    elif isinstance(owner, staticmethod | classmethod):
        yield "function", owner.__func__
    else:
        attributes = member(owner, "__dict__")
        yield from list(attributes.items()) if isinstance(attributes, dict) else ()
        yield "class", type(owner)
        if isinstance(owner, tuple | list):
            yield "entries", tuple(owner)


def _read_by(function: FunctionType) -> Iterator[tuple[str, object]]:
    """A library's function counts only for what it encloses, which may be the user's."""
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # the variable has no value yet
            continue
    if _in_library(function) or _is_ours(function):
        return
    yield "code", (code, function.__defaults__, function.__kwdefaults__)
    names = sorted(_names_in(code))
    for name in (name for name in names if name in function.__globals__):
        value = function.__globals__[name]
        yield name, value
        if isinstance(value, ModuleType) and _is_users(value):
            yield from ((f"{name}.{n}", vars(value)[n]) for n in names if n in vars(value))


def _in_library(function: FunctionType) -> bool:
    return function.__code__.co_filename.startswith((*_LIBRARIES, "<frozen"))


def _is_users(module: ModuleType | None) -> bool:
    """A notebook has no file, and a file that was only executed has no module."""
    if module is None or module.__name__ == "__main__":
        return True
    file = vars(module).get("__file__") or ""
    library = file.startswith(_LIBRARIES) or module.__name__.partition(".")[0] == "jbea"
    return module.__name__ not in sys.builtin_module_names and not library


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _content(value: object, pending: list[object], depth: int = 0) -> bytes:
    """Plain data as bytes. Anything else is left to `pending`."""

    def inner(entry: object) -> bytes:
        return _content(entry, pending, depth + 1) if depth < _DEEPEST else b""

    if isinstance(value, numbers.Number | str | bytes | PurePath | None):
        return repr(value).encode()
    if isinstance(value, jax.core.Tracer) or (isinstance(value, jax.Array) and value.is_deleted()):
        return b""  # left behind by a trace or a donation, and so no longer read
    if isinstance(value, np.ndarray | jax.Array):
        array = numbered(value)["0"]
        return inner(array.tolist()) if array.dtype == object else array.tobytes()
    if isinstance(value, CodeType):
        return inner((value.co_code, value.co_names, value.co_consts))
    if isinstance(value, dict):
        return inner(list(value.items()))
    if isinstance(value, set | frozenset):
        return b",".join(sorted(map(inner, value)))
    if type(value) in (list, tuple):
        assert isinstance(value, list | tuple)
        return b",".join(map(inner, value))
    pending.append(value)
    return b""
