"""The result of `jbea.geometric_rate`."""

import math

from jbea.report.layout import BLUE, ORANGE, Answer, Axes, Figure, Table, show, subject
from jbea.results import Document


def _ends(document: Document) -> tuple[float, float]:
    upper = document["at_most"]
    return document["at_least"]["interval"][0], upper["interval"][1] if upper else 1.0


def bracket(document: Document) -> str:
    """Rounded outward, to show two digits of the distance from 1."""
    if not document.get("at_least"):
        return ""
    low, high = _ends(document)
    digits = max(2 - math.floor(math.log10(max(1 - (high if high < 1 else low), 1e-12))), 3)
    low, high = math.floor(low * 10**digits), math.ceil(high * 10**digits)
    first, second = (f"{end / 10**digits:.{digits}f}" for end in (low, high))
    if document["at_most"]:
        return f"{first} to {second}"
    return f"at least {first}" if document["reversible"] else f"about {first} or more"


def answer(document: Document) -> Answer | None:
    detail = "The factor by which each step shrinks the distance from the target, in the limit."
    return Answer(f"A rate of {rate}", detail) if (rate := bracket(document)) else None


def blocks(document: Document) -> tuple[str, list[Table]]:
    rows = [("geometric rate", bracket(document) or "none")]
    if document["at_least"]:
        lower = "at least" if document["reversible"] else "an estimate"
        rows += [(lower, show(document["at_least"])), ("at most", show(document["at_most"]))]
    limits = [(name, show(limit)) for name, limit in document["limits"].items()]
    tables = [Table(rows)] + [Table(limits, ("limit from above", ""))] * bool(limits)
    return f"Geometric rate of {subject(document['settings'])}", tables


def draw_bracket(document: Document, axes: Axes) -> None:
    rows = {"the slowest function found": document["at_least"]} | document["limits"]
    axes.axvspan(*_ends(document), color="grey", alpha=0.25, linewidth=0)
    for row, (name, found) in enumerate(rows.items()):
        colour = ORANGE if row else BLUE
        axes.plot(found["interval"], [row, row], color=colour)
        axes.plot(found["value"], row, "<" if row else ">", color=colour)
        axes.text(0.02, row - 0.2, name, color="#333", transform=axes.get_yaxis_transform())
    axes.set_title(f"the bracket: {bracket(document)}", fontsize="medium")
    axes.set(xlabel="factor for one step", ylabel="limits, with 95% intervals", yticks=[])
    axes.set(ylim=(len(rows) - 0.5, -0.7), xlim=(None, 1))


def draw(document: Document, figure: Figure) -> None:
    if document["at_least"]:
        draw_bracket(document, figure.subplots())
