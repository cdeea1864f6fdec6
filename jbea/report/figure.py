"""A result as a matplotlib figure. No window opens, and no global setting changes."""

from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from jbea.report.layout import Document, literal, module_for
from jbea.results.errors import InputError


def plot(document: Document, path: str | Path | None = None) -> Figure:
    module = module_for(document)
    figure = Figure(figsize=(7.5, 4.5), dpi=120, layout="constrained")
    FigureCanvasAgg(figure)
    if hasattr(module, "draw"):
        module.draw(document, figure)
    if not figure.axes:
        figure.text(0.5, 0.5, f"Nothing to draw (status: {document['status']})", ha="center")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(literal(module.blocks(document)[0]), wrap=True)
    if path is not None:
        check_format(Path(path))
        figure.savefig(path)
    return figure


def check_format(path: Path) -> None:
    known = ("png", "pdf", "svg", "jpg", "eps")
    if path.suffix[1:].lower() not in known:
        raise InputError(f"the name of a plot must end in .{', .'.join(known)}; got {path.name!r}")
