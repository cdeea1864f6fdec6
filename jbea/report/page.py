"""A result as HTML that needs no other file and runs no script."""

import base64
import json
import re
import shlex
from collections.abc import Callable
from html import escape

from jbea.report.layout import COLOURS, Answer, Figure, Table, show
from jbea.report.migrations import typed
from jbea.report.questions import view_of
from jbea.report.saved import without_folders
from jbea.results import Document, PyTree, Result, Status
from jbea.results.result import plain

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2rem } h3 { font-size: 1rem }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums;
        display: block; overflow-x: auto }
th, td { padding: .25rem 1.25rem .25rem 0; border-bottom: 1px solid #ddd; vertical-align: top }
img { max-width: 100% } summary { cursor: pointer } pre { white-space: pre-wrap }
"""
_LINE = "; margin: .25rem 0"
_HEADLINE = "; font-size: 1.6em; font-weight: 600; line-height: 1.3; white-space: pre-line" + _LINE
_NUMBER = r"-?\d[\d.,]*(?:e[+-]\d+)?"
_UNBROKEN = re.compile(
    rf"(?:\S{{1,24}} = )?{_NUMBER} (?:\+- {_NUMBER}|\(sd {_NUMBER}\))"
    rf"|(?:\(95%: )?{_NUMBER} to {_NUMBER}|-?\d[\d.]*e-\d+"
)
_NONE = "The run supports no full answer, for the reason above."
_NATURES = {
    "estimate": "An estimate from simulation.",
    "bound": "A bound, found by simulation.",
    "exact": "Computed, and not simulated.",
    "heuristic": "A heuristic, which bounds nothing.",
    "assumption": "Assumed, and not measured.",
}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _tag(name: str, text: str, style: str = "") -> str:
    # Jupyter would read mathematics between dollar signs, but not across two elements.
    safe = escape(text).replace("$", "<span>$</span>")
    if name in ("td", "p"):
        safe = _UNBROKEN.sub(r'<span style="white-space: nowrap">\g<0></span>', safe)
    return f'<{name} style="text-align: left{style}">{safe}</{name}>'


def _table(table: Table) -> str:
    header = [("th", table.header)] if table.header else []
    rows = header + [("td", row) for row in table.rows]
    lines = ("".join(_tag(kind, cell) for cell in row) for kind, row in rows)
    return "<table>" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def _lead(result: Result, answer: Answer | None) -> str:
    """The answer, or why there is none. Its style is inline, as Jupyter takes no style sheet."""
    sound = result.status == Status.OK
    lines = [] if sound else [_tag("p", f"Status: {result.status}", _HEADLINE)]
    if answer:
        lines.append(_tag("p", answer.headline, _HEADLINE if sound else _LINE))
    details = (answer.detail if answer else "", result.message)
    lines += [_tag("p", text, _LINE) for text in details if text]
    kind, colour = ("answer", COLOURS[0]) if sound else ("fault", COLOURS[3])
    style = f"border-left: 4px solid {colour}; padding: .25rem .75rem; margin: 1rem 0"
    return f'<div class="{kind}" style="{style}">{"".join(lines)}</div>' if lines else ""


def fragment(result: Result, heading: str = "h4") -> str:
    """The answer and its tables, as Jupyter shows them."""
    view = view_of(result)
    tables = [_table(table) for table in view.tables() if table.rows and not table.answers]
    return "\n".join([_tag(heading, view.title()), _lead(result, view.answer()), *tables])


def _figure(draw: Callable[[Figure], None], title: str) -> str:
    from jbea.report.figure import own_figure

    if not (figure := own_figure(draw, title)).axes:
        return ""
    labels = dict.fromkeys(
        f"{axes.get_ylabel()} against {axes.get_xlabel()}" for axes in figure.axes
    )
    data = base64.b64encode(figure._repr_png_()).decode()
    return f'<img alt="{escape("; ".join(labels))}" src="data:image/png;base64,{data}">'


def _facts(facts: dict[str, PyTree]) -> str:
    given = plain(facts).items()
    rows = [(name, show(value)) for name, value in given if value not in (None, [], {})]
    return _table(Table(rows)) if rows else ""


def _with_command_line(settings: Document) -> Document:
    """With the recorded command as it would be typed, and the hashes of its files."""
    if not (command := settings.get("command")):
        return settings
    hashes = {f"SHA-256 of {name}": digest for name, digest in command["files"].items()}
    return settings | {"command": shlex.join(["jbea", *command["arguments"]])} | hashes


def page(document: Document) -> str:
    """The whole page of a saved result. It holds the document too, and its settings as saved."""
    document = without_folders(document)
    result = typed(document)
    view = view_of(result)
    parts = [
        f"<details>{_tag('summary', name.replace('_', ' '))}{fragment(part, 'h3')}</details>"
        for name, part in view.parts().items()
    ]
    parts += [
        f"<details>{_tag('summary', title)}{_table(table)}</details>"
        for title, table in view.appendices().items()
        if table.rows
    ]
    lines = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(view.title())}</title><style>{_STYLE}</style></head><body>",
        fragment(result, "h1"),
        *(_figure(draw, view.title()) for draw in (view.draw, *view.further_figures().values())),
        _tag("h2", "Evidence"),
        _tag("p", _NATURES.get(result.nature, "") if result.status == Status.OK else _NONE),
        _facts(view.evidence()),
        *parts,
        _tag("h2", "Settings"),
        _facts(view.listed(_with_command_line(document["settings"]))),
        _tag("h2", "Versions"),
        _facts(result.versions),
        "<details><summary>The result as JSON, for <code>jbea reproduce</code></summary>",
        f"<pre>{escape(json.dumps(document), quote=False)}</pre></details></body></html>\n",
    ]
    return "\n".join(lines)
