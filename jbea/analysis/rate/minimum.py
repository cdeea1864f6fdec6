"""The way down to a minimum, and whether the function tends to a definite quadratic there.

A Hessian proves nothing by itself: automatic differentiation gives one at a kink too, and that of
x^4 is positive just beside 0. So the function is compared with its quadratic on shrinking spheres.
"""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import ScalarFunction, attributing_errors
from jbea.core.vectors import shaped
from jbea.engine.batching.once import probe
from jbea.results import Fault, PyTree, Status

_ITERATIONS = 1000  # of the search, and 20 more for each dimension
_REACHES = 2.0 ** np.arange(-90, 31)  # limits on a step, in sizes of the point
_BEYOND = 2.0 ** (np.arange(1, 7) / 2)  # multiples of Newton's step, which may fall short
_CREEP = 1e-12  # of the point's size: such steps are taken only at the end, or along a kink
_POLISH = 64  # Newton steps
_NUDGE = 8  # roundings by which to step aside from where a formula such as norm(x)^2 gives 0 / 0
_TINY = 1e-30  # stands in for the size of a coordinate that is 0
_BATCH = 64  # points at a time
GONE = 1e30  # a search that gets this far has found no bottom

_NEAR = 1e-5  # of its size, within which a stated optimum is the minimum: six digits, rounded
_SINGULAR = 1e-13  # an eigenvalue of the balanced Hessian that is a few hundred roundings of 0
_NEGATIVE = 1e-8  # of the largest eigenvalue: more than a search's last digits can cause
_RUNGS = 4.0 ** -np.arange(-2, 36)  # radii of the spheres, in sizes of the minimum
_RAY = np.array([1, 1.1, 1.2, 1.3])  # points whose third difference shows rounding
_DIRECTIONS = 8  # at random, and as many of the Hessian's own
_MATCH = 0.02  # the share by which a gradient may miss the quadratic's; a value, by four times
_CLEAR = 1e3  # times the rounding, from which a sphere tells
_SPANS = np.array([1e-4, 1e-2])  # between which the growth of a slope is measured
_LINEAR = 0.1  # by which the exponent of that growth may differ from 1
_EPS = np.finfo(float).eps
_SINGLE = 4 * np.finfo(np.float32).eps  # of a value, if the objective rounds to float32 inside
_ELSE = "`runtime` gives the evaluations to a target."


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


def shown(point: np.ndarray) -> str:
    entries = ", ".join(f"{x:.7g}" for x in np.round(point[:6], 12) + 0.0)
    return f"({entries}{', ...' * (len(point) > 6)})"


@np.errstate(all="ignore")
def minimum_of(landscape: Landscape, start: np.ndarray, *, stated: bool) -> Taylor | Fault:
    """The minimum below `start`. If it is `stated`, that must be the minimum."""
    first = landscape.at(start)
    if not first.finite:
        cause = "is not finite" if not np.isfinite(first.value) else "has no finite derivatives"
        status = Status.NOT_SMOOTH if stated and np.isfinite(first.value) else Status.NO_MINIMUM
        return Fault(status, f"The objective {cause} at {shown(start)}. Start elsewhere.")
    near = _NEAR * first.scale
    if (
        stated
        and _is_saddle(first)
        and np.abs(first.newton()).max() < near
        and not _falls(landscape, first)
    ):
        return _cause(landscape, first)
    end = landscape.bottom(start)
    lost = end.scale > GONE or _falls(landscape, end)
    regular = not lost and _is_quadratic(landscape, end)
    lost = lost or (not regular and _levels_off(landscape, first, end))
    if stated and (lost or np.abs(end.point - start).max() > near):
        return Fault(
            Status.WRONG_OPTIMUM,
            f"The `optimum` given is no minimum: the objective falls from {first.value:.12g} there "
            f"to {end.value:.12g} at {shown(end.point)}. Leave it out, and it is searched for.",
        )
    if lost:
        return Fault(
            Status.NO_MINIMUM,
            f"The search from the start ended at {shown(end.point)}, where the objective is "
            f"{end.value:.6g} and does not rise again. If it has a minimum, start nearer to that.",
        )
    return end if regular else _cause(landscape, end)


def factor_of(hessian: np.ndarray) -> np.ndarray:
    """R, with R'R the Hessian."""
    return np.linalg.cholesky((hessian + hessian.T) / 2).T


def _is_saddle(at: Taylor) -> bool:
    curvatures = np.linalg.eigvalsh(at.hessian)
    return bool(curvatures[0] < -_NEGATIVE * np.abs(curvatures).max())


def _is_definite(at: Taylor) -> bool:
    """Whatever the units of the coordinates."""
    units = np.sqrt(np.diag(at.hessian))
    balanced = at.hessian / units / units[:, None]
    return bool(np.isfinite(balanced).all() and np.linalg.eigvalsh(balanced)[0] > _SINGULAR)


