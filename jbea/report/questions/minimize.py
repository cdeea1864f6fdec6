"""The result of `jbea.minimize`."""

from collections import Counter

import numpy as np

from jbea.report.layout import BLUE, Answer, Figure, Table, show, subject
from jbea.results import Document, Json


def _precise(value: Json) -> str:
    if isinstance(value, list):
        return "[" + ", ".join([*map(_precise, value[:20]), *["..."] * (len(value) > 20)]) + "]"
    if isinstance(value, dict):
        return ", ".join(f"{name}={_precise(entry)}" for name, entry in value.items())
    return "not finite" if value is None else f"{value:.10g}"


def answer(document: Document) -> Answer:
    return Answer(f"f = {_precise(document['value'])}", f"at {_precise(document['position'])}")


def blocks(document: Document) -> tuple[str, list[Table]]:
    stops = Counter(run["stop"] for run in document["runs"])
    rows = [
        ("value", _precise(document["value"])),
        ("position", _precise(document["position"])),
        ("stop", document["stop"]),
        ("evaluations", show(document["evaluations"])),
        ("runs", ", ".join(f"{count} ended by {stop}" for stop, count in stops.items()) or "none"),
    ]
    return f"Minimization by {subject(document['settings'])}", [Table(rows)]


def draw(document: Document, figure: Figure) -> None:
    x, y = (np.array(document["history"][name], float) for name in ("evaluations", "value"))
    if len(y) > 1 and np.isfinite(y[-1]):
        axes = figure.subplots()
        axes.step(x, np.append(y[:-1], y[-2]) - y[-1], where="post", color=BLUE)
        axes.set(xlabel="evaluations", ylabel="best value so far, above the last", yscale="log")
