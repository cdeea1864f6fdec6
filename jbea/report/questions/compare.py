"""The result of `jbea.compare`."""

from jbea.report.layout import BLUE, Answer, Figure, Table, brief, literal, problem, show, unit
from jbea.results import Document


def _measured(document: Document) -> dict[str, Document | None]:
    return {entry["name"]: entry[document["quantity"]] for entry in document["entries"]}


def answer(document: Document) -> Answer | None:
    name, found = next(iter(_measured(document).items()))
    ties = [r["second"] for r in document["ratios"] if r["first"] == name and not r["distinct"]]
    headline = f"{', '.join([name, *ties])} cannot be told apart" if ties else f"{name} is best"
    return Answer(headline, f"{unit(document['settings'])}: {brief(found)}") if found else None


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings = document["settings"]
    columns = [document["quantity"], *["success"] * ("targets" in settings), "status"]
    rows = [(e["name"], *(show(e[name]) for name in columns)) for e in document["entries"]]
    ratios = [
        (f"{r['first']} / {r['second']}", show(r["ratio"]), show(r["distinct"]))
        for r in document["ratios"]
    ]
    tables = [Table(rows, ("algorithm", unit(settings), *columns[1:]))]
    tables += [Table(ratios, ("pair", "ratio; the intervals hold together", "distinct"))] * bool(
        ratios
    )
    return f"Comparison{problem(settings)}", tables


def draw(document: Document, figure: Figure) -> None:
    measured, axes = _measured(document), figure.subplots()
    figure.set_size_inches(7.5, 1.6 + 0.45 * len(measured))
    for row, found in enumerate(measured.values()):
        if found:
            error = [[abs(end - found["value"])] for end in found["interval"]]
            axes.barh(row, found["value"], 0.6, xerr=error, color=BLUE, capsize=4)
    labels = [literal(name) + " (no number)" * (not found) for name, found in measured.items()]
    axes.set_yticks(range(len(labels)), labels)
    label = f"{unit(document['settings'])}, with 95% interval"
    axes.set(xlabel=literal(label), ylabel="algorithm", ylim=(len(labels) - 0.5, -0.5))
