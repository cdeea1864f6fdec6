"""A result as a matplotlib figure. No window opens, and no global setting changes."""

import io
from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from jbea.report.layout import literal, module_for
from jbea.results import Document, InputError


class Shown(Figure):
    """Jupyter displays it without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", metadata={"Software": None})
        return buffer.getvalue()


def plot(document: Document, path: str | Path | None = None) -> Shown:
    module = module_for(document)
    figure = Shown(figsize=(7.5, 4.5), dpi=120, layout="constrained")
    FigureCanvasAgg(figure)
    module.draw(document, figure)
    if not figure.axes:
        figure.text(0.5, 0.5, literal(f"Nothing to draw ({document['status']})"), ha="center")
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
