"""How a result shows itself: as plain text, as HTML, as a table or as a figure.

The views load only when they are used, since they import JAX, and matplotlib takes a second.
"""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from jbea.core.files import write_csv as write_csv
from jbea.report.layout import Table, printable
from jbea.results import Json, PyTree, Result, Status

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def text(result: Result) -> str:
    from jbea.report.questions import view_of

    view = view_of(result)
    status = [] if result.status == Status.OK else [f"status: {result.status}"]
    message = textwrap.wrap(result.message, 96, break_on_hyphens=False, break_long_words=False)
    parts = [[view.title()], *map(_lines, view.tables()), status + message]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in parts if lines)


def _lines(table: Table) -> list[str]:
    if not table.rows:
        return []
    rows = [table.header, *table.rows] if table.header else table.rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def html(result: Result) -> str:
    from jbea.report.page import fragment

    return fragment(result)


def figure(result: Result, path: str | Path | None, ax: PyTree, kind: str | None) -> "Figure":
    from jbea.report.figure import plot

    return plot(result, path, ax, kind)


def columns(result: Result) -> dict[str, list[Json]]:
    from jbea.report.columns import columns

    return columns(result)
