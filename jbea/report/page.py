"""A result as HTML that needs no other file and runs no script."""

import base64
import json
import re
import shlex
from html import escape

from jbea.report.layout import COLOURS, Table, module_for, show
from jbea.report.paths import without_folders
from jbea.report.questions import fields
from jbea.results import Document, Status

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
    rows = [("th", table.header)] * bool(table.header) + [("td", row) for row in table.rows]
    lines = ("".join(_tag(kind, cell) for cell in row) for kind, row in rows)
    return "<table>" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def _lead(document: Document) -> str:
    """The answer, or why there is none. Its style is inline, as Jupyter takes no style sheet."""
    sound, answer = document["status"] == Status.OK, module_for(document).answer(document)
    lines = [] if sound else [_tag("p", f"Status: {document['status']}", _HEADLINE)]
    if answer:
        lines.append(_tag("p", answer.headline, _HEADLINE if sound else _LINE))
    details = (answer.detail if answer else "", document["message"])
    lines += [_tag("p", text, _LINE) for text in details if text]
    kind, colour = ("answer", COLOURS[0]) if sound else ("fault", COLOURS[3])
    style = f"border-left: 4px solid {colour}; padding: .25rem .75rem; margin: 1rem 0"
    return f'<div class="{kind}" style="{style}">{"".join(lines)}</div>' if lines else ""


def fragment(document: Document, heading: str = "h4") -> str:
    """The answer and its tables, as Jupyter shows them."""
    title, tables = module_for(document).blocks(document)
    return "\n".join(
        [_tag(heading, title), _lead(document), *(_table(t) for t in tables if not t.answers)]
    )


def _figure(document: Document) -> str:
    from jbea.report.figure import plot

    if not (figure := plot(document)).axes:
        return ""
    labels = dict.fromkeys(
        f"{axes.get_ylabel()} against {axes.get_xlabel()}" for axes in figure.axes
    )
    data = base64.b64encode(figure._repr_png_()).decode()
    return f'<img alt="{escape("; ".join(labels))}" src="data:image/png;base64,{data}">'


def _facts(facts: Document) -> str:
    rows = [(name, show(value)) for name, value in facts.items() if value not in (None, [], {})]
    return _table(Table(rows)) if rows else ""


def page(document: Document) -> str:
    document = without_folders(document)
    module, settings = module_for(document), dict(document["settings"])
    if command := settings.get("command"):
        settings["command"] = shlex.join(["jbea", *command["arguments"]])
        settings |= {f"SHA-256 of {name}": digest for name, digest in command["files"].items()}
    if "entries" in document:  # the settings name only the first algorithm
        kind = "strategy" if "strategy" in settings else "kernel"
        settings = (
            {e["name"]: e["settings"][kind] for e in document["entries"]}
            | settings
            | {kind: None, "names": None}
        )
    evidence: Document = {}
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
        _tag("h2", "Evidence"),
        _tag(
            "p", _NATURES.get(document["nature"], "") if document["status"] == Status.OK else _NONE
        ),
        _facts(evidence),
        *parts,
        _tag("h2", "Settings"),
        _facts(settings),
        _tag("h2", "Versions"),
        _facts(document["versions"]),
        "<details><summary>The result as JSON, for <code>jbea reproduce</code></summary>",
        f"<pre>{escape(json.dumps(document), quote=False)}</pre></details></body></html>\n",
    ]
    return "\n".join(lines)
