"""The result of `jbea.fit`."""

import numpy as np

from jbea.report.layout import (
    BLUE,
    ORANGE,
    Answer,
    Axes,
    Figure,
    Table,
    entries,
    listing,
    literal,
    plus_minus,
    show,
)
from jbea.results import Document, Json, rounded

_PANELS = 9  # parameters whose course is drawn


def _point(position: Json) -> list[float]:
    """The numbers of a position, in the order of `names`."""
    if isinstance(position, dict):
        position = [position[name] for name in sorted(position)]
    return (
        [x for part in position for x in _point(part)] if isinstance(position, list) else [position]
    )


def answer(document: Document) -> Answer | None:
    known = (row for name, e in document["parameters"].items() if e for row in entries(name, e))
    parts = [plus_minus(name, *numbers[:2]) for name, numbers in known if numbers[1] is not None]
    return Answer(listing(parts), "Estimates with their standard errors.") if parts else None


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings, best = document["settings"], _point(document["position"])
    known = dict(row for name, e in document["parameters"].items() if e for row in entries(name, e))
    rows = []
    for name, x in zip(document["names"], best, strict=True):
        value, stderr, low, high = known.get(name, [None] * 4)
        if stderr is None:
            rows.append((name, "none", "", f"(best point found: {x:.6g})"))
        else:
            interval = f"{rounded(low, stderr)} to {rounded(high, stderr)}"
            rows.append((name, f"{value:.8g}", f"{stderr:.3g}", interval))
    tables = [Table(rows, ("parameter", "estimate", "std. error", "95% interval"))]

    facts = [("rows", show(settings["model"]["rows"]))]
    if document["residual_sum_of_squares"] is not None:
        freedom = f"on {document['degrees_of_freedom']:,} degrees of freedom"
        facts.append(
            ("residual sum of squares", f"{document['residual_sum_of_squares']:.8g} {freedom}")
        )
    elif document["log_likelihood"] is not None:
        facts.append(("log likelihood", f"{document['log_likelihood']:.8g}"))
    polish = "then a local polish" if document["polished"] else "no polish"
    facts.append(("method", f"population BEA, {polish}; standard errors by data cloning"))
    tables.append(Table(facts))
    if len(document["modes"]) > 1:
        modes = [
            (
                str(number),
                f"{mode['shortfall']:.2f}",
                *(f"{x:.6g}" for x in _point(mode["position"])),
            )
            for number, mode in enumerate(document["modes"], 1)
        ]
        tables.append(Table(modes, ("mode", "shortfall", *document["names"])))
    kind = "Maximum likelihood" if settings["method"] == "ml" else "MAP"
    return f"{kind} fit of {settings['model']['name']}", tables


def draw(document: Document, figure: Figure) -> None:
    names, curve = document["names"][:_PANELS], document["curve"]
    columns = min(len(names), 3)
    lines = -(-len(names) // columns)
    figure.set_size_inches(10, 2.3 * lines + (3.8 if curve else 0.8))
    lower = figure
    if curve:
        upper, lower = np.ravel(figure.subfigures(2, 1, False, height_ratios=[3.5, 2.3 * lines]))
        _draw_curve(curve, document["settings"]["model"]["name"], *upper.subplots(1, 2))
    size = np.array(document["history"]["size"], float)
    low, median, high = np.array(document["history"]["quantiles"], float).transpose(1, 2, 0)
    shown = size >= min(size[-1] * 1e-6, size[max(len(size) - 4, 0)])
    best = _point(document["position"])
    for index, name in enumerate(names):
        axes = lower.add_subplot(lines, columns, index + 1)
        band = (part[index, shown] for part in (low, high))
        axes.fill_between(size[shown], *band, color=BLUE, alpha=0.3, linewidth=0, label="5 to 95%")
        axes.plot(size[shown], median[index, shown], color=BLUE, label="population median")
        axes.axhline(best[index], color=ORANGE, linestyle="--", label="best point")
        axes.set(xscale="log", xlabel="data size (rows times power)", ylabel=literal(name))
        if index == 0:
            axes.legend(frameon=False, fontsize="small")


def _draw_curve(curve: Document, formula: str, left: Axes, right: Axes) -> None:
    y, fitted = np.array(curve["y"], float), np.array(curve["fitted"], float)
    x, label = curve.get("x", fitted), literal(curve.get("predictor", "fitted value"))
    left.plot(x, y, "o", color=BLUE, markersize=3, label="data")
    line = np.array((curve["grid"], curve["line"]) if "grid" in curve else (fitted, fitted), float)
    left.plot(*line, color=ORANGE, label="fit")
    left.set(
        xlabel=label,
        ylabel=literal(formula.partition("=")[0].replace("`", "") if "=" in formula else "y"),
    )
    left.legend(frameon=False)
    right.axhline(0, color=ORANGE)
    right.plot(x, y - fitted, "o", color=BLUE, markersize=3)
    right.set(xlabel=label, ylabel="residual")
