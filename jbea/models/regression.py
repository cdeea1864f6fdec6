"""A regression: a curve, and a family of errors about it."""

import typing
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.border.functions import ScalarFunction, scalar_function
from jbea.core.pytree import pytree
from jbea.core.vectors import flat
from jbea.engine.compile.slopes import with_slopes
from jbea.models.families import Family, NormalErrors
from jbea.models.model import Model, Summary, as_rows
from jbea.models.priors import Uniform, log_uniform, uniform
from jbea.results import Function, InputError, PyTree

_WIDE = 11  # a range whose ends differ by more than this factor spans more than a decade
_OVERFLOWING, _VAST = 1e300, 1e30  # a bound past the first stands for the second, whose square fits


@pytree
class Response:
    """A curve and a family. Calling it gives the log likelihood of a row, at dispersion 1."""

    curve: ScalarFunction
    family: Family

    @property
    def name(self) -> str:
        return self.curve.name

    def __call__(self, parameters: PyTree, row: PyTree) -> Array:
        return -self.family.deviance(row["y"], self.curve(parameters, row["x"])) / 2


@jax.tree_util.register_pytree_node_class
class Regression(Model):
    """The model of a `Response`. The power of its likelihood is 1 / dispersion."""

    @property
    def response(self) -> Response:
        return typing.cast(Response, self.log_likelihood.function)

    @property
    def freedom(self) -> int:
        return self.rows - sum(np.size(part.low) for part in self.prior.parts.values())

    def unit_power(self, best: PyTree, rows: PyTree) -> PyTree:
        family, freedom = self.response.family, rows - (self.rows - self.freedom)
        dispersion = family.dispersion(-2 * best, freedom + (freedom <= 0) * rows)
        return 1 / (abs(dispersion) + family.least_dispersion(self.data["y"]))

    def rounding(self, best: float) -> float:
        residual, size = (
            self.unit_power(best, self.rows) ** -0.5,
            self.response.family.resolution(self.data["y"]),
        )
        return float(np.finfo(float).eps * (4 * abs(best) + self.rows**0.5 * residual * size))

    def summary(self, best: float) -> Summary:
        family, deviance = self.response.family, 2 * abs(best)
        dispersion = family.dispersion(deviance, self.freedom)
        return Summary(
            family.log_likelihood(deviance, self.rows), dispersion, self.freedom, deviance
        )

    def derivatives(self, x: Array, unravel: Function, *, wary: bool) -> tuple[Array, Array]:
        """Always wary, and with the expected curvature (Fisher's), which is never indefinite."""

        def term(row: PyTree) -> tuple[Array, Array]:
            mean, slope = with_slopes(lambda x: self.response.curve(unravel(x), row["x"]), x)
            score, weight = self.response.family.score(row["y"], mean)
            return score * slope, weight * jnp.outer(slope, slope)

        gradient, curvature = self.sum_rows(term, self.rows)
        return gradient, curvature


def search_box(bounds: PyTree) -> dict[str, Uniform]:
    """Where a search starts: evenly over the decades if a range spans more than one."""
    if isinstance(bounds, tuple | list) and len(bounds) == 2 and dict in map(type, bounds):
        bounds = {
            name: (part.low, part.high)
            for name, part in typing.cast(PyTree, uniform(*bounds)).items()
        }
    if not isinstance(bounds, Mapping) or not bounds:
        raise InputError("bounds must be a dict from each parameter's name to (low, high)")
    box = {}
    for name, ends in bounds.items():
        try:
            even = uniform(*ends)
        except (InputError, TypeError) as error:
            cause = error if isinstance(error, InputError) else "they must be (low, high)"
            raise InputError(f"the bounds of {name}: {cause}") from None
        ends = jax.tree.map(_within_reach, (even.low, even.high))
        low, high = map(flat, ends)
        wide = ((low > 0) & (high > _WIDE * low)) | ((high < 0) & (low < _WIDE * high))
        box[name] = log_uniform(*ends) if wide.all() else uniform(*ends)
    return box


def _within_reach(end: np.ndarray) -> np.ndarray:
    return np.where(np.abs(end) > _OVERFLOWING, np.sign(end) * _VAST, end)


def regression(curve: Function, x: PyTree, y: PyTree, bounds: PyTree) -> Regression:
    """The model y = curve(parameters, x) + noise, for `jbea.fit`.

    Args:
        curve: A function of the dict of parameters and of one row of `x`.
        x: Any pytree of arrays, with one row for each value of `y`.
        y: The responses.
        bounds: `(low, high)` for each parameter, by name; or `(lows, highs)`, two dicts.
    """
    data = as_rows({"x": as_rows(x) if jax.tree.leaves(x) else x, "y": as_rows(y)})
    if np.ndim(data["y"]) != 1:
        raise InputError(f"y must be a vector, got shape {np.shape(data['y'])}")
    data = jax.tree.map(lambda column: column.astype(float), data)
    function = scalar_function(curve, "curve")
    model = Regression(
        search_box(bounds), data, Response(function, NormalErrors()), predict=function
    )
    if model.freedom < 1:
        raise InputError(
            f"{model.rows} rows are too few for {model.rows - model.freedom} parameters and the "
            "size of the errors"
        )
    return model
