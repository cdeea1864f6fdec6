"""The result of `jbea.ergodicity`, and the figures of its parts."""

from collections.abc import Callable

import numpy as np

from jbea.report.layout import (
    BLUE,
    ORANGE,
    Answer,
    Axes,
    Figure,
    Table,
    band,
    brief,
    literal,
    subject,
)
from jbea.report.questions import geometric_rate, rate
from jbea.results import Document, Json

_HELD = {True: "held", False: "FAILED", None: "-"}


def _figure(value: Json) -> str:
    return "" if value is None else brief(value)


def _bracket(document: Document) -> str:
    return geometric_rate.bracket(document["parts"].get("geometric_rate", {}))


def answer(document: Document) -> Answer:
    verdict, rate = document["verdict"].replace("_", " ").capitalize(), _bracket(document)
    return Answer(f"{verdict}, at a rate of {rate}" if rate else verdict)


def blocks(document: Document) -> tuple[str, list[Table]]:
    rows = [
        (c["name"], _HELD[c["held"]], _figure(c["figure"]), c["note"]) for c in document["evidence"]
    ]
    tables = [Table([("verdict:", document["verdict"])], answers=True)]
    if found := document["parts"].get("geometric_rate"):
        shown = _bracket(document)
        tables.append(Table([("geometric rate:", shown or found["message"])], answers=bool(shown)))
    tables.append(Table(rows, ("condition", "", "figure", "")))
    return f"Ergodicity of {subject(document['settings'])}", tables


def draw(document: Document, figure: Figure) -> None:
    parts = document["parts"]
    drawn = [parts[name] for name in _PANELS if name in parts]
    panels = [(panel, part) for part in drawn if (panel := panel_of(part))][:2]
    if not panels and "rate" in parts:
        rate.draw(parts["rate"], figure)
    for index, (function, part) in enumerate(panels, 1):
        figure.set_size_inches(2.5 + 4 * len(panels), 4.5)
        function(part, figure.add_subplot(1, len(panels), index))


def draw_drift(drift: Document, axes: Axes) -> None:
    radii, ratios = zip(
        *(p for p in zip(drift["radii"], drift["ratios"], strict=True) if p[1]), strict=True
    )
    band(axes, radii, ratios, "worst direction, 95% interval", marker="o")
    axes.axhline(1, color=ORANGE, linestyle="--", label="no drift")
    axes.set_title(literal(f"V = {drift['lyapunov']}, m = {drift['steps']}"), fontsize="medium")
    axes.set(xscale="log", xlabel="radius", ylabel="E V(X_m) / V(x)")
    axes.set_ylim(0, 1.1 * min(max(1, *(ratio["value"] for ratio in ratios)), 5))
    axes.legend(frameon=False)


def draw_tails(tails: Document, axes: Axes) -> None:
    slopes = np.array(tails["slopes"], float)
    axes.plot(tails["radii"][:-1], slopes, "o-", color=BLUE)
    axes.set_title("the heaviest tail", fontsize="medium")
    scale = "log" if np.nanmin(slopes) > 0 else "linear"
    axes.set(xscale="log", yscale=scale, xlabel="radius", ylabel="slope of the log density")


def draw_spectrum(spectrum: Document, axes: Axes) -> None:
    axes.plot(spectrum["total_variation"], color=BLUE)
    axes.set(yscale="log", xlabel="step", ylabel="exact total variation")


def draw_stationary(law: Document, axes: Axes) -> None:
    axes.plot(list(law["quantiles"].values()), list(map(float, law["quantiles"])), "o-", color=BLUE)
    axes.set(xlabel="|Z|", ylabel="share of chains below")


# By question: the field that must hold something, and what draws it.
_PANELS = {
    "geometric_rate": ("at_least", geometric_rate.draw_bracket),
    "drift": ("ratios", draw_drift),
    "tails": ("slopes", draw_tails),
    "spectrum": ("total_variation", draw_spectrum),
    "stationary_distribution": ("quantiles", draw_stationary),
}


def panel_of(part: Document) -> Callable[[Document, Axes], None] | None:
    field, function = _PANELS.get(part["question"], ("", None))
    return function if any(part.get(field) or ()) else None
