"""Regressions from what users give: a curve and arrays, or a formula and a table."""

import numbers
from collections.abc import Callable, Mapping

import jax
import numpy as np

from jbea.core.adapters.functions import scalar_function
from jbea.core.precision import working_in
from jbea.core.tracing import public
from jbea.models.families import Counting, Family, Scored, as_family
from jbea.models.formula import Curve, Node, parse
from jbea.models.model import Source, as_rows
from jbea.models.parameters import as_ends, completed, free_of, held_at, search_box
from jbea.models.priors import log_uniform
from jbea.models.redundancy import is_redundant
from jbea.models.regression import (
    HalfDeviance,
    LeastSquares,
    Mean,
    Regression,
    Response,
    ScoredRegression,
    scale_name,
    scale_range,
)
from jbea.models.weights import RowWeights, as_row_weights, for_each_row, weighted
from jbea.numerics.bounds import Ends, as_interval
from jbea.results import Function, InputError, PyTree


class TooFewRowsError(InputError):
    """For a table, the rows that were left out may be why."""


def _assembled(
    curve: Function,
    data: PyTree,
    ends: dict[str, Ends],
    fixed: dict[str, PyTree],
    family: Family,
    row_weights: RowWeights,
    where: Callable[[int], str],
) -> Regression:
    data, free = weighted(data, family, row_weights, where), free_of(ends, fixed)
    unknown = not isinstance(family, Counting) and row_weights.kind != "errors"
    rows, size = len(data["y"]), sum(low.size for low, _ in free.values())
    if rows < size + unknown:
        errors = " and the size of the errors" if unknown else ""
        raise TooFewRowsError(f"{rows} rows are too few for {size} parameters{errors}")
    box, function = search_box(free, data["x"], data["y"]), scalar_function(curve, "curve")
    if isinstance(family, Scored):
        response: Response = HalfDeviance(function, family, fixed)
        kind: type[Regression] = LeastSquares if unknown else ScoredRegression
    else:
        scale = scale_name(ends | fixed) if unknown else None
        kind, response = Regression, Response(function, family, fixed, scale)
        box |= {scale: log_uniform(*scale_range(data))} if scale else {}
    return kind(box, data, response, predict=Mean(response))


@public
def regression(
    curve: Function,
    x: PyTree,
    y: PyTree,
    bounds: PyTree,
    *,
    errors: PyTree = None,
    weights: PyTree = None,
    fixed: Mapping[str, PyTree] | None = None,
    family: str = "normal",
    trials: PyTree = None,
    df: float | None = None,
) -> Regression:
    """The model of responses `y` that scatter about `curve(parameters, x)`, to fit or to sample.

    Args:
        curve: A function of the dict of parameters and of one row of `x`.
        x: Any pytree of arrays, with one row for each value of `y`.
        y: The responses.
        bounds: `(low, high)` for each parameter, by name; or `(lows, highs)`, two dicts. An end may
            be None, and a parameter that is one number may be left out; or all, with None.
        errors: The known standard deviation of each response, or one for all.
        weights: In place of those, relative weights: 1 / variance, up to a factor that is
            estimated. A row of weight 0 is left out. For binomial shares, the numbers of trials.
        fixed: The values of parameters that are held, by name.
        family: `"normal"`, `"student_t"`, `"poisson"` (the curve is the expected count) or
            `"binomial"` (it is the chance of a success).
        trials: For a binomial `y` that counts the successes.
        df: The degrees of freedom of Student's t; by default 4.
    """
    data = as_rows({"x": as_rows(x) if jax.tree.leaves(x) else x, "y": as_rows(y)})
    if np.ndim(data["y"]) != 1:
        raise InputError(f"y must be a vector, got shape {np.shape(data['y'])}")
    data = jax.tree.map(lambda column: column.astype(float), data)
    ends, law = as_ends(bounds), as_family(family, df)
    held = held_at(fixed, ends)
    row_weights = as_row_weights(law, errors=errors, weights=weights, trials=trials)
    ends = completed(scalar_function(curve, "curve").function, data["x"], ends, held, "curve")
    return _assembled(curve, data, ends, held, law, row_weights, lambda row: f"row {row} (from 0)")


