"""An objective and its derivatives on vectors in float64, and the way down to a minimum."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.border.functions import ScalarFunction, blame
from jbea.core.vectors import shaped
from jbea.engine.compile.once import probe
from jbea.results import PyTree

_ITERATIONS = 2000  # of the search, and 20 more for each dimension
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

    def bottom(self, start: np.ndarray) -> Taylor:
        """A trust region until values no longer tell, and then Newton's method on the gradient."""
        from scipy.optimize import OptimizeResult, minimize

        cached = functools.lru_cache(2)(lambda x: self.at(np.frombuffer(x)))

        def at(x: np.ndarray) -> Taylor:
            return cached(x.tobytes())

        def watch(intermediate_result: OptimizeResult) -> None:
            if max(np.abs(intermediate_result.x).max(), -intermediate_result.fun / GONE) > GONE:
                raise StopIteration

        if not (here := self.at(start)).finite:
            return here
        options = {"gtol": _TINY**2, "maxiter": _ITERATIONS + 20 * len(start)}
        options |= {"initial_trust_radius": here.scale / 16, "max_trust_radius": GONE}
        end = minimize(
            lambda x: at(x).value if at(x).finite else np.inf,
            here.point,
            method="trust-ncg",
            jac=lambda x: at(x).gradient,
            hess=lambda x: at(x).hessian,
            callback=watch,
            options=options,
        )
        here = at(end.x)
        for _ in range(_POLISH):
            step = here.newton()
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
    with blame(f"the derivative of {objective.label}"):
        return f(x), jax.grad(f)(x), jax.hessian(f)(x)


@probe
def _slopes(objective: ScalarFunction, like: PyTree, points: Array) -> PyTree:
    f = _on_vectors(objective, like)
    with blame(f"the derivative of {objective.label}"):
        return lax.map(jax.value_and_grad(f), points, batch_size=_BATCH)
