"""The result of `jbea.fit`."""

import numpy as np

from jbea.report.layout import (
    BLUE,
    ORANGE,
    Answer,
    Figure,
    Table,
    entries,
    listing,
    literal,
    plus_minus,
    show,
)
from jbea.report.questions.curves import draw_curve, draw_residuals
from jbea.results import Document, Json, rounded

_CORRELATIONS = 6  # that are printed
_PANELS, _COLUMNS = 9, 3  # parameters whose course is drawn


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


def _parameters(document: Document) -> Table:
    known = dict(row for name, e in document["parameters"].items() if e for row in entries(name, e))
    profile = {
        entry: numbers[2:]
        for name, ends in (document.get("profile") or {}).items()
        for entry, numbers in entries(name, {"value": ends[0], "stderr": ends[0], "interval": ends})
    }
    rows: list[tuple[str, ...]] = []
    for name, x in zip(document["names"], _point(document["position"]), strict=True):
        value, stderr, low, high = known.get(name, [None] * 4)
        row = name, "none", "", f"(best point found: {x:.6g})"
        if stderr is not None:
            row = name, f"{value:.8g}", f"{stderr:.3g}", _between(low, high, stderr)
        low, high = profile.get(name, (None, None))
        rows.append((*row, *[_between(low, high, stderr)] * bool(profile)))
    fixed = document["settings"]["model"].get("fixed") or document["settings"].get("fixed", {})
    rows += [(name, show(x), "", "(fixed)", *[""] * bool(profile)) for name, x in fixed.items()]
    header = "parameter", "estimate", "std. error", "95% interval"
    return Table(rows, header + ("95% profile",) * bool(profile))


def _between(low: float | None, high: float | None, stderr: float | None) -> str:
    stderr = stderr or (0 if low is None or high is None else (high - low) / 4)
    return " to ".join("no end" if x is None else rounded(x, stderr) for x in (low, high))


def _facts(document: Document) -> Table:
    model, freedom = document["settings"]["model"], document["degrees_of_freedom"]
    facts = [("rows", show(model["rows"]))]
    facts += [("family", show(model["family"]))] if "family" in model else []
    misfits = {
        "chi_square": "Pearson's chi-square"
        if document.get("deviance") is not None
        else "chi-square",
        "deviance": "deviance",
        "residual_sum_of_squares": "weighted " * ("weighted" in model) + "residual sum of squares",
    }
    for name, label in misfits.items():
        repeats = "absolute" in model and name == "residual_sum_of_squares"
        if document.get(name) is not None and not repeats:
            chance = document.get("p_value") if name == "chi_square" else None
            tail = "" if chance is None else f", p = {chance:.3g}"
            facts.append((label, f"{document[name]:.8g} on {freedom:,} degrees of freedom{tail}"))
    for name, label in (("log_likelihood", "log likelihood"), ("aic", "AIC"), ("bic", "BIC")):
        if document.get(name) is not None:
            facts.append((label, f"{document[name]:.8g}"))
    way = "population BEA, " + ("then a local polish" if document["polished"] else "no polish")
    way = "descents from many starts" if document.get("route") == "descents" else way
    errors = "by data cloning" if document.get("cloned", True) else "from the curvature"
    return Table([*facts, ("method", f"{way}; standard errors {errors}")])


def _correlations(document: Document) -> list[Table]:
    if document.get("correlation") is None:
        return []
    matrix, names = np.array(document["correlation"], float), document["names"]
    pairs = sorted(
        zip(*np.triu_indices(len(names), 1), strict=True), key=lambda ij: -abs(matrix[ij])
    )
    rows = [(f"{names[i]}, {names[j]}", f"{matrix[i, j]:+.4f}") for i, j in pairs[:_CORRELATIONS]]
    return [Table(rows, ("strongest " * (len(pairs) > len(rows)) + "correlations", ""))] * bool(
        rows
    )


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings = document["settings"]
    tables = [_parameters(document), _facts(document), *_correlations(document)]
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
    """Only populations have a history to draw."""
    curve, evolved = document["curve"], document.get("route") != "descents"
    lines = -(-min(len(document["names"]), _PANELS) // _COLUMNS) * evolved
    figure.set_size_inches(10, 2.3 * lines + (3.8 if curve else 0.8))
    upper = lower = figure
    if curve and evolved:
        upper, lower = np.ravel(figure.subfigures(2, 1, False, height_ratios=[3.5, 2.3 * lines]))
    if curve:
        left, right = upper.subplots(1, 2)
        draw_curve(curve, document["settings"]["model"]["name"], left)
        draw_residuals(curve, right)
    if evolved:
        _draw_course(document, lower, lines)


def _draw_course(document: Document, lower: Figure, lines: int) -> None:
    names = document["names"][:_PANELS]
    columns = min(len(names), _COLUMNS)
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
