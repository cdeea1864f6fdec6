"""An objective and its derivatives on vectors in float64, and the way down to a minimum."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import ScalarFunction, attributing_errors
from jbea.core.vectors import shaped
from jbea.engine.batching.once import probe
from jbea.results import PyTree

_ITERATIONS = 1000  # of the search, and 20 more for each dimension
_REACHES = 2.0 ** np.arange(-90, 31)  # limits on a step, in sizes of the point
_BEYOND = 2.0 ** (np.arange(1, 7) / 2)  # multiples of Newton's step, which may fall short
_CREEP = 1e-12  # of the point's size: such steps are taken only at the end, or along a kink
_POLISH = 64  # Newton steps
_NUDGE = 8  # roundings by which to step aside from where a formula such as norm(x)^2 gives 0 / 0
_TINY = 1e-30  # stands in for the size of a coordinate that is 0
_BATCH = 64  # points at a time
GONE = 1e30  # a search that gets this far has found no bottom


class Taylor(NamedTuple):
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

    def newton(self) -> np.ndarray:
        """The step to where the gradient vanishes, solved in units that balance the Hessian."""
        units = np.sqrt(np.abs(np.diag(self.hessian)))
        units[units == 0] = 1
        balanced = self.hessian / units / units[:, None]
        return np.asarray(-np.linalg.lstsq(balanced, self.gradient / units)[0] / units)


class Landscape(NamedTuple):
    objective: ScalarFunction
    like: PyTree  # a position

    def at(self, x: np.ndarray) -> Taylor:
        aside = _NUDGE * np.spacing(np.maximum(np.abs(x), _TINY)) * np.linspace(1, 2, len(x))
        for point in (x, x + aside):
            found = Taylor(point, *_taylor(self.objective, shaped(point, self.like)))
            if found.finite:
                break
        return found

    def slopes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values and the gradients at points along the last axis."""
        values, gradients = _slopes(self.objective, self.like, points.reshape(-1, points.shape[-1]))
        return values.reshape(points.shape[:-1]), gradients.reshape(points.shape)

    def _lower(self, here: Taylor) -> np.ndarray:
        """The lowest point before the first rise, on the path of ever less damped Newton steps."""
        curvatures, axes = np.linalg.eigh(here.hessian)
        damping = np.linalg.norm(here.gradient) / (here.scale * _REACHES[:, None])
        steps = -(here.gradient @ axes / (np.abs(curvatures) + damping)) @ axes.T
        steps = np.vstack([0 * steps[0], steps, _BEYOND[:, None] * steps[-1]])
        values, gradients = self.slopes(here.point + steps)
        rising = (np.sum(gradients * steps, 1) > 0) & (values > np.fmin.accumulate(values))
        before = ~np.logical_or.accumulate(rising | ~np.isfinite(values))
        return np.asarray(here.point + steps[np.argmin(np.where(before, values, np.inf))])

    def bottom(self, start: np.ndarray) -> Taylor:
        """Downhill until values no longer tell, and then Newton's method on the gradient."""
        here, creeping = self.at(start), 0
        for _ in range(_ITERATIONS + 20 * len(start)):
            then = self.at(self._lower(here)) if here.finite and here.gradient.any() else here
            if not (then.finite and then.value < here.value):
                break
            creeping += np.abs(then.point - here.point).max() < _CREEP * here.scale
            here = then
            if creeping > _POLISH or max(here.scale, -here.value / GONE) > GONE:
                break
        for _ in range(_POLISH):
            if not here.finite or here.gradient @ (step := here.newton()) >= 0:
                break
            then = self.at(here.point + step)
            if not (
                then.finite and abs(then.gradient @ then.newton()) < abs(here.gradient @ step) / 2
            ):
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
def _slopes(objective: ScalarFunction, like: PyTree, points: Array) -> PyTree:
    f = _on_vectors(objective, like)
    with attributing_errors(f"the derivative of {objective.label}"):
        return lax.map(jax.value_and_grad(f), points, batch_size=_BATCH)
