"""What text, figures and pages are made of: a `View` of a result, and the formats of numbers."""

import abc
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np

from jbea.results import Document, Estimate, Json, PyTree, Result, rounded
from jbea.results.result import plain
from jbea.results.revival import is_estimate, with_estimates

if TYPE_CHECKING:  # matplotlib loads only when something is drawn
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
else:
    Axes = Figure = object

R = TypeVar("R", bound=Result)

# Okabe and Ito's palette, which the colour-blind can tell apart.
COLOURS = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7"
BLUE, ORANGE = COLOURS[:2]

_LABELS = ("name", "built_in")
_LEADING = 6  # entries that an answer or a list shows


class Answer(NamedTuple):
    """What a page leads with, and a line that qualifies it."""

    headline: str
    detail: str = ""


class Table(NamedTuple):
    """Cells of text. A table with no rows is not shown."""

    rows: Sequence[tuple[str, ...]]
    header: tuple[str, ...] = ()
    answers: bool = False  # whether it only holds the answer, which a page has led with


class View(abc.ABC, Generic[R]):
    """How one kind of result is shown."""

    def __init__(self, result: R) -> None:
        self.result = result
        self.settings: Document = plain(result.settings)

    @abc.abstractmethod
    def title(self) -> str: ...

    @abc.abstractmethod
    def answer(self) -> Answer | None:
        """None if the run supports none."""

    @abc.abstractmethod
    def tables(self) -> list[Table]: ...

    def draw(self, figure: Figure) -> None:
        """Adds axes to the figure, if there is something to draw."""
        return None

    def main_panel(self) -> int:
        """The number of the panel that is drawn if there is room for only one."""
        return 0

    def further_figures(self) -> dict[str, Callable[[Figure], None]]:
        """By name, what draws each figure that a page has after the first."""
        return {}

    def appendices(self) -> dict[str, Table]:
        """By their titles, long tables that only a page has."""
        return {}

    def evidence(self) -> dict[str, PyTree]:
        """Further facts, which only a page lists."""
        return {}

    def parts(self) -> dict[str, Result]:
        """The results that this one rests on."""
        return {}

    def listed(self, settings: Document) -> Document:
        """The settings, as a page lists them."""
        return settings


def show(value: PyTree) -> str:
    """Any field of a result, or entry of a document, on one line."""
    return _line(plain(value))


def _line(value: Json) -> str:
    if is_estimate(value):
        if isinstance(value["value"], list):
            return f"{_line(value['value'])} +- {_line(value['stderr'])}"
        return str(with_estimates(value))
    if isinstance(value, dict):
        shown = [f"{name}={_line(entry)}" for name, entry in value.items() if name not in _LABELS]
        return f"{value.get('name', '')}({', '.join(shown)})".removesuffix("()")
    if isinstance(value, list):
        more = ", ..." if len(value) > _LEADING else ""
        return f"[{', '.join(map(_line, value[:_LEADING]))}{more}]"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.4g}"
    return "none" if value is None else str(value)


def brief(value: PyTree) -> str:
    """As `show`, without an estimate's interval."""
    return show(value).partition(" (95%")[0] if isinstance(value, Estimate) else show(value)


def listing(parts: Sequence[str]) -> str:
    """The first few, one on each line."""
    more = f"\nand {len(parts) - _LEADING:,} more" if len(parts) > _LEADING else ""
    return "\n".join(parts[:_LEADING]) + more


def plus_minus(name: str, estimate: Estimate) -> str:
    return f"{name} = {rounded(estimate.value, estimate.stderr)} +- {estimate.stderr:.2g}"


def printable(line: str) -> str:
    """Without control characters, which a terminal would obey and a font lacks."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def literal(text: str) -> str:
    """Users' text for a plot, where matplotlib would read mathematics between dollar signs."""
    return printable(text).replace("$", r"\$")


def floats(numbers: PyTree) -> np.ndarray:
    """With NaN for whatever is not finite, so that a new result is shown as its saved copy is."""
    array = np.array(numbers, float)
    return np.where(np.isfinite(array), array, np.nan)


def by_entry(name: str, arrays: Sequence[PyTree]) -> dict[str, list[float]]:
    """The numbers that arrays of one shape have at each index, by a name such as `beta[2]`."""
    stacked = floats(arrays)
    return {
        name + (str(list(index)) if index else ""): stacked[:, *index].tolist()
        for index in np.ndindex(stacked.shape[1:])
    }


def entries(name: str, estimate: Estimate) -> dict[str, Estimate]:
    """An estimate of an array, as an estimate of each entry."""
    parts = by_entry(name, [estimate.value, estimate.stderr, *estimate.interval])
    return {
        entry: Estimate(value, stderr, (low, high))
        for entry, (value, stderr, low, high) in parts.items()
    }


def band(
    axes: Axes,
    x: PyTree,
    estimates: Sequence[Estimate | None],
    label: str,
    color: str = BLUE,
    **style: Json,
) -> None:
    """Estimates as a line inside their intervals. None leaves a gap."""
    gap = (math.nan, math.nan, math.nan)
    value, low, high = floats([(e.value, *e.interval) if e else gap for e in estimates]).T
    axes.fill_between(x, low, high, color=color, alpha=0.3, linewidth=0)
    axes.plot(x, value, color=color, label=label, **style)
