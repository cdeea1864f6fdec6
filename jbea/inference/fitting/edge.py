"""A maximum on the edge of where the likelihood exists, as where a fitted chance reaches 1."""

import numpy as np

from jbea.core.vectors import by_name, shaped
from jbea.inference.curves import curves
from jbea.inference.surface import Surface
from jbea.models.families import Binomial, Counting
from jbea.models.regression import Mean, Regression

_STEPS = 4.0 ** np.arange(-50, 51)  # of every size that a standard error may have
_NEAR = 0.01  # of a standard error
_LISTED = 3  # rows, or predictors of one


def edge_near(surface: Surface, x: np.ndarray, names: list[str]) -> str:
    """Describes the edge, if one inside the box is far nearer to `x` than a standard error."""
    margins = np.diag(_NEAR * _widths(surface, x))
    points = x + np.vstack([margins, -margins])
    inside = ((surface.low <= points) & (points <= surface.high)).all(1)
    beyond = inside & (surface(points) == -np.inf)
    if not beyond.any():
        return ""
    model = surface.model
    if isinstance(model, Regression) and (
        rows := _impossible_means(surface, model, points[beyond])
    ):
        return rows
    steps = [
        f"{names[index % len(x)]} is {'raised' if index < len(x) else 'lowered'}"
        for index in np.flatnonzero(beyond)[:_LISTED]
    ]
    return f"the likelihood becomes 0 or undefined as soon as {' or '.join(steps)}"


@np.errstate(all="ignore")
def _widths(surface: Surface, x: np.ndarray) -> np.ndarray:
    """Returns how far each parameter can move, on its wider side, before the fit is clearly worse.

    That is a fall of the log likelihood by a half. It is 0 for a parameter that is never felt.
    """
    value, widths = surface(x[None])[0], np.zeros(len(x))
    for axis, way in enumerate(np.eye(len(x))):
        for sign in (1, -1):
            points = x + sign * np.outer(_STEPS, way)
            points = points[surface.contains(points)[:, axis]]
            if len(points):
                fallen = (value - surface(points)) * surface.unit_power(value) > 0.5
                width = abs(points[fallen.argmax(), axis] - x[axis]) if fallen.any() else 0
                widths[axis] = max(widths[axis], width)
    return widths


def _impossible_means(surface: Surface, model: Regression, points: np.ndarray) -> str:
    """Names the rows whose expected count or chance has left its range at those points."""
    if not isinstance(family := model.response.family, Counting):
        return ""
    means = curves(Mean(model.response), shaped(points, surface.like), model.data["x"], model.rows)
    edges = {"expected count reaches 0": means < 0}
    if isinstance(family, Binomial):
        edges = {"chance reaches 0": means < 0, "chance reaches 1": means > 1}
    return " and ".join(
        f"the fitted {edge} {_where(model, np.flatnonzero(crossed.any(0)))}"
        for edge, crossed in edges.items()
        if crossed.any()
    )


def _where(model: Regression, rows: np.ndarray) -> str:
    columns = by_name(model.data["x"])
    if 0 < len(columns) <= _LISTED and all(column.ndim == 1 for column in columns.values()):
        places = [", ".join(f"{n} = {x[row]:g}" for n, x in columns.items()) for row in rows]
    else:
        places = [f"row {row} (from 0)" for row in rows]
    distinct = list(dict.fromkeys(places))
    return f"at {'; '.join(distinct[:_LISTED])}{' and elsewhere' if distinct[_LISTED:] else ''}"
