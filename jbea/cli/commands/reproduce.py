"""`jbea reproduce`."""

import contextlib
import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from jbea.cli import provenance
from jbea.cli.output import answer
from jbea.cli.parsing import options as o
from jbea.report.layout import printable
from jbea.results import Document, InputError, Result, first_line


def reproduce(
    context: Context,
    result: o.Saved,
    trust: Annotated[
        bool, Option("--trust", help="Import, and so run, the Python files that the result names.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Run a saved result again, and say whether it agrees."""

    def compute() -> Result:
        from jbea.cli.rerun import rerun
        from jbea.report.comparison import compare
        from jbea.report.saved import load

        saved = load(result).to_dict()
        if saved["status"] == "incomplete":
            raise InputError(f"{result} was interrupted: finish it from its checkpoint first")
        try:
            command = saved["settings"].get("command")
            again = _again(context, command, result.parent, trust) if command else rerun(saved)
        except (ArithmeticError, AttributeError, LookupError, TypeError) as error:
            raise InputError(
                f"the settings in {result} are damaged ({first_line(error)})"
            ) from error
        return compare(saved, again.to_dict())

    answer(compute, as_json, None, recorded=False)


def _again(context: Context, command: Document, folder: Path, trust: bool) -> Result:
    arguments, files = provenance.without_outputs(command["arguments"]), command["files"]
    if arguments[0] in ("report", "reproduce") or arguments[0].startswith("-"):
        raise InputError("the saved command gives no result")
    beside = all((folder / Path(name).expanduser()).is_file() for name in files)
    with contextlib.chdir(folder if beside else "."):
        for name, digest in files.items():
            if not Path(name).expanduser().is_file():
                raise InputError(f"the result needs {name}: put it beside the result")
            if provenance.digest(Path(name)) != digest:
                raise InputError(f"{name} has changed since the result was saved: its hash differs")
        code = ", ".join(filter(provenance.is_code, files))
        if code and not trust:
            raise InputError(
                f"this would import, and so run, {code}. The hashes match. Read the code, and then "
                "add --trust"
            )
        print(printable(f"Running: jbea {shlex.join(arguments)}"), file=sys.stderr)
        invocation = provenance.Invocation(arguments, allowed=files)
        token = provenance.CURRENT.set(invocation)
        try:
            context.find_root().command.main(arguments, "jbea", standalone_mode=False)
        finally:
            provenance.CURRENT.reset(token)
    if invocation.result is None:
        raise InputError("the saved command gives no result")
    return invocation.result
