"""A NumPyro model's data, in its arguments or its closure, in a form that JAX can compute with."""

import copy
import dis
import functools
import sysconfig
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType

import numpy as np

from jbea.core.adapters.peers import is_numpyro_model, library_of
from jbea.core.adapters.probing import member
from jbea.results import Function, PyTree

_INSTALLED = tuple(map(sysconfig.get_path, ("stdlib", "purelib")))  # their code holds no data


def call(model: Function, args: PyTree, kwargs: PyTree) -> PyTree:
    """Calls the model on new views of its NumPy arrays.

    While anything holds JAX's conversion of an array, JAX reuses it in any precision. So after
    NUTS has run in float32, the same array would be rounded here, or be refused for its type.
    """
    model, args, kwargs = _Converted(_viewed).of((model, args, kwargs))
    return model(*args, **kwargs)


def without_pandas(model: Function, args: PyTree, kwargs: PyTree) -> PyTree:
    """Returns all three with arrays for pandas' objects, or None if they hold no such object."""
    given = model, args, kwargs
    found = _Converted(_as_arrays).of(given)
    return None if found is given else found


def _viewed(x: PyTree) -> PyTree:
    return x.view() if isinstance(x, np.ndarray) else x


def _as_arrays(x: PyTree) -> PyTree:
    if library_of(x) != "pandas" or member(type(x), "to_numpy") is None:
        return x
    return np.asarray(x) if member(x, "columns") is None else _Table(x)


class _Table:
    """A data frame whose columns are arrays."""

    def __init__(self, frame: PyTree) -> None:
        self._frame = frame

    def __len__(self) -> int:
        return len(self._frame)

    def __getitem__(self, columns: PyTree) -> np.ndarray:
        return np.array(self._frame[columns])

    def __getattr__(self, name: str) -> PyTree:
        if name.startswith("_") or (found := member(self._frame, name)) is None:
            raise AttributeError(f"the data frame has no attribute {name!r}")
        return self[name] if name in self._frame.columns else found


class _Converted:
    """Converts the data in plain containers, and those that functions read from around them.

    The user's objects are never changed. One that holds nothing to convert is not copied.
    """

    def __init__(self, convert: Function) -> None:
        self._convert = convert
        self._seen: dict[int, tuple[PyTree, PyTree]] = {}

    def of(self, x: PyTree) -> PyTree:
        if id(x) not in self._seen:
            self._seen[id(x)] = x, x  # which ends a cycle
            self._seen[id(x)] = x, self._new(x)
        return self._seen[id(x)][1]

    def _new(self, x: PyTree) -> PyTree:
        if type(x) in (tuple, list):
            entries = list(map(self.of, x))
            return x if all(a is b for a, b in zip(x, entries, strict=True)) else type(x)(entries)
        if type(x) is dict:
            changes = self._changes(x)
            return x | changes if changes else x
        if isinstance(x, functools.partial):
            function, args, kwargs = new = self.of(old := (x.func, x.args, x.keywords))
            return x if new is old else functools.partial(function, *args, **kwargs)
        if isinstance(x, FunctionType):
            return x if x.__code__.co_filename.startswith(_INSTALLED) else self._function(x)
        if is_numpyro_model(x) and (changes := self._changes(dict(vars(x)))):  # a handler
            vars(x := copy.copy(x)).update(changes)
            return x
        return self._convert(x)

    def _changes(self, entries: dict[PyTree, PyTree]) -> dict[PyTree, PyTree]:
        return {name: new for name, old in entries.items() if (new := self.of(old)) is not old}

    def _function(self, old: FunctionType) -> FunctionType:
        """One that assigns to a global must keep its own globals."""
        steps = [step for code in _codes(old.__code__) for step in dis.get_instructions(code)]
        read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        if any(step.opname == "STORE_GLOBAL" for step in steps):
            read = set()
        names = self._changes({name: old.__globals__.get(name) for name in read})
        cells = old.__closure__ or ()
        held = self._changes({n: cell.cell_contents for n, cell in enumerate(cells) if _full(cell)})
        defaults = self.of(own := (old.__defaults__, old.__kwdefaults__))
        if not (names or held or defaults is not own):
            return old
        closure = tuple(CellType(held[n]) if n in held else cell for n, cell in enumerate(cells))
        scope = old.__globals__ | names if names else old.__globals__
        new = FunctionType(old.__code__, scope, old.__name__, defaults[0], closure)
        new.__kwdefaults__ = defaults[1]
        vars(new).update(vars(old))
        return new


def _codes(code: CodeType) -> Iterator[CodeType]:
    """Yields the code of a function, and of those that are defined in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _full(cell: CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:  # the variable has no value yet
        return False
    return True
