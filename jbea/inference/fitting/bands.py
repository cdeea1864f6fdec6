"""A fitted curve beside its data: its bands, to first order, and how well it fits."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.vectors import by_name
from jbea.engine.batching.once import probe
from jbea.engine.batching.slopes import with_slopes
from jbea.inference.curves import curves
from jbea.models.families import Counting, Family, NormalErrors
from jbea.models.regression import Mean, Regression, ScoredRegression
from jbea.numerics.bisection import bisect
from jbea.results import Document, Estimate, Function, PyTree, with_error

_NODES = 32  # equally likely values of the curve, over which a new response is averaged
_HALVINGS = 25  # which leave an error below 1e-4 standard deviations
_ROUNDING = 1e-9
_FAR = 1e3  # standard deviations, past any 2.5% quantile, even of a Cauchy error

_SHOWN, _GRID = 2000, 300
_BANDED = 60  # points of a prediction band that are computed: its width changes slowly
_MISFIT = 1e-3  # the chance below which the scatter is called too large or too small
_ALARM = 3.1  # the same in standard deviations


class Uncertainty(NamedTuple):
    """Attributes:
    root: R, such that R.T @ R is the covariance. A sum of squares does not cancel.
    freedom: Of Student's t, for intervals.
    dispersion: The factor on the variance of a response of weight 1.
    """

    root: np.ndarray
    freedom: float
    dispersion: float


@probe
def _sloped(function: Function, position: PyTree, x: PyTree, rows: Array, root: Array) -> PyTree:
    here, unravel = ravel_pytree(position)

    def one(row: PyTree, _: Array) -> tuple[Array, Array]:
        value, slopes = with_slopes(lambda at: jnp.asarray(function(unravel(at), row)), here)
        return value, jnp.linalg.norm(slopes @ root.T, axis=-1)

    return jax.vmap(one)(x, rows)


def linearized(
    function: Function, position: PyTree, x: PyTree, rows: int, root: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`function(position, row)` for each row, and its standard error."""
    value, stderr = _sloped(function, position, x, np.zeros(rows), root)
    return value, stderr


def confidence(family: Family, mean: np.ndarray, stderr: np.ndarray, freedom: float) -> Estimate:
    half = with_error(0 * mean, stderr, freedom).interval[1]
    with np.errstate(all="ignore"):
        return Estimate(mean, stderr, (family.moved(mean, -half), family.moved(mean, half)))


def prediction(
    family: Family, mean: np.ndarray, stderr: np.ndarray, weight: np.ndarray, freedom: float
) -> Estimate:
    """The 2.5% and 97.5% quantiles of a new response, whose weight is absolute."""
    from scipy.special import ndtri

    spread = np.sqrt(stderr**2 + family.variance(mean) / weight)
    if isinstance(family, NormalErrors):
        return with_error(mean, spread, freedom)
    wider = with_error(0, 1, freedom).interval[1] / with_error(0, 1).interval[1]
    nodes = ndtri((np.arange(_NODES)[:, None, None] + 0.5) / _NODES)
    levels = np.array([[0.025], [0.975]])
    with np.errstate(all="ignore"):
        means = family.moved(mean, nodes * stderr)

        def below(gap: np.ndarray) -> np.ndarray:
            return np.asarray(family.cdf(mean + gap, means, weight).mean(0) < levels)

        _, high = bisect(below, -_FAR * spread, _FAR * spread, _HALVINGS)
    ends = mean + wider * high
    if isinstance(family, Counting):  # the step of the distribution lies just below
        ends = np.floor(ends / family.grain(weight) + _ROUNDING) * family.grain(weight)
    return Estimate(mean, spread, (ends[0], ends[1]))


def absolute(model: Regression, position: PyTree, weight: PyTree, dispersion: float) -> np.ndarray:
    """A weight, with the size of the errors in it."""
    scale = position[model.response.scale] if model.response.scale else 1
    return np.asarray(weight / max(dispersion * scale**2, np.finfo(float).tiny))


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
