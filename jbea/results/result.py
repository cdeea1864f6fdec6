"""The base of every result, and its JSON document."""

import abc
import dataclasses
import functools
import json
import math
import operator
import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, TypeVar, dataclass_transform

import numpy as np

from jbea.results.aliases import AnyArray, Document, Json, Named, PyTree
from jbea.results.status import Status

if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")

FORMAT = 1
UNSAVED = {"saved": False}  # metadata of a field that stays out of the document


def _versions() -> dict[str, str]:
    loaded = [name for name in ("jbea", "jax", "jaxlib", "numpy") if name in sys.modules]
    versions: dict[str, str] = {name: sys.modules[name].__version__ for name in loaded}
    return {"python": platform.python_version(), **versions, "processor": _processor()}


@functools.cache
def _processor() -> str:
    """Its family and its widest instructions, which decide how it rounds."""
    config: PyTree = np.show_config("dicts")
    instructions = config.get("SIMD Extensions", {}).get("found", [])
    return " ".join([platform.machine(), *instructions[-1:]])


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def result(cls: type[T]) -> type[T]:
    """Makes a class of results a frozen dataclass that keeps the display of `Result`."""
    return dataclass(frozen=True, kw_only=True, repr=False, eq=False)(cls)


class Fault(NamedTuple):
    """Why there is no number: the status and the message of a result."""

    status: Status
    message: str


class Display(Protocol):
    def text(self, result: "Result") -> str: ...

    def html(self, result: "Result") -> str: ...

    def figure(
        self, result: "Result", path: str | Path | None, ax: PyTree, kind: str | None
    ) -> "Figure": ...

    def columns(self, result: "Result") -> dict[str, list[Json]]: ...

    def write_csv(self, columns: dict[str, list[Json]], path: str | Path) -> None: ...


class Displayed(abc.ABC):
    """A result, new or saved, which shows itself as JSON, text, HTML, a table and a figure."""

    _display: ClassVar[Display]  # the package sets it as it loads, since `report` lies above this

    @abc.abstractmethod
    def to_dict(self) -> Document: ...

    @abc.abstractmethod
    def _typed(self) -> "Result":
        """What the text, the HTML and the figure are made from."""

    def to_json(self) -> str:
        """What `--json` prints."""
        return json.dumps(self.to_dict(), allow_nan=False)

    def plot(
        self, path: str | Path | None = None, *, ax: PyTree = None, kind: str | None = None
    ) -> "Figure":
        """Returns a matplotlib figure of the result, and saves it to `path` if one is given.

        Args:
            ax: Axes of your own figure to draw the main panel into, or a list of axes for the
                first panels. Your figure is then the one that is returned.
            kind: For a result that has further figures, the name of one.
        """
        return self._display.figure(self._typed(), path, ax, kind)

    def columns(self) -> dict[str, list[Json]]:
        """Returns a tidy table, as `pandas.DataFrame` takes it, with NaN for a missing number."""
        return self._display.columns(self._typed())

    def to_csv(self, path: str | Path) -> None:
        """Writes `columns()`."""
        self._display.write_csv(self.columns(), path)

    def __repr__(self) -> str:
        return self._display.text(self._typed())

    def _repr_html_(self) -> str:
        return self._display.html(self._typed())


@result
class Result(Displayed):
    """An answer, with what is needed to trust it and to repeat it.

    Attributes:
        status: A `Status`: `"ok"`, or the name of what went wrong.
        message: What was seen, and what to try.
        nature: Whether the answer is `"exact"`, a `"bound"`, an `"estimate"`, a `"heuristic"` or
            an `"assumption"`.
        settings: The arguments, with every default filled in.
        versions: Of Python, jbea, JAX and NumPy, and the kind of processor.
    """

    question: ClassVar[str]

    status: Status = Status.OK
    message: str = ""
    nature: str = "estimate"
    settings: Document = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=_versions)

    def to_dict(self) -> Document:
        """The fields as plain data, with None for a number that is not finite."""
        return {"format": FORMAT, "question": self.question} | _fields(self)

    def _typed(self) -> "Result":
        return self


def _fields(value: PyTree) -> Document:
    saved = (f.name for f in dataclasses.fields(value) if f.metadata.get("saved", True))
    return {name: plain(operator.attrgetter(name)(value)) for name in saved}


def plain(value: PyTree) -> Json:
    """`value` in the types of strict JSON."""
    if isinstance(value, Result):
        return {"question": value.question} | _fields(value)
    if dataclasses.is_dataclass(value):
        return _fields(value)
    if isinstance(value, Status):
        return value.value
    if isinstance(value, Named):
        return plain(value._asdict())
    if isinstance(value, Mapping):
        return {str(name): plain(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, AnyArray):
        return plain(np.asarray(value).tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
