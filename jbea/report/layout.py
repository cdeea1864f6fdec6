"""What text, figures and pages are made of.

Each question has a module with `answer`, `blocks` and `draw`.
"""

import importlib
import math
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jbea.results import Document, Estimate, Json, rounded

if TYPE_CHECKING:  # matplotlib loads only when something is drawn
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
else:
    Axes = Figure = object

# Okabe and Ito's palette, which the colour-blind can tell apart.
COLOURS = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7"
BLUE, ORANGE = COLOURS[:2]

_LABELS = ("name", "built_in")
_OWN = (
    "compare ergodicity fit geometric_rate gradient minimize mixing rate run runtime sample sweep "
    "tune"
)
_AIMS = {"ess_per_gradient": "effective samples per gradient", "mixing_time": "mixing time"}
_LEADING = 6  # entries that an answer lists


class Answer(NamedTuple):
    """What a page leads with, and a line that qualifies it."""

    headline: str
    detail: str = ""


class Table(NamedTuple):
    rows: Sequence[tuple[str, ...]]
    header: tuple[str, ...] = ()
    answers: bool = False  # whether it only holds the answer, which a page has led with


def module_for(document: Document) -> ModuleType:
    name = document["question"] if document["question"] in _OWN.split() else "fields"
    return importlib.import_module(f"jbea.report.questions.{name}")


def is_estimate(value: Json) -> bool:
    return isinstance(value, dict) and value.keys() == {"value", "stderr", "interval"}


def show(value: Json) -> str:
    """Any entry of a document, on one line."""
    if is_estimate(value):
        if isinstance(value["value"], list):
            return f"{show(value['value'])} +- {show(value['stderr'])}"
        numbers = (value["value"], value["stderr"], *value["interval"])
        centre, stderr, low, high = (math.nan if x is None else x for x in numbers)
        return str(Estimate(centre, stderr, (low, high)))
    if isinstance(value, dict):
        shown = [f"{name}={show(entry)}" for name, entry in value.items() if name not in _LABELS]
        return f"{value.get('name', '')}({', '.join(shown)})".removesuffix("()")
    if isinstance(value, list):
        return "[" + ", ".join([*map(show, value[:6]), *["..."] * (len(value) > 6)]) + "]"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return "none" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def printable(line: str) -> str:
    """Without control characters, which a terminal would obey and a font lacks."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def literal(text: str) -> str:
    """Users' text for a plot, where matplotlib would read mathematics between dollar signs."""
    return printable(text).replace("$", r"\$")


def entries(name: str, estimate: Document) -> list[tuple[str, list[Json]]]:
    """An estimate entry by entry: a name such as `beta[2]`, then value, stderr, low and high."""
    parts = np.array([estimate["value"], estimate["stderr"], *estimate["interval"]], object)
    return [
        (name + (str(list(index)) if index else ""), parts[:, *index].tolist())
        for index in np.ndindex(parts.shape[1:])
    ]


def band(
    axes: Axes, x: Json, estimates: Sequence[Json], label: str, color: str = BLUE, **style: Json
) -> None:
    """Estimates as a line inside their intervals. None leaves a gap."""
    rows = [(e["value"], *e["interval"]) if e else [None] * 3 for e in estimates]
    value, low, high = np.array(rows, float).T
    axes.fill_between(x, low, high, color=color, alpha=0.3, linewidth=0)
    axes.plot(x, value, color=color, label=label, **style)


def subject(settings: Document, *, sized: bool = True) -> str:
    """What a result is about: a strategy on a function, or a kernel on its target."""
    name = settings["strategy" if "strategy" in settings else "kernel"]["name"]
    return f"{name}{problem(settings, sized=sized)}"


def problem(settings: Document, *, sized: bool = True) -> str:
    size = f" in dimension {settings['dim']}" if sized and "dim" in settings else ""
    if "strategy" in settings:
        return f" on {_function(settings['function'])}{size}"
    target = settings["kernel"].get("target")
    named = f" on {target['name']}" if isinstance(target, dict) and "name" in target else ""
    return f"{named}{size}"


def _function(described: Document) -> str:
    if described.get("noise") is None and "reevaluate" not in described:
        return show(described)
    kept = "" if described["reevaluate"] else ", kept by the parent"
    noise = "of its own" if described["noise"] is None else show(described["noise"])
    added = "additive " * bool(described.get("additive"))
    return f"{_function(described['function'])} with {added}noise {noise}{kept}"


def quantity(settings: Document) -> str:
    """What a study measures."""
    if "strategy" in settings:
        return "rate"
    return _AIMS.get(name := show(settings["observable"]), f"mean {name}")


def unit(settings: Document) -> str:
    if "targets" in settings:
        return f"expected evaluations to {min(settings['targets']):g}"
    return quantity(settings) + f" per {settings['per']}" * ("strategy" in settings)


def brief(value: Json) -> str:
    """Without an estimate's interval."""
    return show(value).partition(" (95%")[0] if is_estimate(value) else show(value)


def listing(parts: Sequence[str]) -> str:
    more = [f"and {len(parts) - _LEADING:,} more"] * (len(parts) > _LEADING)
    return "\n".join([*parts[:_LEADING], *more])


def plus_minus(name: str, value: float, stderr: float) -> str:
    return f"{name} = {rounded(value, stderr)} +- {stderr:.2g}"
