"""`jbea fit`."""

import dataclasses
import functools
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import Result

_MODEL = (
    "A formula such as 'y = b1*(1 - exp(-b2*x))', or FILE.py:NAME for a function "
    "log_likelihood(parameters, row)."
)


@answering
def fit(
    table: Annotated[Path, Argument(metavar="TABLE", help="A text table with a header.")],
    model: Annotated[str, o.flag("model", "FORMULA", _MODEL)],
    run: o.Run,
    bounds: Annotated[
        list[str] | None,
        o.flag("bounds", "NAME=LOW:HIGH", "The range of a parameter; one for each."),
    ] = None,
    separator: Annotated[
        str | None, o.flag("separator", "MARK", "Between cells, if the header does not show it.")
    ] = None,
    decimal: Annotated[
        str | None, o.flag("decimal", "MARK", "point or comma, if the numbers do not show it.")
    ] = None,
    polish: Annotated[bool, Option(help="Refine the result by Newton steps.")] = True,
    chains: Annotated[int, o.flag("chains", "N", "How many independent populations.")] = 4,
    population: Annotated[int | None, o.flag("population", "N", "Individuals in each.")] = None,
) -> Result:
    """Fit a model to a table, from a range for each parameter and no starting guess."""
    from jbea.cli.parsing import models, user_files

    box = models.as_bounds(bounds)
    read = functools.partial(models.read, table, separator, decimal)
    if found := user_files.reference(model):
        made, rows = models.from_file(found["file"], found["name"], box, read)
    else:
        made, rows = models.from_formula(model, box, table, read)
    result = jbea.fit(made, polish=polish, chains=chains, population=population, **vars(run))
    settings = result.settings | {"table": str(table), "dropped_rows": rows.dropped}
    plural = "s" * (rows.dropped > 1)
    note = f"Dropped {rows.dropped:,} row{plural} with missing values." * (rows.dropped > 0)
    units = (f"Took line {line} for units." for line in rows.units)
    message = " ".join(filter(None, [result.message, note, *units]))
    return dataclasses.replace(result, settings=settings, message=message)
