"""How a command ends: the result printed, the figure saved, and an exit code."""

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path

import typer

from jbea.cli import provenance
from jbea.cli.parsing import options as o
from jbea.results import InputError, PyTree, Result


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
        result = dataclasses.replace(
            result, settings=result.settings | {"command": invocation.record()}
        )
    print(result.to_json() if as_json else result)
    if plot is not None:
        result.plot(plot)
    raise typer.Exit(0 if result.status == "ok" else 1)


def answering(compute: Callable[..., Result]) -> Callable[..., None]:
    """Makes a command of a function that gives a result.

    An argument whose type is a dataclass becomes the flags in its fields, and all commands take
    `--json` and `--plot`.
    """
    own = inspect.signature(compute).parameters
    groups: dict[str, PyTree] = {
        n: p.annotation for n, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def command(as_json: o.Json = False, plot: o.Plot = None, **flags: object) -> None:
        for name, group in groups.items():
            flags[name] = group(**{field: flags.pop(field) for field in fields[name]})
        answer(lambda: compute(**flags), as_json, plot)

    listed = [each for name in own for each in fields.get(name, {name: own[name]}).values()]
    listed += list(inspect.signature(command).parameters.values())[:2]
    flags = [each.replace(kind=each.KEYWORD_ONLY) for each in listed]
    functools.update_wrapper(command, compute, ("__name__", "__doc__"))
    command.__annotations__ = {each.name: each.annotation for each in flags}
    vars(command)["__signature__"] = inspect.Signature(flags)
    return command
