"""A regression: a curve, and a family of errors about it."""

import math
import typing
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.adapters.functions import ScalarFunction
from jbea.core.pytree import pytree, static
from jbea.models.derivatives import value_and_slopes
from jbea.models.families import Family, NormalErrors, Scaled, Scored
from jbea.models.formula import Curve
from jbea.models.model import Model, Summary, as_rows
from jbea.models.parameters import BoundedModel
from jbea.numerics.bounds import Ends, as_interval
from jbea.results import Document, Function, InputError, PyTree

_FINEST = 1e-11  # errors below this share of y are treated as this large while searching
_VARIED = 1e-8  # or below this share of its spread, if that is less: y may have a large offset
_ROUNDED = 4 * 2.0**-52  # but no search gets below this share of y
_TINY = 1e-130  # a size of y at which all the copies of such errors still have a finite power
_ENTROPY = 2.0  # about minus the log density of an error of scale 1
_SCALES = (1e-12, 1e3)  # of the responses' range: between these the size of their errors is sought
_EPS = float(np.finfo(float).eps)


@pytree
class Response:
    """A curve and a family. Calling it gives the log likelihood of a row.

    Attributes:
        fixed: The curve's parameters that are held.
        scale: The name of a parameter that is the size of the errors, and none of the curve's.
    """

    curve: ScalarFunction
    family: Family
    fixed: dict[str, PyTree]
    scale: str | None = static(default=None)

    @property
    def name(self) -> str:
        return self.curve.name

    def mean(self, parameters: PyTree, x: PyTree) -> Array:
        own = {name: value for name, value in parameters.items() if name != self.scale}
        return self.curve(own | self.fixed, x)

    def about(self, mean: Array, parameters: PyTree, row: PyTree) -> Array:
        """The log likelihood of a row if the curve has this value there."""
        weight = row.get("weight", 1.0) / (parameters[self.scale] ** 2 if self.scale else 1)
        return self.family.log_density(row["y"], mean, weight)

    def __call__(self, parameters: PyTree, row: PyTree) -> Array:
        return self.about(self.mean(parameters, row["x"]), parameters, row)


@pytree
class HalfDeviance(Response):
    """Gives the log likelihood less that of a perfect fit, for errors of the scale 1.

    That difference keeps its digits as it nears 0.
    """

    def __call__(self, parameters: PyTree, row: PyTree) -> Array:
        mean, family = self.mean(parameters, row["x"]), typing.cast(Scored, self.family)
        return -jnp.asarray(row.get("weight", 1.0) * family.deviance(row["y"], mean)) / 2


@pytree
class Mean:
    """The curve of a response, as a function of all that is estimated."""

    response: Response

    @property
    def name(self) -> str:
        return self.response.name

    def __call__(self, parameters: PyTree, x: PyTree) -> Array:
        return self.response.mean(parameters, x)


def scale_name(taken: Mapping[str, object]) -> str:
    """Returns a name that is still free for the size of the errors as a parameter."""
    return next(name for name in ("sigma", "noise", "noise_sigma") if name not in taken)


def scale_range(data: PyTree) -> Ends:
    """Returns the range in which an unknown size of the errors is sought."""
    size = np.ptp(data["y"]) or np.abs(data["y"]).max() or 1
    size = size * np.mean(data.get("weight", 1)) ** 0.5
    return as_interval(*(size * share for share in _SCALES))


