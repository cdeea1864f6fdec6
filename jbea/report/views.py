"""How results show themselves. Each view loads only when it is used: matplotlib takes a second."""

from pathlib import Path
from typing import TYPE_CHECKING

from jbea.results import Document

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def text(document: Document) -> str:
    from jbea.report.text import text

    return text(document)


def html(document: Document) -> str:
    from jbea.report.page import fragment

    return fragment(document)


def figure(document: Document, path: str | Path | None) -> "Figure":
    from jbea.report.figure import plot

    return plot(document, path)
