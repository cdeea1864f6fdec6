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
from jbea.results import Document, Status

_HATCHES = "///", "...", "xxx", "\\\\\\", "---", "ooo"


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
    over = document["settings"]["over"]
    plain = all(np.ndim(values) == 1 and len(set(values)) > 1 for values in over.values())
    (_map if len(over) == 2 and plain and "dim" not in over else _lines)(document, figure)


def _scale(x: np.ndarray) -> str:
    spread = x.min() > 0 and x.max() > 30 * x.min() and np.median(x) < x.max() / 4
    return "log" if spread else "linear"


def _edges(x: np.ndarray) -> np.ndarray:
    """Of cells about these values."""
    if _scale(x) == "log":
        return np.asarray(np.exp(_edges(np.log(x / x.max()))) * x.max())
    padded = np.pad(x, 1, "reflect", reflect_type="odd")
    return np.asarray((padded[1:] + padded[:-1]) / 2)


def _map(document: Document, figure: Figure) -> None:
    """A cell for each point. One that has no number is hatched by its status."""
    from matplotlib.patches import Rectangle

    over, axes = document["settings"]["over"], figure.subplots()
    ticks = {name: np.unique(np.array(values, float)) for name, values in over.items()}
    (across, x), (up, y) = ticks.items()
    xs, ys, heights = _edges(x), _edges(y), np.full((len(y), len(x)), np.nan)
    hatches: dict[str, str] = {}
    for point in document["points"]:
        i, j = (int(np.abs(ticks[name] - point["constants"][name]).argmin()) for name in ticks)
        if found := _measured(document, point):
            heights[j, i] = found["value"]
            continue
        label = f"no number: {point['status']}" * (point["status"] not in hatches)
        hatch = hatches.setdefault(point["status"], _HATCHES[len(hatches) % len(_HATCHES)])
        cell = Rectangle((xs[i], ys[j]), xs[i + 1] - xs[i], ys[j + 1] - ys[j], label=label)
        cell.set(hatch=hatch, facecolor="0.92", edgecolor="0.4", linewidth=0)
        axes.add_patch(cell)
    mesh = axes.pcolormesh(xs, ys, heights, cmap="viridis")
    if np.isfinite(heights).any():
        figure.colorbar(mesh, label=literal(unit(document["settings"])))
    axes.set(xlabel=literal(across), ylabel=literal(up), xscale=_scale(x), yscale=_scale(y))
    axes.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]])
    axes.grid(False)
    if hatches:
        figure.legend(frameon=False, loc="outside lower center", ncols=3)


def _lines(document: Document, figure: Figure) -> None:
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
        failed = x[[point["status"] != Status.OK for point in points]]
        axes.plot(
            failed, 0.02 + 0 * failed, "x", color=colour, transform=axes.get_xaxis_transform()
        )
    if any(point["status"] != Status.OK for point in document["points"]):
        axes.plot([], [], "kx", label="no number here")
    axes.set(xlabel=literal(along), ylabel=literal(unit(document["settings"])), xscale=_scale(x))
    axes.legend(frameon=False)
