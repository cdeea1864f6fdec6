"""How a command ends: the result printed, the figure saved, and an exit code."""

import contextlib
import dataclasses
import functools
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import typer

from jbea.cli import provenance, streams
from jbea.cli.parsing import options as o
from jbea.results import InputError, PyTree, Result, first_line


class Answer(NamedTuple):
    """A result, and the files to write after it is printed, each with what writes it."""

    result: Result
    files: list[tuple[Path, Callable[[Path], object]]]


def require_writable(path: Path) -> None:
    real = Path(os.path.realpath(path))
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not real.parent.is_dir():
        folder = real.parent if path.is_symlink() else path.parent
        raise InputError(f"cannot write {path}: there is no folder {folder}")
    if not os.access(path if path.exists() else real.parent, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")


def answer(
    compute: Callable[[], Result | Answer],
    as_json: bool,
    plot: Path | None,
    *,
    recorded: bool = True,
) -> None:
    if plot is not None:  # before the work, not after it
        from jbea.report.figure import check_format

        check_format(plot)
        require_writable(plot)
    with contextlib.redirect_stdout(sys.stderr):  # a user's print must not spoil the JSON
        found = compute()
    result, files = found if isinstance(found, Answer) else (found, [])
    if recorded and (invocation := provenance.CURRENT.get()):
        if invocation.allowed is not None:
            invocation.result = result
            return
        result = dataclasses.replace(
            result, settings=result.settings | {"command": invocation.record()}
        )
    outputs = [("standard output", lambda: streams.say(result.to_json() if as_json else result))]
    files += [(plot, result.plot)] if plot else []
    _write_all([*outputs, *((str(path), functools.partial(save, path)) for path, save in files)])
    raise typer.Exit(0 if result.status == "ok" else 1)


def _write_all(outputs: list[tuple[str, Callable[[], object]]]) -> None:
    """An output that fails does not keep the others from being written."""
    failures = []
    for name, write in outputs:
        try:
            write()
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else None
            failures.append(f"cannot write {name}: {cause or first_line(error)}")
    if failures:
        raise InputError("; ".join(failures))


def answering(compute: Callable[..., Result | Answer]) -> Callable[..., None]:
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
