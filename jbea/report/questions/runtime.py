"""The result of `jbea.runtime`."""

import numpy as np

from jbea.report.layout import BLUE, ORANGE, Answer, Figure, Table, band, brief, show, subject
from jbea.results import Document


def answer(document: Document) -> Answer | None:
    reached = [target for target in document["targets"] if target["evaluations"]]
    if not reached:
        return None
    last = min(reached, key=lambda target: target["value"])
    headline = f"{brief(last['evaluations'])} evaluations to {last['value']:g}"
    return Answer(headline, f"expected, with restarts; {_share(last)} of the runs got there")


def _share(target: Document) -> str:
    return f"{100 * target['success']['value']:.4g}%"


def _row(target: Document) -> tuple[str, ...]:
    low, high = (100 * end for end in target["success"]["interval"])
    expected = f"over {target['at_least']:.2g}"
    if found := target["evaluations"]:
        expected = "{:,.0f} ({:,.0f} to {:,.0f})".format(found["value"], *found["interval"])
    quantiles = (f"{q['value']:,.0f}" if q else "none" for q in target["quantiles"].values())
    return (
        f"{target['value']:g}",
        f"{_share(target)} ({low:.3g} to {high:.3g})",
        expected,
        *quantiles,
    )


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings, targets = document["settings"], document["targets"]
    shares = (f"{float(share):.0%} by" for share in targets[0]["quantiles"])
    header = "target", "success (95%)", "expected evaluations (95%)", *shares
    runs = f"{show(settings['chains'])}, of at most {show(settings['budget'])} evaluations"
    tables = [Table(list(map(_row, targets)), header), Table([("runs", runs)])]
    return f"Running time of {subject(settings)}", tables


def draw(document: Document, figure: Figure) -> None:
    """COCO's figure: the share of targets reached, against evaluations per dimension."""
    settings, (left, right) = document["settings"], figure.subplots(1, 2, width_ratios=(3, 2))
    x, shares = (np.array(document["ecdf"][name], float) for name in ("evaluations", "share"))
    within, x = x <= settings["budget"], x / settings["dim"]
    left.plot(x, shares, "--", color=ORANGE, label="with restarts")
    left.plot(x[within], shares[within], color=BLUE, label="within the budget")
    left.plot(x[within][-1], shares[within][-1], "x", color=BLUE, markersize=10)
    left.set(xscale="log", ylim=(-0.02, 1.02), xlabel="evaluations / dimension")
    left.set_ylabel("share of (run, target) pairs reached")
    left.legend(frameon=False)

    targets = sorted(document["targets"], key=lambda target: -target["value"])
    values, expected = [t["value"] for t in targets], [t["evaluations"] for t in targets]
    band(right, values, expected, "", marker="o", markersize=3)
    if any(expected):
        right.set(xscale="log" if min(values) > 0 else "linear", yscale="log")
    right.set(xlabel="target", ylabel="expected evaluations, with 95% interval")
    right.invert_xaxis()
