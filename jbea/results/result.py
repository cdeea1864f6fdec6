"""The base of every result, and its JSON document."""

import abc
import dataclasses
import json
import math
import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1
UNSAVED = {"saved": False}  # metadata of a field that stays out of the document


def _versions() -> dict[str, str]:
    loaded = [name for name in ("jbea", "jax", "jaxlib", "numpy") if name in sys.modules]
    return {"python": platform.python_version()} | {
        name: sys.modules[name].__version__ for name in loaded
    }


class Displayed(abc.ABC):
    """Text, JSON, HTML and figures are all made from `to_dict()`."""

    @abc.abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def to_json(self) -> str:
        """What `--json` prints."""
        return json.dumps(self.to_dict(), allow_nan=False)

    def plot(self, path: str | Path | None = None) -> "Figure":
        """A matplotlib figure of the result, saved to `path` if one is given."""
        from jbea.report.figure import plot

        return plot(self.to_dict(), path)

    def __repr__(self) -> str:
        from jbea.report.text import text

        return text(self.to_dict())

    def _repr_html_(self) -> str:
        from jbea.report.page import fragment

        return fragment(self.to_dict())


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(Displayed):
    """An answer, with what is needed to trust it and to repeat it.

    Attributes:
        status: `"ok"`, or the name of what went wrong.
        message: What was seen, and what to try.
        nature: Whether the answer is `"exact"`, a `"bound"`, an `"estimate"`, a `"heuristic"` or
            an `"assumption"`.
        settings: The arguments, with every default filled in.
        versions: Of Python, jbea, JAX and NumPy.
    """

    question: ClassVar[str]

    status: str = "ok"
    message: str = ""
    nature: str = "estimate"
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=_versions)

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain data, with None for a number that is not finite."""
        return {"format": FORMAT, "question": self.question} | _fields(self)


def _fields(value: Any) -> dict[str, Any]:
    saved = (f.name for f in dataclasses.fields(value) if f.metadata.get("saved", True))
    return {name: plain(getattr(value, name)) for name in saved}


def plain(value: Any) -> Any:
    """`value` in the types of strict JSON."""
    if isinstance(value, Result):
        return {"question": value.question} | _fields(value)
    if dataclasses.is_dataclass(value):
        return _fields(value)
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, Mapping):
        return {str(name): plain(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if hasattr(value, "__array__"):
        return plain(np.asarray(value).tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
