"""Nonlinear least squares as a model: a curve, and Gaussian errors of unknown size."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.bea._model import Model, as_rows
from jbea.bea._priors import Uniform, log_uniform, uniform
from jbea.engine.functions import ScalarFunction, scalar_function
from jbea.engine.pytree import PyTree, pytree
from jbea.engine.vectors import flat
from jbea.results.errors import InputError

_FINEST = 1e-11  # errors below this share of y are treated as this large while searching


@pytree
class HalfSquare:
    curve: ScalarFunction

    @property
    def name(self) -> str:
        return self.curve.name

    def residual(self, parameters: PyTree, row: PyTree) -> Array:
        return row["y"] - self.curve(parameters, row["x"])

    def __call__(self, parameters: PyTree, row: PyTree) -> Array:
        return -(self.residual(parameters, row) ** 2) / 2


@jax.tree_util.register_pytree_node_class
class Regression(Model):
    """Its log likelihood is -RSS / 2, so the power plays the part of 1 / sigma^2."""

    @property
    def freedom(self) -> int:
        return self.rows - self._parameters

    @property
    def _parameters(self) -> int:
        return sum(np.size(part.low) for part in self.prior.parts.values())

    def _size(self) -> Any:
        return (self.data["y"] ** 2).mean() ** 0.5 + 1e-140

    def unit_power(self, best: Any, rows: Any) -> Any:
        variance = -2 * best / (rows - self._parameters + (rows <= self._parameters) * rows)
        return 1 / (abs(variance) + (_FINEST * self._size()) ** 2)

    def rounding(self, best: Any) -> Any:
        residual = self.unit_power(best, self.rows) ** -0.5
        return np.finfo(float).eps * (4 * abs(best) + self.rows**0.5 * residual * self._size())

    def derivatives(self, x: Array, unravel: Any) -> tuple[Array, Array]:
        """With the Gauss-Newton matrix for the curvature, which is never indefinite."""

        def term(row: PyTree) -> tuple[Array, Array]:
            def residual(x: Array) -> tuple[Array, Array]:
                return (self.log_likelihood.function.residual(unravel(x), row),) * 2

            slope, value = jax.jacfwd(residual, has_aux=True)(x)
            slope = jnp.where(jnp.isfinite(slope), slope, 0)  # as for x^b at x = 0
            return -value * slope, jnp.outer(slope, slope)

        return self.sum_rows(term, self.rows)


def search_box(bounds: Mapping[str, Any]) -> dict[str, Uniform]:
    """Where a search starts: evenly over the decades if a range spans more than one."""
    if not isinstance(bounds, Mapping) or not bounds:
        raise InputError("bounds must be a dict from each parameter's name to (low, high)")
    box = {}
    for name, ends in bounds.items():
        try:
            even = uniform(*ends)
        except (InputError, TypeError) as error:
            cause = error if isinstance(error, InputError) else "they must be (low, high)"
            raise InputError(f"the bounds of {name}: {cause}") from None
        low, high = flat(even.low), flat(even.high)
        wide = ((low > 0) & (high > 11 * low)) | ((high < 0) & (low < 11 * high))
        box[name] = log_uniform(*ends) if wide.all() else even
    return box


def regression(
    curve: Callable[..., Any], x: PyTree, y: Any, bounds: Mapping[str, Any]
) -> Regression:
    """The model y = curve(parameters, x) + noise, for `jbea.fit`.

    Args:
        curve: A function of the dict of parameters and of one row of `x`.
        x: Any pytree of arrays, with one row for each value of `y`.
        y: The responses.
        bounds: `(low, high)` for each parameter, by name.
    """
    data = as_rows({"x": as_rows(x) if jax.tree.leaves(x) else x, "y": as_rows(y)})
    if np.ndim(data["y"]) != 1:
        raise InputError(f"y must be a vector, got shape {np.shape(data['y'])}")
    data = jax.tree.map(lambda column: column.astype(float), data)
    function = scalar_function(curve, "curve")
    model = Regression(search_box(bounds), data, HalfSquare(function), predict=function)
    if model.freedom < 1:
        raise InputError(
            f"{model.rows} rows are too few for {model.rows - model.freedom} parameters and the "
            "size of the errors"
        )
    return model
