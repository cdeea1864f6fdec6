"""The result of `convergence_rate`."""

import numpy as np

from jbea.report.layout import BLUE, ORANGE, Answer, Figure, Table, brief, show, subject
from jbea.results import Document, rounded


def answer(document: Document) -> Answer | None:
    rate = document["rate"]
    detail = "The distance to the optimum goes as exp(-rate t)."
    return Answer(f"{brief(rate)} per generation", detail) if rate else None


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings, rate = document["settings"], document["rate"]
    rows = [("rate", f"{show(rate)} per generation" if rate else "none")]
    if rate:
        evaluations = document["evaluations"]
        measured = f"{settings['chains']:,} chains x {settings['steps']:,} generations"
        rows += [
            ("per evaluation", f"{show(rate['value'] / evaluations)} ({evaluations} a generation)"),
            ("estimated from", f"{measured} after a burn-in of {document['burn_in']:,}"),
        ]
    rows.append(("strategy", show(settings["strategy"])))
    if "dtype" in settings:
        rows.append(("run", f"seed {settings['seed']}, {settings['dtype']}"))
    return f"Convergence rate of {subject(settings)}", [Table(rows)]


def draw(document: Document, figure: Figure) -> None:
    course, rate = document["course"], document["rate"]
    if not course:
        return
    axes, generations = figure.subplots(), np.array(course["generation"])
    # The slope soon dwarfs the band, so the early generations have a panel of their own.
    panels = [(axes, generations[-1])]
    if rate:
        figure.clear()
        early = max(min(document["burn_in"], 8 / max(abs(rate["value"]), 1e-12)), 16)
        panels = list(zip(figure.subplots(1, 2), (early, generations[-1]), strict=True))
        figure.set_size_inches(10, 4.5)
    for axes, end in panels:
        shown = generations <= end
        for name, label, colour in (
            ("log_distance", "ln |X|", BLUE),
            ("log_sigma", "ln sigma", ORANGE),
        ):
            low, median, high = np.array(course[name], float)[shown].T
            axes.fill_between(generations[shown], low, high, color=colour, alpha=0.3, linewidth=0)
            axes.plot(generations[shown], median, color=colour, label=f"{label}: median, 5 to 95%")
        axes.set(xlabel="generation", ylabel="ln |X - optimum| and ln sigma")
    if rate:
        ends = np.array([document["burn_in"], generations[-1]])
        height = course["log_distance"][course["generation"].index(ends[0])][1]
        label = f"slope {rounded(-rate['value'], rate['stderr'])} ± {rate['stderr']:.2g}"
        axes.plot(ends, height - rate["value"] * (ends - ends[0]), "k--", label=label)
        axes.axvline(ends[0], color="grey", linestyle=":", label="end of burn-in")
        panels[0][0].set_title("the first generations", fontsize="medium")
    axes.set_title("the whole run" if rate else f"no rate: {document['status']}", fontsize="medium")
    axes.legend(frameon=False)