def _falls(landscape: Landscape, at: Taylor) -> bool:
    """Whether the gradient points the same way before and behind the point."""
    if not at.gradient.any():
        return False
    way = at.gradient / np.abs(at.gradient).max()
    across = landscape.slopes(at.point + _SPANS[0] * at.scale * np.array([way, -way]))[1] @ way
    return bool(np.all(across > 0))


def _levels_off(landscape: Landscape, first: Taylor, end: Taylor) -> bool:
    """Whether the search ended on a plateau, as that of exp(x) does by underflow."""
    beyond = landscape.slopes(2 * end.point[None] - first.point)[0]
    moved = np.abs(end.point - first.point).max() > _SPANS[1] * end.scale
    return bool(moved and beyond[0] <= end.value)


def _directions(hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit rows: the flattest and the steepest, and some at random."""
    own = np.linalg.eigh(hessian)[1].T[
        np.arange(-_DIRECTIONS // 2, _DIRECTIONS // 2) % len(hessian)
    ]
    random = np.random.default_rng(0).standard_normal(own.shape)
    return own, random / np.linalg.norm(random, axis=1, keepdims=True)


def _is_quadratic(landscape: Landscape, at: Taylor) -> bool:
    """On the smallest spheres that rounding leaves clear, in coordinates that make it |u|^2 / 2."""
    if not _is_definite(at):
        return False
    factor = factor_of(at.hessian)
    inverse, (own, random) = np.linalg.inv(factor), _directions(at.hessian)
    units = np.vstack([own @ factor.T, random])
    units = np.vstack([units, -units]) / np.tile(np.linalg.norm(units, axis=1), 2)[:, None]
    radii = _RUNGS * at.scale / np.linalg.norm(inverse, 2)
    u = radii[:, None, None, None] * units[:, None] * _RAY[:, None]
    values, gradients = landscape.slopes(at.point + u @ inverse.T)
    gradients, heights = gradients @ inverse, radii**2 / 2

    misses = np.nan_to_num(
        np.linalg.norm(gradients - u, axis=-1)[..., 0].max(1) / radii, nan=np.inf
    )
    near = (np.arange(len(radii)) >= misses.argmin()) | (misses < _MATCH)

    def clear(found: np.ndarray, signal: np.ndarray, grain: float) -> np.ndarray:
        roughness = np.median(np.linalg.norm(np.diff(found, 3, axis=2)[:, :, 0], axis=-1), 1)
        rounding = roughness[near & (_CLEAR * roughness > signal)].max(initial=grain)
        return np.flatnonzero(signal > _CLEAR * rounding)[-2:]

    grain = _EPS * float(np.linalg.norm(np.abs(factor) @ np.abs(at.point)))
    lowest = clear(gradients, radii, grain)
    if not (len(lowest) and np.all(misses[lowest] < _MATCH)):
        return False
    # A jump has no gradient.
    grain = max(_EPS * abs(at.value), heights[lowest[-1]] / _CLEAR)
    rungs = [r for r in clear(values[..., None], heights, grain) if misses[r] < _MATCH]
    rises = np.abs(values[rungs, :, 0] - at.value) - _SINGLE * abs(at.value)
    return bool(np.all(rises < (1 + 4 * _MATCH) * heights[rungs, None]))


def _cause(landscape: Landscape, at: Taylor) -> Fault:
    """Across a regular minimum the slope changes in proportion to the span."""
    ways, where = np.vstack(_directions(at.hessian)), shown(at.point)
    moves = at.scale * _SPANS[:, None, None] * ways
    values, gradients = landscape.slopes(at.point + np.array([moves, -moves]))
    if not np.isfinite(values[:, 0]).all():
        seen = f"The search ended at {where}, on the edge of where the objective is finite."
        return Fault(Status.NOT_SMOOTH, f"{seen} No quadratic describes it there. {_ELSE}")
    changes = np.abs(np.sum((gradients[0] - gradients[1]) * ways, -1))
    changes[changes < _CLEAR * _EPS * np.nanmax(changes, 1, keepdims=True)] = 0
    exponents = np.log(changes[1] / changes[0]) / np.log(_SPANS[1] / _SPANS[0])
    kinked = np.any(exponents < 1 - _LINEAR)
    if _is_saddle(at) and not kinked:
        return Fault(
            Status.SADDLE,
            f"The objective has a saddle or a maximum at {where}: its Hessian has the eigenvalue "
            f"{np.linalg.eigvalsh(at.hessian)[0]:.3g}. No run ends there. Start elsewhere.",
        )
    if not kinked and (np.any(exponents > 1 + _LINEAR) or not _is_definite(at)):
        return Fault(
            Status.SINGULAR,
            f"The Hessian at {where} is singular: in some direction the objective is flatter than "
            f"any quadratic, so no quadratic gives its rate. {_ELSE}",
        )
    seen = "a kink" if kinked else "a kink, a jump, or a curvature that depends on the side"
    return Fault(
        Status.NOT_SMOOTH,
        f"The objective has no Hessian at {where}, but {seen}. If it is scaling-invariant about "
        f"its minimum, give that as `optimum`, without local. {_ELSE}",
    )
