"""`jbea report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from jbea.cli import provenance, streams
from jbea.cli.destinations import Destinations
from jbea.cli.output import write_all
from jbea.cli.parsing import options as o
from jbea.core.files import is_stream, write_whole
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
    Destinations({"--output": output}).refuse_input(result)
    recorded = document["settings"].get("command", {}).get("files", {})
    named = [Path(name).name for name in recorded]
    if output.is_file() and (
        output.name in named or provenance.digest(output) in recorded.values()
    ):
        raise InputError(f"the page would overwrite {output}, from which the result was made")
    try:
        html = page(document)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{result} is damaged or was edited ({first_line(error)})") from error
    content = html.encode(errors="backslashreplace")
    write_all([(str(output), lambda: write_whole(output, content))])
    if not is_stream(output):  # which may be where this line would go
        streams.say(f"Wrote {output}")
