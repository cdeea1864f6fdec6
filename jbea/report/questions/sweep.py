"""The result of `jbea.sweep`."""

import itertools

import numpy as np

from jbea.report.layout import (
    COLOURS,
    Answer,
    Figure,
    Table,
    band,
    brief,
    literal,
    show,
    subject,
    unit,
)
from jbea.results import Document


def _measured(document: Document, point: Document) -> Document | None:
    found: Document | None = point["rate"] or point["mean"]
    if not found or document["settings"]["per"] == "generation":
        return found
    return {name: np.divide(x, point["evaluations"]).tolist() for name, x in found.items()}


def answer(document: Document) -> Answer | None:
    measured = [(found, p) for p in document["points"] if (found := _measured(document, p))]
    if not measured:
        return None
    least = document["settings"].get("observable") == "mixing_time"
    found, point = (min if least else max)(measured, key=lambda pair: pair[0]["value"])
    where = ", ".join(f"{name} = {show(value)}" for name, value in point["constants"].items())
    headline = f"{'Least' if least else 'Greatest'} at {where}"
    return Answer(headline, f"{unit(document['settings'])}: {brief(found)}")


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings = document["settings"]
    rows = [
        (*map(show, point["constants"].values()), show(_measured(document, point)), point["status"])
        for point in document["points"]
    ]
    title = f"Sweep of {subject(settings, sized='dim' not in settings['over'])}"
    return title, [Table(rows, (*settings["over"], unit(document["settings"]), "status"))]


def draw(document: Document, figure: Figure) -> None:
    """The name with the most values runs along the axis, and the others make the lines."""
    from matplotlib import colormaps

    over, axes = document["settings"]["over"], figure.subplots()
    along = max(over, key=lambda name: len(over[name]))
    lines: dict[str, list[Document]] = {}
    for point in document["points"]:
        rest = (f"{n} = {show(v)}" for n, v in point["constants"].items() if n != along)
        lines.setdefault(", ".join(rest) or "mean and 95% interval", []).append(point)
    many = len(lines) > len(COLOURS)
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(lines))) if many else COLOURS
    styles = zip(lines.items(), colours, itertools.cycle("osD^v"), strict=False)
    for index, ((label, points), colour, marker) in enumerate(styles):
        x = np.array([point["constants"][along] for point in points], float)
        x = x if x.ndim == 1 else np.arange(len(x))
        order = np.argsort(x)
        found = [_measured(document, points[i]) for i in order]
        label = literal(label) if index % -(-len(lines) // 8) == 0 else ""
        band(axes, x[order], found, label, colour, marker=marker, markersize=3)
        failed = x[[point["status"] != "ok" for point in points]]
        axes.plot(
            failed, 0.02 + 0 * failed, "x", color=colour, transform=axes.get_xaxis_transform()
        )
    if any(point["status"] != "ok" for point in document["points"]):
        axes.plot([], [], "kx", label="no number here")
    scale = (
        "log" if x.min() > 0 and x.max() > 30 * x.min() and np.median(x) < x.max() / 4 else "linear"
    )
    axes.set(xlabel=literal(along), ylabel=literal(unit(document["settings"])), xscale=scale)
    axes.legend(frameon=False)
