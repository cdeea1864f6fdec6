"""The result of `jbea.mixing`."""

import numpy as np

from jbea.report.layout import ORANGE, Answer, Figure, Table, band, show, subject
from jbea.results import Document


def _bounds(document: Document) -> tuple[str, list[Document], float]:
    """The distance's name, its bounds, and the threshold in its units."""
    threshold = document["settings"]["threshold"]
    if document.get("wasserstein"):
        return "Wasserstein distance", document["wasserstein"], threshold * document["unit"]
    return "total variation", document["total_variation"], threshold


def answer(document: Document) -> Answer | None:
    (name, _, threshold), time = _bounds(document), document["mixing_time"]
    detail = f"By then the {name} from the target is below {threshold:.3g}."
    return None if time is None else Answer(f"Mixed within {time:,} steps", detail)


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings, time = document["settings"], document["mixing_time"]
    title, (name, bounds, threshold) = f"Mixing of {subject(settings)}", _bounds(document)
    if time is None:
        return title, [Table([("mixing time", "none")])]
    facts = [
        ("mixing time", f"{time:,} steps, to a {name} below {threshold:.3g}"),
        ("estimated from", f"{settings['chains']:,} coupled pairs at lag {document['lag']:,}"),
    ]
    steps = np.unique(np.linspace(0, time, 9).astype(int)).tolist()
    rows = [(f"{step:,}", show(bounds[step])) for step in steps]
    return title, [Table(facts), Table(rows, ("step", f"bound on {name}"))]


def draw(document: Document, figure: Figure) -> None:
    (name, bounds, threshold), time = _bounds(document), document["mixing_time"]
    if bounds := [bound for bound in bounds if bound["value"] > threshold / 1000]:
        axes = figure.subplots()
        band(axes, range(len(bounds)), bounds, "upper bound, 95% interval")
        label = "threshold" if time is None else f"threshold, reached at step {time:,}"
        axes.axhline(threshold, color=ORANGE, linestyle="--", label=label)
        axes.set(yscale="log", xlabel="step", ylabel=name)
        axes.legend(frameon=False)
