"""A curve through its rows, with its bands, for `fit` and `sample`."""

import numpy as np

from jbea.report.layout import BLUE, ORANGE, Axes, literal
from jbea.results import Document

_BANDS = {"prediction": ("95% for a new row", 0.15), "confidence": ("95% for the curve", 0.4)}


def abscissa(curve: Document) -> tuple[np.ndarray, str]:
    x = curve["x" if "x" in curve else "fitted"]
    return np.array(x, float), literal(curve.get("predictor", "fitted value"))


def draw_curve(curve: Document, formula: str, axes: Axes) -> None:
    x, label = abscissa(curve)
    errors = np.array(curve["errors"], float) if "errors" in curve else None
    y = np.array(curve["y"], float)
    axes.errorbar(x, y, errors, fmt="o", color=BLUE, markersize=3, elinewidth=0.7, label="data")
    grid, line = np.array((curve["grid"], curve["line"]) if "grid" in curve else (x, x), float)
    axes.plot(grid, line, color=ORANGE, label="fit")
    for name, (text, alpha) in _BANDS.items():
        if name in curve:
            ends = np.array(curve[name], float)
            axes.fill_between(grid, *ends, color=ORANGE, alpha=alpha, linewidth=0, label=text)
    response = formula.partition("=")[0].replace("`", "") if "=" in formula else "y"
    axes.set(xlabel=label, ylabel=literal(response))
    axes.legend(frameon=False, fontsize="small")


def draw_residuals(curve: Document, axes: Axes) -> None:
    (x, label), scaled = abscissa(curve), "errors" in curve
    y, fitted, errors = (np.array(curve.get(n, 1), float) for n in ("y", "fitted", "errors"))
    axes.axhline(0, color=ORANGE)
    with np.errstate(all="ignore"):
        axes.plot(x, (y - fitted) / errors, "o", color=BLUE, markersize=3)
    axes.set(xlabel=label, ylabel="residual" + " / error" * scaled)
