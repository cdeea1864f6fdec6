"""The confidence and prediction bands of a fitted curve, to first order in its parameters."""

from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.vectors import by_name
from jbea.engine.batching.once import probe
from jbea.inference.curves import curves
from jbea.models.derivatives import value_and_slopes
from jbea.models.families import Counting, Family, NormalErrors
from jbea.models.regression import Mean, Regression
from jbea.numerics.bisection import bisect
from jbea.results import Document, Estimate, Function, PyTree, with_error

_NODES = 32  # equally likely values of the curve, over which a new response is averaged
_HALVINGS = 25  # which leave an error below 1e-4 standard deviations
_ROUNDING = 1e-9
_FAR = 1e3  # standard deviations, past any 2.5% quantile, even of a Cauchy error

_SHOWN, _GRID = 2000, 300  # the rows in a plot, and the points of its line
_BANDED = 60  # points of a prediction band that are computed: its width changes slowly


class Uncertainty(NamedTuple):
    """How well the parameters of a fit are known.

    Attributes:
        root: The matrix R for which R.T @ R is their covariance. With it, the variance of a
            prediction is a sum of squares, which does not cancel.
        freedom: The degrees of freedom of Student's t, for intervals.
        dispersion: The factor on the variance of a response of weight 1.
        overdispersed: Whether counts scatter more than their family allows. `root` allows for
            that, but the distribution of a new count is then unknown.
    """

    root: np.ndarray
    freedom: float
    dispersion: float
    overdispersed: bool = False

    @property
    def covariance(self) -> np.ndarray:
        return np.asarray(self.root.T @ self.root + 0.0)  # the sum turns -0 into 0


@probe
def _delta_method(
    function: Function, position: PyTree, x: PyTree, rows: Array, root: Array
) -> PyTree:
    """`rows` only gives their number, since `x` is empty for a curve without predictors."""
    point, unravel = ravel_pytree(position)

    def at_row(row: PyTree, _: Array) -> tuple[Array, Array]:
        value, slopes = value_and_slopes(lambda at: jnp.asarray(function(unravel(at), row)), point)
        return value, jnp.linalg.norm(slopes @ root.T, axis=-1)

    return jax.vmap(at_row)(x, rows)


def linearized(
    function: Function, position: PyTree, x: PyTree, rows: int, root: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `function(position, row)` for each row, and its standard error."""
    value, stderr = _delta_method(function, position, x, np.zeros(rows), root)
    return value, stderr


def confidence(family: Family, mean: np.ndarray, stderr: np.ndarray, freedom: float) -> Estimate:
    """Returns the curve with its 95% interval, which stays among the family's possible means."""
    half = with_error(0 * mean, stderr, freedom).interval[1]
    with np.errstate(all="ignore"):
        return Estimate(mean, stderr, (family.moved(mean, -half), family.moved(mean, half)))


def prediction(
    family: Family, mean: np.ndarray, stderr: np.ndarray, weight: np.ndarray, freedom: float
) -> Estimate:
    """Returns the curve with the 2.5% and 97.5% quantiles of a new response as its interval.

    Args:
        weight: That of the new response, from `absolute_weight`.
    """
    spread = np.sqrt(stderr**2 + family.variance(mean) / weight)
    if isinstance(family, NormalErrors):
        return with_error(mean, spread, freedom)
    widening = with_error(0, 1, freedom).interval[1] / with_error(0, 1).interval[1]
    nodes = np.vectorize(NormalDist().inv_cdf)((np.arange(_NODES)[:, None, None] + 0.5) / _NODES)
    levels = np.array([[0.025], [0.975]])
    with np.errstate(all="ignore"):
        means = family.moved(mean, nodes * stderr)

        def below_quantile(gap: np.ndarray) -> np.ndarray:
            return np.asarray(family.cdf(mean + gap, means, weight).mean(0) < levels)

        _, gaps = bisect(below_quantile, -_FAR * spread, _FAR * spread, _HALVINGS)
    ends = mean + widening * gaps
    if isinstance(family, Counting):  # the step of the distribution lies just below
        ends = np.floor(ends / family.spacing(weight) + _ROUNDING) * family.spacing(weight)
    return Estimate(mean, spread, (ends[0], ends[1]))


def absolute_weight(
    model: Regression, position: PyTree, weight: PyTree, dispersion: float
) -> np.ndarray:
    """Returns the weight divided by the estimated variance of the errors, if there is one."""
    scale = position[model.response.scale] if model.response.scale else 1
    return np.asarray(weight / max(dispersion * scale**2, np.finfo(float).tiny))


def curve_for_plots(
    model: Regression, position: PyTree, uncertainty: Uncertainty, with_bands: bool
) -> tuple[Document, np.ndarray]:
    """Returns `Fit.curve`, which is small enough to be saved, and the fitted mean of every row.

    With one predictor, the first also has the line between the rows.
    """
    data, family = model.data, model.response.family
    columns = by_name(data["x"])
    name, x = next(iter(columns.items())) if len(columns) == 1 else ("", np.zeros(()))
    grid = np.linspace(x.min(), x.max(), _GRID if x.ndim == 1 else 0)
    inputs = jax.tree.map(lambda _: np.append(x, grid), data["x"]) if len(grid) else data["x"]
    function, one = Mean(model.response), jax.tree.map(lambda leaf: leaf[None], position)
    means, line = np.split(curves(function, one, inputs, model.rows + len(grid))[0], [model.rows])

    shown = np.unique(np.linspace(0, model.rows - 1, _SHOWN).astype(int))
    weights = absolute_weight(model, position, model.weights, uncertainty.dispersion)
    curve: Document = {"y": data["y"][shown], "fitted": means[shown]}
    if "weight" in data or isinstance(family, Counting):
        curve["errors"] = np.sqrt(family.variance(means) / weights)[shown]
    if len(grid):
        curve |= {"predictor": name, "x": x[shown], "grid": grid, "line": line}
    if len(grid) and with_bands:
        along = jax.tree.map(lambda _: grid, data["x"])
        line, stderr = linearized(function, position, along, _GRID, uncertainty.root)
        curve["confidence"] = confidence(family, line, stderr, uncertainty.freedom).interval
        if np.ptp(weights) == 0 and not uncertainty.overdispersed:  # or a new one is unknown
            some = np.linspace(0, _GRID - 1, _BANDED).astype(int)
            new = prediction(family, line[some], stderr[some], weights[0], uncertainty.freedom)
            gaps = (np.interp(grid, grid[some], end - new.value) for end in new.interval)
            curve["prediction"] = [line + gap for gap in gaps]
    return curve, means
