"""A result that needs no layout of its own: its fields, one in each row."""

from jbea.report.layout import Answer, Figure, Table, brief, show
from jbea.report.questions.ergodicity import panel_of
from jbea.results import Document

_COMMON = {"format", "question", "status", "message", "nature", "settings", "versions"}


def _own(document: Document) -> Document:
    return {
        name.replace("_", " "): value
        for name, value in document.items()
        if name not in _COMMON and not name.startswith("counterexample")
    }


def answer(document: Document) -> Answer | None:
    """Such a result has its answer in its first field."""
    name, value = next(iter(_own(document).items()), ("", None))
    return None if value is None else Answer(f"{name}: {brief(value)}")


def blocks(document: Document) -> tuple[str, list[Table]]:
    rows = [(name, show(value)) for name, value in _own(document).items()]
    title = document["question"].replace("_", " ").capitalize()
    return f"{title} ({document['nature']})", [Table(rows)]


def draw(document: Document, figure: Figure) -> None:
    if panel := panel_of(document):
        panel(document, figure.subplots())
