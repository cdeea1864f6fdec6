"""The result of `jbea.sample`."""

import numpy as np

from jbea.report.layout import BLUE, Answer, Figure, Table, entries, listing, literal, show
from jbea.report.questions.curves import draw_curve
from jbea.results import Document, Json, rounded


def _levels(document: Document) -> list[float]:
    return list(document["settings"].get("quantiles", (0.025, 0.5, 0.975)))


def _summaries(document: Document) -> list[tuple[Json, ...]]:
    rows = []
    for name, mean in (document["parameters"] or {}).items():
        spread = np.vstack(
            [
                np.ravel(document["sd"][name]),
                np.reshape(document["quantiles"][name], (len(_levels(document)), -1)),
            ]
        )
        for (entry, numbers), more in zip(entries(name, mean), spread.T, strict=True):
            rows.append((entry, *numbers[:2], *more))
    return rows


def answer(document: Document) -> Answer | None:
    parts = [
        f"{row[0]} = {rounded(row[1], row[3])} (sd {row[3]:.2g})" for row in _summaries(document)
    ]
    return Answer(listing(parts), "Posterior means and standard deviations.") if parts else None


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings = document["settings"]
    rows = [
        (name, rounded(mean, stderr), f"{stderr:.2g}", *(f"{x:.4g}" for x in more))
        for name, mean, stderr, *more in _summaries(document)
    ]
    levels = (f"{100 * level:g}%" for level in _levels(document))
    header = ("parameter", "mean", "Monte Carlo error", "sd", *levels)
    size = settings.get("draws", settings["population"])
    facts = [
        ("log evidence", show(document["log_evidence"])),
        ("draws", f"{settings['chains']} populations of {size:,}"),
    ]
    model, parts = settings["model"], settings["model"].get("prior")
    if isinstance(parts, dict) and "name" not in parts:
        facts += [(f"prior of {name}", show(part)) for name, part in parts.items()]
    facts += [(name, show(model[name])) for name in ("family", "fixed") if name in model]
    facts += [("moves", document["moves"])] if "moves" in document else []
    return f"Posterior of {settings['model']['name']}", [Table(rows, header)] * bool(rows) + [
        Table(facts)
    ]


def draw(document: Document, figure: Figure) -> None:
    if not (pairs := document.get("pairs")):
        return _draw_intervals(document, figure)
    size, lower = len(pairs), figure
    figure.set_size_inches(max(1.6 * size, 7.5), max(1.6 * size, 5) + 3.2 * bool(document["curve"]))
    if document["curve"]:
        upper, lower = np.ravel(
            figure.subfigures(2, 1, False, height_ratios=[3.2, max(1.6 * size, 5)])
        )
        draw_curve(document["curve"], document["settings"]["model"]["name"], upper.subplots())
    named = list(pairs.items())
    for row, column in np.transpose(np.tril_indices(size)).tolist():
        axes = lower.add_subplot(size, size, row * size + column + 1)
        (across, x), (up, y) = named[column], named[row]
        if row == column:
            axes.hist(x, 30, color=BLUE)
            axes.set_yticks([])
        else:
            axes.plot(x, y, ".", color=BLUE, markersize=2, alpha=0.4)
        axes.locator_params("x", nbins=3)
        axes.tick_params(labelsize="small", labelbottom=row == size - 1, labelleft=column == 0)
        axes.set(
            xlabel=literal(across) * (row in (column, size - 1)),
            ylabel=literal(up) * (column == 0 < row),
        )
    return None


def _draw_intervals(document: Document, figure: Figure) -> None:
    """For a result that was saved without draws."""
    rows = _summaries(document)[:30]
    figure.set_size_inches(7.5, 1 + 0.7 * max(len(rows), 1))
    for index, (name, *_, low, median, high) in enumerate(rows):
        axes = figure.add_subplot(len(rows), 1, index + 1)
        axes.errorbar(median, 0, xerr=[[median - low], [high - median]], fmt="o", color=BLUE)
        axes.set_yticks([0], [literal(name)])
        axes.set_xlabel("posterior median and 95% interval" * (index == len(rows) - 1))
