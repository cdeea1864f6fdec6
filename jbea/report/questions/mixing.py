"""The result of `jbea.mixing`."""

import numpy as np

from jbea.report.layout import ORANGE, Figure, Table, band, show, subject
from jbea.results import Document


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings, time = document["settings"], document["mixing_time"]
    title = f"Mixing of {subject(settings)}"
    if time is None:
        return title, [Table([("mixing time", "none")])]
    facts = [
        ("mixing time", f"{time:,} steps, to a total variation below {settings['threshold']:g}"),
        ("estimated from", f"{settings['chains']:,} coupled pairs at lag {document['lag']:,}"),
    ]
    steps = np.unique(np.linspace(0, time, 9).astype(int)).tolist()
    rows = [(f"{step:,}", show(document["total_variation"][step])) for step in steps]
    return title, [Table(facts), Table(rows, ("step", "bound on total variation"))]


def draw(document: Document, figure: Figure) -> None:
    if bounds := [bound for bound in document["total_variation"] if bound["value"] > 0]:
        axes = figure.subplots()
        band(axes, range(len(bounds)), bounds, "upper bound, 95% interval")
        label = f"threshold, reached at step {document['mixing_time']:,}"
        axes.axhline(document["settings"]["threshold"], color=ORANGE, linestyle="--", label=label)
        axes.set(yscale="log", xlabel="step", ylabel="total variation")
        axes.legend(frameon=False)
