"""The command that runs a benchmark study."""

import inspect
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jbea
from jbea.cli.output import Answer, answering
from jbea.cli.parsing import options as o
from jbea.results import Document, Function, InputError, PyTree, count

_ALGORITHMS = "Strategies, as in rate. Each may have its own constants, as in cma:active=true."
_PROBLEMS = (
    "bbob (the default), a choice such as bbob:1,8,15-19, or FILE.py:NAME for a dict of functions."
)
_FUNCTION = (
    "In place of --problems: a function as in runtime, whose minimum is 0 unless @MINIMUM follows. "
    "May be repeated."
)
_TARGETS = "Heights above the optimum; by default COCO's 51, from 100 to 1e-8."
_START = "One number for all coordinates; by default each is uniform between -4 and 4."
_CHECKPOINT = "Keep each finished cell there. A later study computes only the cells that it lacks."


@answering
def benchmark(
    names: Annotated[list[str], Argument(metavar="ALGORITHM...", help=_ALGORITHMS)],
    problems: Annotated[str | None, o.flag("problems", "NAME", _PROBLEMS)] = None,
    function: Annotated[list[str] | None, o.flag("function", "NAME", _FUNCTION)] = None,
    dims: Annotated[str, o.flag("dims", "A,B", "The dimensions.")] = "2,5,10",
    runs: Annotated[int, o.flag("runs", "N", "The runs in each cell.")] = 15,
    budget: Annotated[
        float, o.flag("budget", "N", "The evaluations of a run, for each dimension.")
    ] = 1000,
    targets: Annotated[str | None, o.flag("targets", "A,B", _TARGETS)] = None,
    restarts: o.Restarts = None,
    start: Annotated[float | None, o.flag("start", "X", _START)] = None,
    sigma: Annotated[float, o.flag("sigma", "S", "The first step size.")] = 2.0,
    host: o.Host = False,
    coco: Annotated[Path | None, o.flag("coco", "DIR", "Save what cocopp reads.")] = None,
    key: o.Seed = 0,
    time_limit: o.TimeLimit = None,
    checkpoint: Annotated[Path | None, Option(metavar="DIR", help=_CHECKPOINT)] = None,
) -> Answer:
    """Compare strategies on the BBOB functions or on your own, in several dimensions."""
    from jbea.analysis.benchmark.coco import folders
    from jbea.cli.parsing import values

    for name in (name for name in names if names.count(name) > 1):
        raise InputError(f"{name} is named twice")
    algorithms = dict(map(_maker, names))
    if len(algorithms) < len(names):
        raise InputError("two files have an algorithm of one name: rename one")
    if coco:  # refused before the work, not after it
        folders(coco.expanduser(), algorithms)
    chosen = {} if targets is None else {"targets": values.point(targets, "--targets")}
    found = jbea.benchmark(
        algorithms,
        _problems(problems, function),
        key=key,
        dims=values.point(dims, "--dims"),
        runs=runs,
        budget=count("budget", budget),
        restarts=restarts,
        start=start,
        sigma=sigma,
        host=host or None,
        time_limit=time_limit,
        checkpoint=checkpoint,
        **chosen,
    )
    return Answer(found, [(coco, found.to_coco)] if coco and found.runs else [])


def _without_file(text: str) -> str:
    from jbea.cli.parsing import catalogue

    found = catalogue.reference(text)
    return ":".join(filter(None, found[1:])) if found else text


def _maker(text: str) -> tuple[str, Function]:
    """Returns an algorithm's name, and the function that makes it from the dimension."""
    from jbea.cli.parsing import catalogue, values
    from jbea.core.adapters.adoption import adopt

    name, constants = catalogue.with_constants(text)
    found = catalogue.find(name, "algorithm", catalogue.STRATEGIES)
    settings: Document = values.constants(constants, name)
    makes = adopt(found) is None and callable(found)
    if makes:
        values.check_names(found, settings, f"constant of {name}:", "dim")

    def usual(dim: int) -> PyTree:
        return catalogue.configured(found, name, dim, settings)

    def sized(dim: int, population: int | None = None) -> PyTree:
        sizes = {"population": population} if population else {}
        return catalogue.configured(found, name, dim, settings | sizes)

    resizable = makes and "population" in inspect.signature(found).parameters
    return _without_file(text), sized if resizable else usual


def _problems(problems: str | None, functions: list[str] | None) -> PyTree:
    from jbea.cli.parsing import catalogue, values

    if problems and functions:
        raise InputError("give either --problems or --function")
    if not functions:
        stored = catalogue.reference(problems or "")
        return stored.load() if stored else problems or "bbob"
    found = {}
    for text in functions:
        ends = re.fullmatch(r"(.*)@([^@/\\:]*)", text)
        name, minimum = (ends[1], values.number(ends[2], "a minimum")) if ends else (text, 0.0)
        if _without_file(name) in found:
            raise InputError(f"{_without_file(name)} is named twice")
        found[_without_file(name)] = (
            catalogue.function(name, "function", catalogue.OBJECTIVES),
            minimum,
        )
    return found
