"""The result of `jbea.tune`."""

import numpy as np

from jbea.report.layout import (
    BLUE,
    COLOURS,
    ORANGE,
    Answer,
    Figure,
    Table,
    brief,
    listing,
    literal,
    quantity,
    show,
    subject,
)
from jbea.results import Document


def answer(document: Document) -> Answer | None:
    parts = [f"{name} = {show(value)}" for name, value in (document["constants"] or {}).items()]
    reached = f"{quantity(document['settings'])}: {brief(document['rate'] or document['mean'])}"
    return Answer(listing(parts), reached) if parts else None


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings, name = document["settings"], quantity(document["settings"])
    rows = [(constant, show(value)) for constant, value in (document["constants"] or {}).items()]
    facts = [
        (f"{name}, on fresh chains", show(document["rate"] or document["mean"])),
        ("at the constants given", show(document["initial"])),
        ("gain", show(document["gain"])),
    ]
    tables = [Table(rows, ("constant", "tuned"))] * bool(rows) + [Table(facts)]
    return f"Tuning of {subject(settings)}", tables


def draw(document: Document, figure: Figure) -> None:
    if not (history := document["history"]):
        return
    figure.set_size_inches(10, 4.5)
    left, right = figure.subplots(1, 2)
    left.plot([step["value"] for step in history], color=BLUE, label="rough value on the way")
    if final := document["rate"] or document["mean"]:
        left.axhline(final["value"], color=ORANGE, linestyle="--", label="tuned, on fresh chains")
    left.set(xlabel="iteration", ylabel=literal(quantity(document["settings"])))
    positive = True
    for index, name in enumerate(history[0]["constants"]):
        course = np.array([step["constants"][name] for step in history], float)
        style = {"color": COLOURS[index % len(COLOURS)], "linestyle": ("-", "--", ":")[index % 3]}
        right.plot(course, **style)[0].set_label(literal(name))
        positive &= bool(course.min() > 0)
    right.set(xlabel="iteration", ylabel="constant", yscale="log" if positive else "linear")
    for axes in (left, right):
        axes.legend(frameon=False)
