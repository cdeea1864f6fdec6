"""The commands that take a saved result."""

import contextlib
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from jbea.cli import provenance
from jbea.cli.output import answer, write_all
from jbea.cli.parsing import options as o
from jbea.cli.process import say
from jbea.core.files import is_stream, write_whole
from jbea.report.layout import printable
from jbea.report.saved import load, without_folders
from jbea.results import Document, InputError, Result, Status, first_line


def report(
    result: o.Saved,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="By default, the result's name with .html."),
    ] = None,
) -> None:
    """Make one self-contained web page of a saved result."""
    from jbea.report.page import page

    document, output = load(result).to_dict(), output or result.with_suffix(".html")
    provenance.Destinations({"--output": output}).refuse_input(result)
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
        say(f"Wrote {output}")


def reproduce(
    context: Context,
    result: o.Saved,
    trust: Annotated[
        bool, Option("--trust", help="Import, and so run, the Python files that the result names.")
    ] = False,
    files: Annotated[
        list[Path] | None,
        o.flag("files", "DIR", "A further folder in which to look for the result's files."),
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Run a saved result again, and say whether it agrees."""

    def compute() -> Result:
        from jbea.cli.rerun import rerun
        from jbea.report.comparison import compare
        from jbea.report.migrations import without_decay

        provenance.CURRENT.get().destinations.refuse_input(result)
        saved = load(result).to_dict()
        if saved["status"] == Status.INCOMPLETE:
            raise InputError(f"{result} was interrupted: finish it from its checkpoint first")
        try:
            if command := saved["settings"].get("command"):
                # A result of an earlier release may have recorded whole paths.
                recorded = [Path(name).parent for name in command["files"]]
                folders = [*(files or ()), result.parent, Path(), *recorded]
                saved = without_folders(saved)
                again = _again(context, saved["settings"]["command"], folders, trust)
            else:
                again = rerun(saved).to_dict()
        except (ArithmeticError, AttributeError, LookupError, TypeError) as error:
            raise InputError(
                f"the settings in {result} are damaged ({first_line(error)})"
            ) from error
        try:
            return compare(without_decay(saved, again), again)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{result} is damaged or was edited ({first_line(error)})") from error

    answer(compute, as_json, {}, recorded=False)


def _again(context: Context, command: Document, folders: list[Path], trust: bool) -> Document:
    arguments, files = provenance.without_outputs(command["arguments"]), command["files"]
    if arguments[0] in ("report", "reproduce") or arguments[0].startswith("-"):
        raise InputError("the saved command gives no result")
    folders = [folder.expanduser().absolute() for folder in folders]
    located = {name: _find(name, digest, folders) for name, digest in files.items()}
    code = {name: path for name, path in located.items() if provenance.is_code(name)}
    if code and not trust:
        places = dict.fromkeys(os.path.relpath(path.parent) for path in code.values())
        raise InputError(
            f"this would import, and so run, {', '.join(code)} (found in {', '.join(places)}). "
            "The hashes match. Read the code, and then add --trust"
        )
    print(printable(f"Running: jbea {shlex.join(arguments)}"), file=sys.stderr)
    invocation = provenance.Invocation(arguments, located=located)
    token = provenance.CURRENT.set(invocation)
    # A user's code may open files by relative names, so it runs where its own were found.
    homes = (f for f in folders if all(path.is_relative_to(f) for path in located.values()))
    try:
        with contextlib.chdir(next(homes, Path())):
            context.find_root().command.main(arguments, "jbea", standalone_mode=False)
    finally:
        provenance.CURRENT.reset(token)
    if invocation.result is None:
        raise InputError("the saved command gives no result")
    return invocation.result


def _find(name: str, digest: str, folders: list[Path]) -> Path:
    """The file with this hash. It may have been sent without the folders that its name has."""
    parts = Path(name).parts
    tried = (folder.joinpath(*parts[n:]) for folder in folders for n in range(len(parts)))
    if not (present := list(filter(Path.is_file, tried))):
        raise InputError(
            f"the result needs {name}: put it beside the result, or name its folder with --files"
        )
    for path in present:
        if provenance.digest(path) == digest:
            return path
    changed = os.path.relpath(present[0])
    raise InputError(f"{changed} has changed since the result was saved: its hash differs")
