"""A result that needs no layout of its own: its fields, one in each row."""

from jbea.report.layout import Figure, Table, show
from jbea.report.questions.ergodicity import panel_of
from jbea.results import Document

_COMMON = {"format", "question", "status", "message", "nature", "settings", "versions"}


def blocks(document: Document) -> tuple[str, list[Table]]:
    rows = [
        (name.replace("_", " "), show(value))
        for name, value in document.items()
        if name not in _COMMON and not name.startswith("counterexample")
    ]
    title = document["question"].replace("_", " ").capitalize()
    return f"{title} ({document['nature']})", [Table(rows)]


def draw(document: Document, figure: Figure) -> None:
    if panel := panel_of(document):
        panel(document, figure.subplots())
