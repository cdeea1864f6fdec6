"""A regression beside its data: how well it fits, and what a plot needs."""

import math
from typing import NamedTuple

import jax
import numpy as np

from jbea.core.vectors import by_name
from jbea.inference.curves import curves
from jbea.inference.fitting.bands import Uncertainty, absolute, confidence, linearized, prediction
from jbea.models.families import Counting
from jbea.models.regression import Mean, Regression, ScoredRegression
from jbea.results import Document, PyTree

_SHOWN, _GRID = 2000, 300
_BANDED = 60  # points of a prediction band that are computed: its width changes slowly
_MISFIT = 1e-3  # the chance below which the scatter is called too large or too small
_ALARM = 3.1  # the same in standard deviations


class Fitted(NamedTuple):
    curve: Document | None = None  # small enough to be saved with the result
    chi_square: float | None = None
    p_value: float | None = None
    remark: str = ""


def fitted(model: Regression, position: PyTree, known: Uncertainty, *, banded: bool) -> Fitted:
    """With one predictor, `curve` also has the line between the rows."""
    data, columns, size = model.data, by_name(model.data["x"]), model.rows
    name, x = next(iter(columns.items())) if len(columns) == 1 else ("", np.zeros(()))
    grid = np.linspace(x.min(), x.max(), _GRID * (x.ndim == 1))
    inputs = jax.tree.map(lambda _: np.append(x, grid), data["x"]) if len(grid) else data["x"]
    function, one = Mean(model.response), jax.tree.map(lambda leaf: leaf[None], position)
    means = curves(function, one, inputs, size + len(grid))[0]
    mean, family = means[:size], model.response.family
    rows = np.unique(np.linspace(0, size - 1, _SHOWN).astype(int))
    weight = absolute(model, position, model.weights, known.dispersion)
    errors = np.sqrt(family.variance(mean) / weight)
    curve: Document = {"y": data["y"][rows], "fitted": mean[rows]}
    if "weight" in data or isinstance(family, Counting):
        curve["errors"] = errors[rows]
    if len(grid):
        curve |= {"predictor": name, "x": x[rows], "grid": grid, "line": means[size:]}
    if len(grid) and banded:
        along = jax.tree.map(lambda _: grid, data["x"])
        line = family, *linearized(function, position, along, _GRID, known.root)
        curve["confidence"] = confidence(*line, known.freedom).interval
        if np.ptp(weight) == 0:
            some = np.linspace(0, _GRID - 1, _BANDED).astype(int)
            new = prediction(family, line[1][some], line[2][some], weight[0], known.freedom)
            gaps = (np.interp(grid, grid[some], end - new.value) for end in new.interval)
            curve["prediction"] = [line[1] + gap for gap in gaps]
    if not isinstance(model, ScoredRegression) or math.isfinite(known.freedom):
        return Fitted(curve)
    with np.errstate(all="ignore"):
        squares = float(np.nansum(((data["y"] - mean) / errors) ** 2))
    return Fitted(curve, squares, *_misfit(model, mean, squares))


def _misfit(model: ScoredRegression, mean: np.ndarray, squares: float) -> tuple[float | None, str]:
    """The chance of so large a chi-square, and a remark if the errors cannot be right."""
    from scipy.special import chdtrc

    freedom, counts = model.freedom, isinstance(model.family, Counting)
    if not freedom or (counts and np.all(model.family.variance(model.data["y"]) < 1e-9)):
        return None, ""  # outcomes of 0 and 1 say nothing of their own scatter
    chance, factor = float(chdtrc(freedom, squares)), math.sqrt(squares / freedom)
    # With few counts in a row, its square scatters more than a normal's does.
    excess = float(np.mean(model.family.excess(mean, model.weights)))
    large = chance < _MISFIT and squares - freedom > _ALARM * (freedom * max(2 + excess, 0)) ** 0.5
    if large or (chance > 1 - _MISFIT and not counts):
        stated = f"{model.family.name} counts do" if counts else "their errors say"
        advice = "" if counts else " If the errors are only relative, give 1/error^2 as weights."
        return chance, (
            f"The rows scatter {factor:.3g} times as much as {stated}, so the standard errors are "
            f"too {'small, or the curve is wrong' if large else 'large'}.{advice}"
        )
    return chance if abs(excess) < 1 else None, ""
