"""The way down to a minimum, and whether the function tends to a definite quadratic there.

A Hessian proves nothing by itself: automatic differentiation gives one at a kink too, and that of
x^4 is positive just beside 0. So the function is compared with its quadratic on shrinking spheres.
"""

import numpy as np

from jbea.analysis.rate.landscape import DIVERGED, Landscape, Taylor
from jbea.results import Fault, Status

_ESCAPES = 6  # from a point that is no minimum, after which the search is given up
_JITTER = 1e-12  # of a point's size: a move over which values differ by rounding alone
_NEAR = 1e-5  # of its size, within which a stated optimum is the minimum: six digits, rounded
_RADII = 4.0 ** -np.arange(-2, 36)  # radii of the spheres, in sizes of the minimum
_RAY = np.array([1, 1.1, 1.2, 1.3])  # points whose third difference shows rounding
_DIRECTIONS = 8  # at random, and as many of the Hessian's own
_MATCH = 0.02  # the share by which a gradient may miss the quadratic's; a value, by four times
_RESOLVED = 1e3  # times the rounding, from which a sphere tells
_SPANS = np.array([1e-4, 1e-2])  # between which the growth of a slope is measured
_LINEAR = 0.1  # by which the exponent of that growth may differ from 1
_EPS = np.finfo(float).eps
_SINGLE = 4 * np.finfo(np.float32).eps  # of a value, if the objective rounds to float32 inside
_ADVICE = "`runtime` gives the evaluations to a target."


def shown(point: np.ndarray) -> str:
    entries = ", ".join(f"{x:.7g}" for x in np.round(point[:6], 12) + 0.0)
    return f"({entries}{', ...' * (len(point) > 6)})"


@np.errstate(all="ignore")
def minimum_of(landscape: Landscape, start: np.ndarray, *, stated: bool) -> Taylor | Fault:
    """Returns the minimum below `start`. With `stated`, the start must be the minimum itself."""
    first = landscape.at(start)
    if not first.finite:
        cause = "is not finite" if not np.isfinite(first.value) else "has no finite derivatives"
        status = Status.NOT_SMOOTH if stated and np.isfinite(first.value) else Status.NO_MINIMUM
        return Fault(status, f"The objective {cause} at {shown(start)}. Start elsewhere.")
    near = _NEAR * first.scale
    if (
        stated
        and first.is_saddle()
        and np.abs(first.balanced.newton_step()).max() < near
        and not _falls(landscape, first)
    ):
        return _why_irregular(landscape, first)
    end = landscape.descend(start)
    for _ in range(_ESCAPES):
        lost = end.scale > DIVERGED or _falls(landscape, end)
        regular = not lost and _is_quadratic(landscape, end)
        if regular or (lower := _lower_point(landscape, end)) is None:
            break
        end = landscape.descend(lower)
    else:
        lost, regular = True, False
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
    return end if regular else _why_irregular(landscape, end)


def _lower_point(landscape: Landscape, at: Taylor) -> np.ndarray | None:
    """Returns the end of a way down from beside the point, if that is lower and elsewhere.

    Newton's method also halts on a kink that still slopes, and at an inflection such as that of
    x^3. A saddle that the Hessian shows is left to be named.
    """
    if at.scale > DIVERGED or not at.finite:
        return None
    if at.is_saddle() and _why_irregular(landscape, at).status == Status.SADDLE:
        return None
    random = _directions(at.hessian)[1]
    jittered = landscape.values_and_gradients(at.point + _JITTER * at.scale * random)[0]
    rounding = np.nan_to_num(np.median(np.abs(jittered - at.value))) + _RESOLVED * _EPS * abs(
        at.value
    )
    flattest, step = np.linalg.eigh(at.hessian)[1][:, 0], _SPANS[0] * at.scale
    for way in (flattest, -flattest, random[0], -random[0]):
        end = landscape.slide(at.point + step * way, step)
        lower = landscape.values_and_gradients(end[None])[0][0] < at.value - 4 * rounding
        if lower and np.abs(end - at.point).max() > _NEAR * at.scale:
            return end
    return None


def _falls(landscape: Landscape, at: Taylor) -> bool:
    """Whether the gradient points the same way before and behind the point."""
    if not at.gradient.any():
        return False
    way = at.gradient / np.abs(at.gradient).max()
    across = (
        landscape.values_and_gradients(at.point + _SPANS[0] * at.scale * np.array([way, -way]))[1]
        @ way
    )
    return bool(np.all(across > 0))


def _levels_off(landscape: Landscape, first: Taylor, end: Taylor) -> bool:
    """Whether the search ended on a plateau, as that of exp(x) does by underflow."""
    beyond = landscape.values_and_gradients(2 * end.point[None] - first.point)[0]
    moved = np.abs(end.point - first.point).max() > _SPANS[1] * end.scale
    return bool(moved and beyond[0] <= end.value)


