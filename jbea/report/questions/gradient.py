"""The result of `rate_gradient` and of `expectation_gradient`."""

import numpy as np

from jbea.report.layout import (
    BLUE,
    Answer,
    Figure,
    Table,
    entries,
    listing,
    literal,
    plus_minus,
    quantity,
    show,
    subject,
)
from jbea.results import Document, Json, rounded


def _rows(document: Document) -> list[tuple[Json, ...]]:
    return [
        (entry, at, step, *numbers)
        for name, estimate in (document["gradient"] or {}).items()
        for (entry, numbers), at, step in zip(
            entries(name, estimate),
            *(np.ravel(document[field][name]) for field in ("constants", "step")),
            strict=True,
        )
    ]


def answer(document: Document) -> Answer | None:
    parts = [plus_minus(f"d/d {row[0]}", *row[3:5]) for row in _rows(document)]
    return Answer(listing(parts)) if parts else None


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings = document["settings"]
    rows = [
        (
            name,
            f"{at:.4g}",
            rounded(value, stderr),
            f"{stderr:.2g}",
            f"{rounded(low, stderr)} to {rounded(high, stderr)}",
            f"{step:.2g}",
        )
        for name, at, step, value, stderr, low, high in _rows(document)
    ]
    header = ("constant", "at", "derivative", "std. error", "95% interval", "step")
    facts = Table([(quantity(settings), show(document["rate"] or document["mean"]))])
    title = f"Derivatives of the {quantity(settings)} of {subject(settings)}"
    return title, [Table(rows, header)] * bool(rows) + [facts]


def draw(document: Document, figure: Figure) -> None:
    if rows := _rows(document):
        names, _, _, value, _, _, high = zip(*rows, strict=True)
        axes = figure.subplots()
        axes.axvline(0, color="grey", linewidth=1)
        errors = np.subtract(high, value)
        axes.errorbar(value, range(len(rows)), xerr=errors, fmt="o", color=BLUE, capsize=4)
        axes.set_yticks(range(len(rows)), map(literal, names))
        label = f"derivative of the {quantity(document['settings'])}, with 95% interval"
        axes.set(xlabel=literal(label), ylabel="constant", ylim=(len(rows) - 0.5, -0.5))
