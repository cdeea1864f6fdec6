"""A maximum on the edge of where the likelihood exists, as where a fitted chance reaches 1."""

import numpy as np

from jbea.core.vectors import by_name, shaped
from jbea.inference.curves import curves
from jbea.inference.surface import Surface
from jbea.models.families import Binomial, Counting
from jbea.models.regression import Mean, Regression

_LISTED = 3  # rows, or predictors of one


def edge_near(surface: Surface, x: np.ndarray, margins: np.ndarray, names: list[str]) -> str:
    """Describes the edge if a step of its margin along some axis crosses one, inside the box."""
    points = x + np.vstack([np.diag(margins), -np.diag(margins)])
    beyond = surface.contains(points).all(1) & (surface(points) == -np.inf)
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