def _directions(hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns two sets of unit rows: the flattest and steepest axes, and random directions."""
    own = np.linalg.eigh(hessian)[1].T[
        np.arange(-_DIRECTIONS // 2, _DIRECTIONS // 2) % len(hessian)
    ]
    random = np.random.default_rng(0).standard_normal(own.shape)
    return own, random / np.linalg.norm(random, axis=1, keepdims=True)


def _is_quadratic(landscape: Landscape, at: Taylor) -> bool:
    """Whether gradients and values match the quadratic on the smallest resolved spheres.

    The spheres are in coordinates u in which the quadratic is |u|^2 / 2, so its gradient is u.
    """
    if not at.is_definite():
        return False
    factor = at.hessian_root()
    inverse, (own, random) = np.linalg.inv(factor), _directions(at.hessian)
    units = np.vstack([own @ factor.T, random])
    units = np.vstack([units, -units]) / np.tile(np.linalg.norm(units, axis=1), 2)[:, None]
    radii = _RADII * at.scale / np.linalg.norm(inverse, 2)
    u = radii[:, None, None, None] * units[:, None] * _RAY[:, None]
    values, gradients = landscape.values_and_gradients(at.point + u @ inverse.T)
    gradients, heights = gradients @ inverse, radii**2 / 2

    misses = np.nan_to_num(
        np.linalg.norm(gradients - u, axis=-1)[..., 0].max(1) / radii, nan=np.inf
    )
    near = (np.arange(len(radii)) >= misses.argmin()) | (misses < _MATCH)

    def resolved(found: np.ndarray, signal: np.ndarray, least: float) -> np.ndarray:
        roughness = np.median(np.linalg.norm(np.diff(found, 3, axis=2)[:, :, 0], axis=-1), 1)
        rounding = roughness[near & (_RESOLVED * roughness > signal)].max(initial=least)
        return np.flatnonzero(signal > _RESOLVED * rounding)[-2:]

    least = _EPS * float(np.linalg.norm(np.abs(factor) @ np.abs(at.point)))
    lowest = resolved(gradients, radii, least)
    if not (len(lowest) and np.all(misses[lowest] < _MATCH)):
        return False
    # A jump has no gradient.
    least = max(_EPS * abs(at.value), heights[lowest[-1]] / _RESOLVED)
    spheres = [r for r in resolved(values[..., None], heights, least) if misses[r] < _MATCH]
    rises = np.abs(values[spheres, :, 0] - at.value) - _SINGLE * abs(at.value)
    return bool(np.all(rises < (1 + 4 * _MATCH) * heights[spheres, None]))


def _why_irregular(landscape: Landscape, at: Taylor) -> Fault:
    """Returns why a point is no regular minimum.

    Across a regular one the slope changes in proportion to the span. It changes by a lower power
    of the span at a kink, and by a higher one where the Hessian is singular.
    """
    ways, where = np.vstack(_directions(at.hessian)), shown(at.point)
    moves = at.scale * _SPANS[:, None, None] * ways
    values, gradients = landscape.values_and_gradients(at.point + np.array([moves, -moves]))
    if not np.isfinite(values[:, 0]).all():
        seen = f"The search ended at {where}, on the edge of where the objective is finite."
        return Fault(Status.NOT_SMOOTH, f"{seen} No quadratic describes it there. {_ADVICE}")
    changes = np.abs(np.sum((gradients[0] - gradients[1]) * ways, -1))
    changes[changes < _RESOLVED * _EPS * np.nanmax(changes, 1, keepdims=True)] = 0
    exponents = np.log(changes[1] / changes[0]) / np.log(_SPANS[1] / _SPANS[0])
    kinked = np.any(exponents < 1 - _LINEAR)
    if at.is_saddle() and not kinked:
        return Fault(
            Status.SADDLE,
            f"The objective has a saddle or a maximum at {where}: its Hessian has the eigenvalue "
            f"{np.linalg.eigvalsh(at.hessian)[0]:.3g}. No run ends there. Start elsewhere.",
        )
    if not kinked and (np.any(exponents > 1 + _LINEAR) or not at.is_definite()):
        return Fault(
            Status.SINGULAR,
            f"The Hessian at {where} is singular: in some direction the objective is flatter than "
            f"any quadratic, so no quadratic gives its rate. {_ADVICE}",
        )
    seen = "a kink" if kinked else "a kink, a jump, or a curvature that depends on the side"
    return Fault(
        Status.NOT_SMOOTH,
        f"The objective has no Hessian at {where}, but {seen}. If it is scaling-invariant about "
        f"its minimum, give that as `optimum`, without local. {_ADVICE}",
    )
