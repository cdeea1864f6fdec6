"""The result of `jbea.sample`."""

import numpy as np

from jbea.report.layout import BLUE, Answer, Figure, Table, entries, listing, literal, show
from jbea.results import Document, Json, rounded


def _summaries(document: Document) -> list[tuple[Json, ...]]:
    rows = []
    for name, mean in (document["parameters"] or {}).items():
        spread = np.vstack(
            [np.ravel(document["sd"][name]), np.reshape(document["quantiles"][name], (3, -1))]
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
    header = ("parameter", "mean", "Monte Carlo error", "sd", "2.5%", "50%", "97.5%")
    facts = [
        ("log evidence", show(document["log_evidence"])),
        ("draws", f"{settings['chains']} populations of {settings['population']:,}"),
    ]
    return f"Posterior of {settings['model']['name']}", [Table(rows, header)] * bool(rows) + [
        Table(facts)
    ]


def draw(document: Document, figure: Figure) -> None:
    rows = _summaries(document)[:30]
    figure.set_size_inches(7.5, 1 + 0.7 * max(len(rows), 1))
    for index, (name, *_, low, median, high) in enumerate(rows):
        axes = figure.add_subplot(len(rows), 1, index + 1)
        axes.errorbar(median, 0, xerr=[[median - low], [high - median]], fmt="o", color=BLUE)
        axes.set_yticks([0], [literal(name)])
        axes.set_xlabel("posterior median and 95% interval" * (index == len(rows) - 1))
