"""A result that needs no layout of its own: its fields, one in each row."""

from jbea.report.layout import Answer, R, Table, View, brief, show
from jbea.results import Document, PyTree, Result, result
from jbea.results.result import plain
from jbea.results.revival import with_estimates

COMMON = ("status", "message", "nature", "settings", "versions")  # the fields of every result


@result
class Untyped(Result):
    """A saved result that is only shown as its fields, and so needs no class of its own."""

    question = "untyped"

    document: Document

    def to_dict(self) -> Document:
        return dict(plain(self.document))


class FieldsView(View[R]):
    def fields(self) -> dict[str, PyTree]:
        """The saved fields of this kind of result, by their names in words."""
        return {
            name.replace("_", " "): with_estimates(value)
            for name, value in self.result.to_dict().items()
            if name not in (*COMMON, "format", "question") and not name.startswith("counterexample")
            if name != "bias"  # which the message states
        }

    def title(self) -> str:
        question = self.result.to_dict()["question"]  # which an untyped result has only there
        return f"{question.replace('_', ' ').capitalize()} ({self.result.nature})"

    def answer(self) -> Answer | None:
        """Such a result has its answer in its first field."""
        name, value = next(iter(self.fields().items()), ("", None))
        return None if value is None else Answer(f"{name}: {brief(value)}")

    def tables(self) -> list[Table]:
        return [Table([(name, show(value)) for name, value in self.fields().items()])]
