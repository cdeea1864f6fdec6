"""`jbea report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from jbea.cli import streams
from jbea.cli.output import require_writable
from jbea.cli.parsing import options as o
from jbea.results import InputError, first_line


def report(
    result: o.Saved,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="By default, the result's name with .html."),
    ] = None,
) -> None:
    """Make one self-contained web page of a saved result."""
    from jbea.report.page import page
    from jbea.report.saved import load

    document, output = load(result).to_dict(), output or result.with_suffix(".html")
    require_writable(output)
    if output.exists() and output.samefile(result):
        raise InputError(f"the page would overwrite {result}: give another name with -o")
    try:
        html = page(document)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{result} is damaged or was edited ({first_line(error)})") from error
    output.write_text(html, encoding="utf-8", errors="backslashreplace")
    streams.say(f"Wrote {output}")
