"""The weight of each row of a regression, from its error, its weight or its trials."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from jbea.core.constants import constant
from jbea.models.families import Binomial, Counting, Family, Scaled
from jbea.models.regression import Regression
from jbea.results import InputError, PyTree

_NOUNS = {"errors": "error", "weights": "weight", "trials": "number of trials"}


class RowWeights(NamedTuple):
    """What the user gave to weigh the rows by, if anything."""

    kind: str = ""  # errors, weights or trials
    values: PyTree = None


def as_row_weights(family: Family, **given: PyTree) -> RowWeights:
    found = [RowWeights(*pair) for pair in given.items() if pair[1] is not None]
    if len(found) > 1:
        raise InputError(f"give either {found[0].kind} or {found[1].kind}, not both")
    if given["errors"] is not None and isinstance(family, Counting):
        raise InputError(f"{family.name} counts have errors of their own: leave errors out")
    if given["trials"] is not None and not isinstance(family, Binomial):
        raise InputError("trials belong to the family binomial")
    return found[0] if found else RowWeights()


def for_each_row(name: str, value: PyTree, rows: int) -> np.ndarray:
    try:
        return np.broadcast_to(np.ma.filled(np.ma.asarray(value, float), np.nan), rows)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one number, or one for each of the {rows} rows") from None


def weighted(
    data: PyTree, family: Family, row_weights: RowWeights, where: Callable[[int], str]
) -> PyTree:
    """Returns the rows that count, with their weights, and refuses any impossible row.

    Args:
        where: Gives what a message calls the row with this index.
    """

    def refuse(faults: dict[str, np.ndarray], shown: np.ndarray) -> None:
        for cause, rows in faults.items():
            for row in np.flatnonzero(rows)[:1]:
                cause, _, advice = cause.partition(". ")
                value = "" if np.isnan(shown[row]) else f" ({shown[row]:.15g})"
                raise InputError(f"{where(row)}: {cause}{value}. {advice}".rstrip(". "))

    kind, y = row_weights.kind, data["y"]
    weight = for_each_row(kind, row_weights.values if kind else 1, len(y))
    if kind:
        noun = f"the {_NOUNS[kind]} is"
        faults = {f"{noun} missing": np.isnan(weight), f"{noun} negative": weight < 0}
        faults[f"{noun} zero"] = (weight == 0) & (kind == "errors" or (kind == "trials") & (y != 0))
        refuse(faults | {f"{noun} infinite": np.isinf(weight)}, weight)
    counted = weight > 0
    weight = np.where(counted, weight, 1) ** (-2 if kind == "errors" else 1)
    share = y / weight if kind == "trials" else y
    if isinstance(family, Counting):
        for cause, rows in family.faults(share, weight).items():
            refuse({cause: rows & counted}, weight if "number of" in cause else y)
        share = (share / family.spacing(weight)).round() * family.spacing(weight)
    data = data | {"y": share.clip(max=1) if isinstance(family, Binomial) else share}
    return jax.tree.map(lambda column: column[counted], data | ({"weight": weight} if kind else {}))


def weights_for(model: Regression, rows: int, **given: PyTree) -> PyTree:
    """Returns the weights of new rows. They need not be given if all the old rows have the same."""
    family = model.response.family
    name = "trials" if isinstance(family, Binomial) else "errors" if model.absolute else "weights"
    if other := next((n for n in given if given[n] is not None and n != name), None):
        raise InputError(f"this model takes {name} for new rows, not {other}")
    if not isinstance(family, Scaled | Binomial):
        return 1.0
    if given[name] is None:
        if np.ptp(model.weights):
            raise InputError(f"the rows have {name} of their own: give those of the new rows too")
        return model.weights[0]
    values = constant(name, given[name], array=True)
    if np.shape(values) not in ((), (rows,)):
        raise InputError(f"{name} must be one number, or one for each of the {rows} rows")
    return values ** (-2 if name == "errors" else 1)
