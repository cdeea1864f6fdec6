"""A model from a table, with a formula or with a likelihood in a user's file."""

from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from jbea import bea
from jbea.cli import provenance
from jbea.cli.parsing import user_files, values
from jbea.core.border.functions import blame
from jbea.core.precision import working_in
from jbea.models import formula
from jbea.models.formula import Curve
from jbea.models.regression import search_box
from jbea.models.table import Table, read_table
from jbea.results import InputError, PyTree

Reader = Callable[[list[str]], Table]


def read(path: Path, separator: str | None, decimal: str | None, names: list[str]) -> Table:
    table = read_table(path, names, separator, decimal)
    provenance.reads(path)
    return table


def as_bounds(texts: list[str] | None) -> dict[str, tuple[float, float]]:
    bounds = {}
    for name, text in values.pairs(texts, "--bounds").items():
        if text.count(":") != 1:
            raise InputError(f"--bounds takes NAME=LOW:HIGH, got '{name}={text}'")
        low, high = (values.number(end, f"a bound of {name}") for end in text.split(":"))
        bounds[name] = low, high
    if not bounds:
        raise InputError("give each parameter a range, as in --bounds b1=0:100")
    return bounds


def from_formula(
    text: str, bounds: dict[str, tuple[float, float]], path: Path, read: Reader
) -> tuple[bea.Model, Table]:
    left, right = formula.parse(text)
    for name in bounds:
        if name in left.names():
            raise InputError(f"{name} has bounds, but a parameter cannot be on the left side")
        if name not in right.names():
            raise InputError(f"--bounds names {name}, which is not in the formula")
    if not left.names():
        raise InputError("the left side of the formula must use a column")
    predictors = [name for name in right.names() if name not in bounds]
    table = read(list(dict.fromkeys(left.names() + predictors)))
    with working_in("float64"):
        y = np.asarray(left.evaluate({n: jnp.asarray(x) for n, x in table.columns.items()}))
    if not np.isfinite(y).all():
        line = table.lines[np.argmin(np.isfinite(y))]
        raise InputError(f"{path}, line {line}: the left side of the formula is not finite there")
    x = {name: table.columns[name] for name in predictors}
    return bea.regression(Curve(text.strip(), right), x, y, bounds), table


class _Recorder(dict[str, PyTree]):
    """A row that notes which columns are asked for."""

    def __missing__(self, name: str) -> PyTree:
        return self.setdefault(name, jnp.ones(()))


def from_file(
    file: str, name: str | None, bounds: dict[str, tuple[float, float]], read: Reader
) -> tuple[bea.Model, Table]:
    """`name` is `log_likelihood(parameters, row)`; both arguments are dicts."""
    log_likelihood, row = user_files.load(file, name), _Recorder()
    with blame(f"the log likelihood `{name}` (its parameters: {', '.join(bounds)})"):
        jax.eval_shape(lambda p: log_likelihood(p, row), dict.fromkeys(bounds, 1.0))
    if not row:
        raise InputError(f"the log likelihood `{name}` reads no column, as in row['y']")
    table = read(list(row))
    return bea.Model(search_box(bounds), table.columns, log_likelihood), table
