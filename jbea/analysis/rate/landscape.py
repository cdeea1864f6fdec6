"""An objective with its derivatives on the host, and the way down to a minimum."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import ScalarFunction, attributing_errors
from jbea.core.vectors import shaped
from jbea.engine.batching.once import probe
from jbea.numerics.bfgs import bfgs
from jbea.numerics.newton import QuadraticModel, balancing_units, quadratic_model
from jbea.results import PyTree

_ITERATIONS = 1000  # of the search, and 20 more for each dimension
_TRUST_RADII = 2.0 ** np.arange(-90, 31)  # limits on a step, in sizes of the point
_BEYOND = 2.0 ** (np.arange(1, 7) / 2)  # multiples of Newton's step, which may fall short
_CREEP = 1e-12  # of the point's size: such steps are taken only at the end, or along a kink
_FINAL_STEPS = 64  # whole Newton steps, and also creeping ones
_NUDGE = 8  # roundings by which to step aside from where a formula such as norm(x)^2 gives 0 / 0
_TINY = 1e-30  # stands in for the size of a coordinate that is 0
_BATCH = 64  # points at a time
DIVERGED = 1e30  # a search that gets this far has found no bottom

_SINGULAR = 1e-13  # an eigenvalue of the balanced Hessian that is a few hundred roundings of 0
_NEGATIVE = 1e-8  # of the largest eigenvalue: more than a search's last digits can cause


class Taylor(NamedTuple):
    """The expansion of the objective about a point, to second order."""

    point: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: np.ndarray

    @property
    def finite(self) -> bool:
        return all(np.isfinite(part).all() for part in self)

    @property
    def scale(self) -> float:
        return max(float(np.abs(self.point).max()), 1.0)

    @property
    def balanced(self) -> QuadraticModel:
        """The quadratic model, in units that make the diagonal of the Hessian 1 or -1."""
        return quadratic_model(self.gradient, self.hessian, balancing_units(self.hessian, 1))

    def hessian_root(self) -> np.ndarray:
        """Returns the matrix R for which R.T @ R is the Hessian."""
        return np.linalg.cholesky((self.hessian + self.hessian.T) / 2).T

    def is_saddle(self) -> bool:
        curvatures = np.linalg.eigvalsh(self.hessian)
        return bool(curvatures[0] < -_NEGATIVE * np.abs(curvatures).max())

    def is_definite(self) -> bool:
        return bool(self.balanced.curvatures.min() > _SINGULAR)


class Landscape(NamedTuple):
    """An objective as a function of flat vectors on the host."""

    objective: ScalarFunction
    like: PyTree  # a position

    def at(self, x: np.ndarray) -> Taylor:
        aside = _NUDGE * np.spacing(np.maximum(np.abs(x), _TINY)) * np.linspace(1, 2, len(x))
        for point in (x, x + aside):
            found = Taylor(point, *_taylor(self.objective, shaped(point, self.like)))
            if found.finite:
                break
        return found

    def values_and_gradients(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates lie along the last axis of `points`, which may have any others."""
        values, gradients = _values_and_gradients(
            self.objective, self.like, points.reshape(-1, points.shape[-1])
        )
        return values.reshape(points.shape[:-1]), gradients.reshape(points.shape)

    def _line_search(self, here: Taylor) -> np.ndarray:
        """Returns the lowest point before the first rise, along ever less damped Newton steps.

        Since it never passes a rise, the search stays in the basin of its start.
        """
        damping = np.linalg.norm(here.gradient) / (here.scale * _TRUST_RADII[:, None])
        steps = quadratic_model(here.gradient, here.hessian).damped_step(damping)
        steps = np.vstack([0 * steps[0], steps, _BEYOND[:, None] * steps[-1]])
        values, gradients = self.values_and_gradients(here.point + steps)
        rising = (np.sum(gradients * steps, 1) > 0) & (values > np.fmin.accumulate(values))
        before = ~np.logical_or.accumulate(rising | ~np.isfinite(values))
        return np.asarray(here.point + steps[np.argmin(np.where(before, values, np.inf))])

    def descend(self, start: np.ndarray) -> Taylor:
        """Goes downhill until the values no longer differ, and then solves for a zero gradient."""
        here, creeping = self.at(start), 0
        for _ in range(_ITERATIONS + 20 * len(start)):
            if not (here.finite and here.gradient.any()):
                break
            then = self.at(self._line_search(here))
            if not (then.finite and then.value < here.value):
                break
            creeping += np.abs(then.point - here.point).max() < _CREEP * here.scale
            here = then
            if creeping > _FINAL_STEPS or max(here.scale, -here.value / DIVERGED) > DIVERGED:
                break
        return self._refine(here) if here.finite else here

    def slide(self, start: np.ndarray, step: float) -> np.ndarray:
        """Goes downhill by a method that follows a kink, with a first step of this length."""

        def at_one(x: np.ndarray) -> tuple[float, np.ndarray]:
            values, gradients = self.values_and_gradients(x[None])
            return float(values[0]), gradients[0]

        return bfgs(at_one, start, step, _ITERATIONS + 20 * len(start), DIVERGED)

    def _refine(self, here: Taylor) -> Taylor:
        """Takes whole Newton steps for as long as each halves the gain that the next promises."""
        step = here.balanced.newton_step()
        for _ in range(_FINAL_STEPS):
            if (slope := here.gradient @ step) >= 0:
                break
            if not (then := self.at(here.point + step)).finite:
                break
            step = then.balanced.newton_step()
            if not abs(then.gradient @ step) < abs(slope) / 2:
                break
            here = then
        return here


def _on_vectors(objective: ScalarFunction, like: PyTree) -> PyTree:
    unravel = ravel_pytree(like)[1]
    return lambda x: objective(unravel(x))


@probe
def _taylor(objective: ScalarFunction, position: PyTree) -> tuple[Array, Array, Array]:
    f, x = _on_vectors(objective, position), ravel_pytree(position)[0]
    with attributing_errors(f"the derivative of {objective.label}"):
        return f(x), jax.grad(f)(x), jax.hessian(f)(x)


@probe
def _values_and_gradients(objective: ScalarFunction, like: PyTree, points: Array) -> PyTree:
    f = _on_vectors(objective, like)
    with attributing_errors(f"the derivative of {objective.label}"):
        return lax.map(jax.value_and_grad(f), points, batch_size=_BATCH)