@public
def formula_model(
    formula: str,
    table: PyTree,
    bounds: PyTree = None,
    *,
    errors: PyTree = None,
    weights: PyTree = None,
    fixed: Mapping[str, float] | None = None,
    family: str = "normal",
    trials: PyTree = None,
    df: float | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    rows: str | tuple[int | None, int | None] | None = None,
) -> Regression:
    """The model of a formula on a table, to fit or to sample. The rest is as in `regression`.

    A name on the right side is a parameter if it has bounds, is fixed, or is not a column.

    Args:
        formula: Such as `"y = a*exp(-k*t)"`.
        table: The path of a text table or of an .xlsx workbook, a data frame, or a dict of arrays.
            Rows with a missing value are dropped and counted.
        errors: The name of a column, or numbers. So are `weights` and `trials`.
        sheet: The name of a workbook's sheet, if several have the columns.
        separator: What stands between the cells of a text, if its header does not show it.
        decimal: `"point"` or `"comma"`, if the numbers do not show it.
        rows: The lines that hold the observations, with both ends and numbered as in messages:
            `(5, 28)`, `"5:28"`, `"5:"` or `"5:12,15:22"`. The header is the nearest above them.

    >>> import jbea
    >>> table = {"t": [0, 1, 2, 3], "clicks": [80, 40, 20, 10]}
    >>> model = formula_model("clicks = n * 0.5^(t/half)", table, family="poisson")
    >>> round(jbea.fit(model, key=0).parameters["half"].value, 4)
    1.0
    """
    from jbea.models.tables.table import read_table

    if not isinstance(formula, str):
        raise InputError("the formula must be text such as 'y = a*x'; for a curve, use regression")
    (left, right), ends, law = parse(formula), as_ends(bounds), as_family(family, df)
    held = held_at(fixed, ends)
    row_weights = as_row_weights(law, errors=errors, weights=weights, trials=trials)
    for name in (*held, *ends):
        what = "is fixed" if name in held else "has bounds"
        if name in left.names():
            raise InputError(f"{name} {what}, but a parameter cannot be on the left side")
        if name not in right.names():
            raise InputError(f"{name} {what}, but is not in the formula")
    if not left.names():
        raise InputError("the left side of the formula must use a column")
    others = [name for name in right.names() if name not in ends and name not in held]
    column = [row_weights.values] if isinstance(row_weights.values, str) else []
    curve = Curve(formula.strip(), right)

    def as_parameter(name: str, columns: list[str]) -> tuple[bool, bool]:
        """Returns whether the name could be a parameter, and whether it must be: no other is."""
        parameters = [each for each in (*ends, *others) if each not in (name, *columns, *held)]
        parameters = [each for each in parameters if each not in left.names()]
        can = not is_redundant(curve, name, [*columns, *left.names()], parameters)
        return can, can and not parameters

    read = read_table(
        table,
        left.names(),
        possible=others,
        as_parameter=as_parameter,
        gapped=column,
        sheet=sheet,
        separator=separator,
        decimal=decimal,
        rows=rows,
    )
    x = {name: read.columns[name] for name in others if name in read.columns}
    unbounded = [name for name in others if name not in x]
    if "e" in unbounded and _is_base(right, "e"):
        raise InputError("e is not a column, and has no bounds: write exp(x) for e^x")
    if unbounded and not x and len(ends) + len(unbounded) > 1:
        raise InputError(
            f"no name on the right side ({', '.join(unbounded)}) is a column of {read.label} "
            f"(found: {read.header}). Put an unusual name in backquotes"
        )

    with working_in("float64"), np.errstate(all="ignore"):
        y = np.asarray(left.evaluate(read.columns))
    for row in np.flatnonzero(~np.isfinite(y))[:1]:
        raise InputError(f"{read.where(row)}: the left side of the formula is not finite there")
    if column:
        row_weights = row_weights._replace(values=read.columns[column[0]])
    elif row_weights.kind and not isinstance(row_weights.values, numbers.Real):
        values = for_each_row(row_weights.kind, row_weights.values, len(read.kept))
        row_weights = row_weights._replace(values=values[read.kept])
    ends |= {name: as_interval(None, None) for name in unbounded}
    try:
        model = _assembled(curve, {"x": x, "y": y}, ends, held, law, row_weights, read.where)
    except TooFewRowsError as error:
        raise InputError(f"{error}. {read.remarks}".strip(". ")) from None
    remarks = [read.remarks]
    if unbounded and x:
        remarks.append(f"Took {', '.join(x)} from the table, and the rest for parameters.")
    if row_weights.kind == "errors" and left.kind != "name":
        remarks.append("The errors are taken for those of the whole left side.")
    model.source = Source(" ".join(remarks).strip(), read.settings)
    return model


def _is_base(node: Node, name: str) -> bool:
    raised = node.kind == "^" and node.children[0] == Node("name", name)
    return raised or any(_is_base(child, name) for child in node.children)
