"""How a command ends: the result printed, the figure saved, and an exit code."""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import typer

from jbea.cli import provenance
from jbea.results.errors import InputError
from jbea.results.result import Result


def require_writable(path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        cause = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
        raise InputError(f"cannot write {path}: {cause}")


def answer(
    compute: Callable[[], Result], as_json: bool, plot: Path | None, *, recorded: bool = True
) -> None:
    if plot is not None:  # before the work, not after it
        from jbea.report.figure import check_format

        check_format(plot)
        require_writable(plot)
    with contextlib.redirect_stdout(sys.stderr):  # a user's print must not spoil the JSON
        result = compute()
    if recorded and (invocation := provenance.CURRENT.get()):
        if invocation.allowed is not None:
            invocation.result = result
            return
        result = replace(result, settings=result.settings | {"command": invocation.record()})
    print(result.to_json() if as_json else result)
    if plot is not None:
        result.plot(plot)
    raise typer.Exit(0 if result.status == "ok" else 1)
