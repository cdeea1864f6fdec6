"""A result as plain text."""

import textwrap

from jbea.report.layout import Table, module_for, printable
from jbea.results import Document, Status


def text(document: Document) -> str:
    title, tables = module_for(document).blocks(document)
    status = [] if document["status"] == Status.OK else [f"status: {document['status']}"]
    message = textwrap.wrap(document["message"], 96, break_on_hyphens=False, break_long_words=False)
    parts = [[title], *map(_lines, tables), status + message]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in parts if lines)


def _lines(table: Table) -> list[str]:
    rows = [table.header, *table.rows] if table.header else table.rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
