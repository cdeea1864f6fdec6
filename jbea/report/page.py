"""A result as HTML that needs no other file and runs no script."""

import base64
import json
import shlex
from html import escape

from jbea.report.layout import Table, module_for, show
from jbea.report.questions import fields
from jbea.results import Document

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2rem } h3 { font-size: 1rem }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums;
        display: block; overflow-x: auto }
th, td { padding: .25rem 1.25rem .25rem 0; border-bottom: 1px solid #ddd; vertical-align: top }
img { max-width: 100% } summary { cursor: pointer } pre { white-space: pre-wrap }
.fault { border-left: 4px solid #D55E00; padding-left: .75rem }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _tag(name: str, text: str) -> str:
    # Jupyter would read mathematics between dollar signs, but not across two elements.
    safe = escape(text).replace("$", "<span>$</span>")
    return f'<{name} style="text-align: left">{safe}</{name}>'


def _table(table: Table) -> str:
    rows = [("th", table.header)] * bool(table.header) + [("td", row) for row in table.rows]
    lines = ("".join(_tag(kind, cell) for cell in row) for kind, row in rows)
    return "<table>" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def fragment(document: Document, heading: str = "h4") -> str:
    """The answer alone, as Jupyter shows it."""
    title, tables = module_for(document).blocks(document)
    message = _tag("p", document["message"]) * bool(document["message"])
    if document["status"] != "ok":
        status = _tag("strong", f"Status: {document['status']}")
        return "\n".join(
            [
                _tag(heading, title),
                f'<div class="fault">{status}{message}</div>',
                *map(_table, tables),
            ]
        )
    return "\n".join([_tag(heading, title), *map(_table, tables), message])


def _figure(document: Document) -> str:
    from jbea.report.figure import plot

    if not (figure := plot(document)).axes:
        return ""
    labels = dict.fromkeys(
        f"{axes.get_ylabel()} against {axes.get_xlabel()}" for axes in figure.axes
    )
    data = base64.b64encode(figure._repr_png_()).decode()
    return f'<img alt="{escape("; ".join(labels))}" src="data:image/png;base64,{data}">'


def _facts(heading: str, facts: Document) -> str:
    rows = [(name, show(value)) for name, value in facts.items() if value not in (None, [], {})]
    return _tag("h2", heading) + _table(Table(rows)) if rows else ""


def page(document: Document) -> str:
    module, settings = module_for(document), dict(document["settings"])
    if command := settings.get("command"):
        settings["command"] = shlex.join(["jbea", *command["arguments"]])
        settings |= {f"SHA-256 of {name}": digest for name, digest in command["files"].items()}
    evidence = {"the answer is": document["nature"]}
    if module is not fields:
        shown = ("burn_in", "linear_growth", "health", "counterexample", "unmet", "evaluations")
        evidence |= {name.replace("_", " "): document.get(name) for name in shown}
    parts = [
        f"<details>{_tag('summary', name.replace('_', ' '))}{fragment(part, 'h3')}</details>"
        for name, part in document.get("parts", {}).items()
    ]
    lines = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(module.blocks(document)[0])}</title><style>{_STYLE}</style></head><body>",
        fragment(document, "h1"),
        _figure(document),
        _facts("Evidence", evidence),
        *parts,
        _facts("Settings", settings),
        _facts("Versions", document["versions"]),
        "<details><summary>The result as JSON, for <code>jbea reproduce</code></summary>",
        f"<pre>{escape(json.dumps(document), quote=False)}</pre></details></body></html>\n",
    ]
    return "\n".join(lines)
