"""The result of `jbea.sweep`."""

import itertools

import numpy as np

from jbea.report.layout import COLOURS, Figure, Table, band, literal, quantity, show, subject
from jbea.results import Document


def _measured(document: Document, point: Document) -> Document | None:
    found: Document | None = point["rate"] or point["mean"]
    if not found or document["settings"]["per"] == "generation":
        return found
    return {name: np.divide(x, point["evaluations"]).tolist() for name, x in found.items()}


def _unit(document: Document) -> str:
    settings = document["settings"]
    return str(quantity(settings) + f" per {settings['per']}" * (document["quantity"] == "rate"))


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings = document["settings"]
    rows = [
        (*map(show, point["constants"].values()), show(_measured(document, point)), point["status"])
        for point in document["points"]
    ]
    title = f"Sweep of {subject(settings, sized='dim' not in settings['over'])}"
    return title, [Table(rows, (*settings["over"], _unit(document), "status"))]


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
    axes.set(xlabel=literal(along), ylabel=literal(_unit(document)), xscale=scale)
    axes.legend(frameon=False)
