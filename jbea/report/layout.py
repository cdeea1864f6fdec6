"""What text, figures and pages are made of. Each question has a module with `blocks` and `draw`."""

import importlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jbea.results.estimate import Estimate

Document = dict[str, Any]

# Okabe and Ito's palette, which the colour-blind can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7"

_MODULES = {name: name for name in ("ergodicity", "fit", "mixing", "rate", "run", "sample")}


class Table(NamedTuple):
    rows: Sequence[tuple[str, ...]]
    header: tuple[str, ...] = ()


def module_for(document: Document) -> Any:
    return importlib.import_module(f"jbea.report.{_MODULES.get(document['question'], 'fields')}")


def is_estimate(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"value", "stderr", "interval"}


def show(value: Any) -> str:
    """Any entry of a document, on one line."""
    if is_estimate(value):
        if isinstance(value["value"], list):
            return f"{show(value['value'])} +- {show(value['stderr'])}"
        numbers = (value["value"], value["stderr"], *value["interval"])
        centre, stderr, low, high = (math.nan if x is None else x for x in numbers)
        return str(Estimate(centre, stderr, (low, high)))
    if isinstance(value, dict):
        shown = [f"{name}={show(entry)}" for name, entry in value.items() if name != "name"]
        return f"{value.get('name', '')}({', '.join(shown)})".removesuffix("()")
    if isinstance(value, list):
        return "[" + ", ".join([*map(show, value[:6]), *["..."] * (len(value) > 6)]) + "]"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return "none" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def literal(text: str) -> str:
    """Users' text for a plot, where matplotlib would read mathematics between dollar signs."""
    return text.replace("$", r"\$")


def entries(name: str, estimate: Document) -> list[tuple[str, list[Any]]]:
    """An estimate entry by entry: a name such as `beta[2]`, then value, stderr, low and high."""
    parts = np.array([estimate["value"], estimate["stderr"], *estimate["interval"]], object)
    return [
        (name + (str(list(index)) if index else ""), parts[:, *index].tolist())
        for index in np.ndindex(parts.shape[1:])
    ]


def band(axes: Any, x: Any, estimates: Sequence[Document], label: str, **style: Any) -> None:
    """Estimates as a line inside their intervals."""
    low, high = np.array([estimate["interval"] for estimate in estimates], float).T
    axes.fill_between(x, low, high, color=BLUE, alpha=0.3, linewidth=0)
    axes.plot(x, [estimate["value"] for estimate in estimates], color=BLUE, label=label, **style)
