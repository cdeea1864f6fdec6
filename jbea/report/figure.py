"""A result as a matplotlib figure. No window opens, and no global setting changes."""

import io
import warnings
from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from jbea.core.files import write_whole
from jbea.report.fonts import add_fallback_fonts
from jbea.report.layout import literal, module_for
from jbea.results import Document, InputError, PyTree


class Shown(Figure):
    """Jupyter displays it without pyplot."""

    def savefig(self, *args: PyTree, **options: PyTree) -> None:
        with warnings.catch_warnings():  # `add_fallback_fonts` has said so once for all glyphs
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            super().savefig(*args, **options)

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
    add_fallback_fonts(figure)
    if path is not None:
        check_format(Path(path))
        figure.savefig(content := io.BytesIO(), format=Path(path).suffix[1:].lower())
        write_whole(path, content.getvalue())
    return figure


def check_format(path: Path) -> None:
    known = ("png", "pdf", "svg", "jpg", "eps")
    if path.suffix[1:].lower() not in known:
        raise InputError(f"the name of a plot must end in .{', .'.join(known)}; got {path.name!r}")
