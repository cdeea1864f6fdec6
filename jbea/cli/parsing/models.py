"""A model from a table, with a formula or with a likelihood in a user's file."""

import functools
import inspect
import re
from pathlib import Path

import jax

from jbea import bea
from jbea.cli import provenance
from jbea.cli.parsing import catalogue, values
from jbea.cli.parsing.options import Modelling
from jbea.core.adapters.functions import attributing_errors
from jbea.models.formula import parse
from jbea.models.model import Source
from jbea.models.parameters import (
    BoundedModel,
    Recorder,
    as_ends,
    completed,
    free_of,
    held_at,
    search_box,
)
from jbea.models.tables.table import read_table
from jbea.results import Document, InputError, PyTree, look_up

_PRIORS = "beta flat gamma half_cauchy half_normal log_uniform normal uniform"

Bounds = dict[str, tuple[float | None, ...]]


def as_bounds(texts: list[str] | None) -> Bounds:
    bounds = {}
    for name, text in values.pairs(texts, "--bounds").items():
        if text.count(":") != 1:
            raise InputError(f"--bounds takes NAME=LOW:HIGH, got '{name}={text}'")
        ends = (end.strip() for end in text.split(":"))
        bounds[name] = tuple(values.number(e, f"a bound of {name}") if e else None for e in ends)
    return bounds


def as_priors(texts: list[str] | None) -> dict[str, PyTree]:
    """Each is NAME=KIND(A,B) or NAME=KIND:A,B. A number may have its name, as in sd=2."""
    priors = {}
    for name, text in values.pairs(texts, "--prior").items():
        kind, _, rest = re.sub(r"\((.*)\)$", r":\1", text).partition(":")
        known = {each: vars(bea)[each] for each in _PRIORS.split()}
        make = look_up("prior", kind.strip().lower().replace("-", "_"), known)
        parts = [part.strip().rpartition("=") for part in rest.split(",") if part.strip()]
        given = [(key, values.number(x, f"the prior of {name}")) for key, _, x in parts]
        try:
            priors[name] = make(*(x for k, x in given if not k), **{k: x for k, x in given if k})
        except (InputError, TypeError) as error:
            takes = f"{make.__name__} takes {', '.join(inspect.signature(make).parameters)}"
            cause = error if isinstance(error, InputError) else takes
            raise InputError(f"the prior of {name}: {cause}") from None
    return priors


def model_of(flags: Modelling, parameters: list[str] | None = None) -> bea.Model:
    """`parameters` are names that are no columns, though they may have no bounds."""
    bounds, pairs = as_bounds(flags.bounds), values.pairs(flags.fix, "--fix").items()
    fixed = {name: values.number(text, f"the value of {name}") for name, text in pairs}
    reading = {name: vars(flags)[name] for name in ("sheet", "rows", "separator", "decimal")}
    weighing = {"errors": flags.errors, "weights": flags.weights, "trials": flags.trials}
    errors: Document = {n: _column(text) for n, text in weighing.items() if text is not None}
    errors |= {n: x for n, x in (("family", flags.family), ("df", flags.df)) if x is not None}
    table = provenance.located(flags.table)
    if found := catalogue.reference(flags.model):
        if errors:
            raise InputError(f"--{next(iter(errors))} needs a formula: a likelihood has its own")
        return _from_file(found, table, bounds, fixed, reading)
    named = {n: (None, None) for n in parameters or () if n in parse(flags.model)[1].names()}
    return bea.formula_model(flags.model, table, named | bounds, fixed=fixed, **errors, **reading)


def _column(text: str) -> str | float:
    """A column's name, or one number for all rows."""
    return (
        float(text)
        if re.fullmatch(r"[-+]?[\d.]*\d\.?(e[-+]?\d+)?", text) and text.count(".") < 2
        else text.strip("`")
    )


def _from_file(
    found: catalogue.Reference, path: Path, bounds: Bounds, fixed: Document, reading: Document
) -> bea.Model:
    """The function is `log_likelihood(parameters, row)`; both arguments are dicts."""
    name, function, row = found.name, found.load(), Recorder()
    with attributing_errors(f"the log likelihood `{name}` (its parameters: {', '.join(bounds)})"):
        jax.eval_shape(lambda p: function(Recorder(p), row), dict.fromkeys([*bounds, *fixed], 1.0))
    if not row:
        raise InputError(f"the log likelihood `{name}` reads no column, as in row['y']")
    table = read_table(path, list(row), **reading)
    ends = as_ends(bounds)
    held = held_at(fixed, ends)
    ends = free_of(completed(function, table.columns, ends, held, "likelihood"), held)

    @functools.wraps(function)
    def holding(parameters: PyTree, row: PyTree) -> PyTree:
        return function(parameters | held, row)

    box = search_box(ends, table.columns, table.columns)
    model = BoundedModel(box, table.columns, holding if held else function)
    model.source = Source(table.remarks, table.settings | ({"fixed": held} if held else {}))
    return model
