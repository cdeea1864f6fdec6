"""How a command ends: the result printed, the figure saved, and an exit code."""

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import typer

from jbea.cli import provenance
from jbea.cli.parsing import options as o
from jbea.cli.process import say
from jbea.results import InputError, PyTree, Result, Status, first_line


class Answer(NamedTuple):
    """A result, and the files to write after it is printed, each with what writes it."""

    result: Result
    files: list[tuple[Path, Callable[[Path], object]]]


def answer(
    compute: Callable[[], Result | Answer],
    as_json: bool,
    outputs: dict[str, Path],
    *,
    recorded: bool = True,
) -> None:
    """`outputs` are the files that the command will write, by their flags."""
    invocation = provenance.CURRENT.get()
    if plot := outputs.get("--plot"):  # before the work, not after it
        from jbea.report.figure import check_format

        check_format(plot)
    invocation.destinations = provenance.Destinations(outputs)
    # A user's print must not spoil the JSON.
    with contextlib.redirect_stdout(sys.stderr), invocation.destinations.watching():
        found = compute()
    result, files = found if isinstance(found, Answer) else (found, [])
    shown = invocation.recorded(result) if recorded else result
    if invocation.located is not None:
        invocation.result = shown.to_dict()
        return

    def save(path: Path, write: Callable[[Path], object]) -> None:
        invocation.destinations.refuse_opened(path)
        write(path)

    files += [(plot, shown.plot)] if plot else []
    writers = [("standard output", lambda: say(shown.to_json() if as_json else shown))]
    write_all([*writers, *((str(each[0]), functools.partial(save, *each)) for each in files)])
    raise typer.Exit(0 if result.status == Status.OK else 1)


def write_all(outputs: list[tuple[str, Callable[[], object]]]) -> None:
    """An output that fails does not keep the others from being written."""
    failures = []
    for name, write in outputs:
        try:
            write()
        except Exception as error:
            failures.append(f"cannot write {name}: {_cause(error)}")
    if failures:
        raise InputError("; ".join(failures))


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) if isinstance(error, InputError) else first_line(error)


def answering(compute: Callable[..., Result | Answer]) -> Callable[..., None]:
    """Makes a command of a function that gives a result.

    An argument whose type is a dataclass becomes the flags in its fields, and all commands take
    `--json`, `--plot` and `--csv`.
    """
    own = inspect.signature(compute).parameters
    groups: dict[str, PyTree] = {
        n: p.annotation for n, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def command(as_json: o.Json = False, plot: o.Plot = None, **flags: PyTree) -> None:
        given: PyTree = {f"--{name}": value for name, value in (flags | {"plot": plot}).items()}
        outputs = {flag: given[flag] for flag in provenance.OUTPUTS if given.get(flag)}
        for name, group in groups.items():
            flags[name] = group(**{field: flags.pop(field) for field in fields[name]})
        table = None if "csv" in own else flags.pop("csv")

        def computed() -> Answer:
            found = compute(**flags)
            result, files = found if isinstance(found, Answer) else (found, [])
            return Answer(result, [*files, (table, result.to_csv)] if table else files)

        answer(computed, as_json, outputs)

    listed = [each for name in own for each in fields.get(name, {name: own[name]}).values()]
    listed += list(inspect.signature(command).parameters.values())[:2]
    if "csv" not in own:
        keyword = inspect.Parameter.KEYWORD_ONLY
        listed.append(inspect.Parameter("csv", keyword, default=None, annotation=o.Csv))
    flags = [each.replace(kind=each.KEYWORD_ONLY) for each in listed]
    functools.update_wrapper(command, compute, ("__name__", "__doc__"))
    command.__annotations__ = {each.name: each.annotation for each in flags}
    vars(command)["__signature__"] = inspect.Signature(flags)
    return command