@jax.tree_util.register_pytree_node_class
class Regression(BoundedModel):
    """The model of a `Response`. Its rows have `x`, `y` and perhaps `weight`."""

    @property
    def response(self) -> Response:
        return typing.cast(Response, self.log_likelihood.function)

    @property
    def described(self) -> Document:
        response, weights = self.response, "weight" in self.data
        more = {"fixed": response.fixed, "weighted": weights, "absolute": weights and self.absolute}
        if not isinstance(response.family, NormalErrors):
            more["family"] = response.family
        return super().described | {name: value for name, value in more.items() if value}

    @property
    def absolute(self) -> bool:
        """Whether the size of the errors is given."""
        return isinstance(self.response.family, Scaled) and self.response.scale is None

    @property
    def freedom(self) -> int:
        parts = self.prior.parts
        return self.rows - sum(np.size(parts[n].low) for n in parts if n != self.response.scale)

    @property
    def weights(self) -> PyTree:
        return self.data.get("weight", np.ones(self.rows))

    @property
    def resolution(self) -> PyTree:
        """The size of the weighted responses, by which rounding limits how well they can fit."""
        y = self.data["y"]
        size = (self.data.get("weight", 1) * y**2).mean() ** 0.5
        return size + (size == 0) + _TINY

    def predictors(self, x: PyTree) -> PyTree:
        """Reads new rows. A formula takes a table, or the values of its one predictor."""
        if not isinstance(self.response.curve.function, Curve):
            return as_rows(x)
        from jbea.models.tables.table import read_table

        names = list(self.data["x"])
        if len(names) == 1 and not isinstance(x, str | Mapping) and np.ndim(x) < 2:
            x = {names[0]: np.atleast_1d(x)} if np.asarray(x).dtype.kind != "O" else x
        if (table := read_table(x, names)).dropped:
            raise InputError(f"row {table.kept.argmin()} to predict (from 0) has a missing value")
        return table.columns

    def rounding(self, best: PyTree) -> PyTree:
        typical = -best / self.rows + np.log(self.weights).mean() / 2 - _ENTROPY
        scale = np.exp(np.clip(typical, -300, 300)) if self.response.scale else 1
        return super().rounding(best) + _EPS * self.rows**0.5 * self.resolution / scale

    def summary(self, best: float) -> Summary:
        """An estimated scale is too small by about the factor that it is for normal errors."""
        if self.response.scale is None:
            return Summary(best)
        return Summary(best, self.rows / self.freedom, self.freedom)

    def _reverse_derivatives(self, x: Array, unravel: Function, row: PyTree) -> tuple[Array, Array]:
        """A hand-written rule may have no derivative itself, so the curve is taken as linear."""
        mean, slopes = value_and_slopes(lambda x: self.response.mean(unravel(x), row["x"]), x)

        def linearized(z: Array) -> Array:
            return self.response.about(mean + slopes @ (z - x), unravel(z), row)

        return jax.grad(linearized)(x), jax.hessian(linearized)(x)


@jax.tree_util.register_pytree_node_class
class ScoredRegression(Regression):
    """The model of a `HalfDeviance`, for errors of known size and for counts."""

    @property
    def family(self) -> Scored:
        return typing.cast(Scored, self.response.family)

    def rounding(self, best: PyTree) -> PyTree:
        y, residual = self.data["y"], np.maximum(2 * abs(best) / self.rows, 1) ** 0.5
        size = np.linalg.norm(y * (self.weights / self.family.variance(y.mean())) ** 0.5)
        return Model.rounding(self, best) + _EPS * residual * size

    def summary(self, best: float) -> Summary:
        perfect = self.family.saturated(self.data["y"], self.weights).sum()
        return Summary(float(perfect + best), deviance=2 * abs(best))

    def derivatives(self, x: Array, unravel: Function, *, robust: bool) -> tuple[Array, Array]:
        """They are always robust. The curvature is Fisher's, which is never indefinite."""

        def term(row: PyTree) -> tuple[Array, Array, Array]:
            mean, slope = value_and_slopes(lambda x: self.response.mean(unravel(x), row["x"]), x)
            return (
                row["y"] - mean,
                slope / self.family.variance(mean) * row.get("weight", 1.0),
                slope,
            )

        def summed(terms: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            """As products of matrices. A sum of outer products would compute each slope anew."""
            residuals, weighted, slopes = jax.lax.optimization_barrier(terms)
            return residuals @ weighted, weighted.T @ slopes

        gradient, curvature = self.sum_rows(term, self.rows, summed=summed)
        return gradient, curvature


@jax.tree_util.register_pytree_node_class
class LeastSquares(ScoredRegression):
    """Normal errors of an unknown size. The power of the likelihood is 1 / their variance."""

    @property
    def absolute(self) -> bool:
        return False

    def unit_power(self, best: PyTree, rows: PyTree) -> PyTree:
        freedom, size = rows - (self.rows - self.freedom), self.resolution
        spread = self.data["y"].std() * (self.weights.mean() ** 0.5 if "weight" in self.data else 1)
        least = (_VARIED * spread).clip(_ROUNDED * size, _FINEST * size) ** 2
        freedom += (freedom <= 0) * rows  # a population's first rows may be fewer than p
        return 1 / (abs(-2 * best / freedom) + least)

    def rounding(self, best: PyTree) -> PyTree:
        residual = self.unit_power(best, self.rows) ** -0.5
        return _EPS * (4 * abs(best) + self.rows**0.5 * residual * self.resolution)

    def summary(self, best: float) -> Summary:
        squares, perfect = 2 * abs(best), super().summary(0).log_likelihood or 0
        found = perfect - self.rows / 2 * (math.log(squares / self.rows) + 1) if squares else None
        return Summary(found, squares / self.freedom, self.freedom, squares, concentrated=1)
