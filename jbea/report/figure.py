"""A result as a matplotlib figure. No window opens, and no global setting changes."""

import contextlib
import io
import logging
import typing
import warnings
from collections.abc import Callable
from pathlib import Path

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

from jbea.core.files import write_whole
from jbea.report.canvas import Canvas
from jbea.report.layout import literal
from jbea.report.questions import view_of
from jbea.results import InputError, PyTree, Result, look_up

_LOG = logging.getLogger("jbea")


class Shown(Figure):
    """Jupyter displays it without pyplot."""

    def savefig(self, *args: PyTree, **options: PyTree) -> None:
        with warnings.catch_warnings():  # `_add_fallback_fonts` has said so once for all glyphs
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            super().savefig(*args, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", metadata={"Software": None})
        return buffer.getvalue()


def plot(
    result: Result, path: str | Path | None = None, ax: PyTree = None, kind: str | None = None
) -> Figure:
    view = view_of(result)
    draw = view.draw if kind is None else look_up("kind of figure", kind, view.further_figures())
    nothing = literal(f"Nothing to draw ({result.status})")
    if ax is None:
        figure: Figure = own_figure(draw, view.title(), nothing)
    else:
        canvas = Canvas(ax, view.main_panel())
        draw(typing.cast(Figure, canvas))
        first = canvas.axes[0]
        if not canvas.used:
            first.text(0.5, 0.5, nothing, ha="center", transform=first.transAxes)
        _add_fallback_fonts(*canvas.axes)
        figure = typing.cast(Figure, first.get_figure(root=True))
    if path is not None:
        check_format(Path(path))
        figure.savefig(content := io.BytesIO(), format=Path(path).suffix[1:].lower())
        write_whole(path, content.getvalue())
    return figure


def own_figure(draw: Callable[[Figure], None], title: str, nothing: str = "") -> Shown:
    """`nothing` is the text of a figure in which nothing was drawn."""
    figure = Shown(figsize=(7.5, 4.5), dpi=120, layout="constrained")
    FigureCanvasAgg(figure)
    draw(figure)
    if not figure.axes:
        figure.text(0.5, 0.5, nothing, ha="center")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(literal(title), wrap=True)
    _add_fallback_fonts(figure)
    return figure


def check_format(path: Path) -> None:
    known = ("png", "pdf", "svg", "jpg", "eps")
    if path.suffix[1:].lower() not in known:
        raise InputError(f"the name of a plot must end in .{', .'.join(known)}; got {path.name!r}")


def _add_fallback_fonts(*drawn: Artist) -> None:
    """For labels in scripts that matplotlib's own font lacks, such as Japanese.

    Gives them installed fonts for all their characters, or says which have none.
    """
    labels = [
        text for each in drawn for text in each.findobj(Text) if not text.get_text().isascii()
    ]
    missing = {character for label in labels for character in label.get_text()} - {"\n"}
    default = font_manager.findfont(font_manager.FontProperties())
    missing -= _drawn_by(default, missing)
    fallbacks = []
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        # The font of last resort has a box for every character.
        usable = font.style == "normal" and not font.name.startswith("Last Resort")
        if missing and usable and (known := _drawn_by(font.fname, missing)):
            fallbacks.append(font.name)
            missing -= known
    for label in labels:
        label.set_fontfamily([*label.get_fontfamily(), *fallbacks])
    if missing:
        _LOG.warning(
            "matplotlib knows no font with the characters %s, so the figure has boxes for them. "
            "Install one, such as Noto Sans, and delete matplotlib's cache of fonts.",
            "".join(sorted(missing))[:20],
        )


def _drawn_by(file: str, characters: set[str]) -> set[str]:
    with contextlib.suppress(OSError, RuntimeError):  # it was removed, or cannot be scaled
        font = font_manager.get_font(file)
        return {character for character in characters if font.get_char_index(ord(character))}
    return set()
