"""The polish: the Levenberg-Marquardt method inside a box, from many points at once.

A step may cross into a better basin, which helps a search for the best optimum.
"""

from typing import NamedTuple

import numpy as np

from jbea.inference.surface import Surface
from jbea.numerics.newton import QuadraticModel, balancing_units, quadratic_model

_ITERATIONS = 300
_LEADERS = 4  # the best points that still move, which alone go on after a fifth of the iterations
_NEGLIGIBLE_GAIN = 1e-14  # of the log likelihood: a promised gain that moves no digit
_EQUALLY_GOOD = 1e-6  # the difference of log likelihood within which two points are so
_LONGEST_LOG_STEP = 10  # in ln|x|: a longer one would round to 0, and stay there
_FIRST_DAMPING, _LEAST_DAMPING = 1e-3, 1e-18  # where each coordinate's curvature is 1
_MOST_DAMPING = 1e8  # at which a step has become too short to matter
_UNRESOLVED = 1e-12  # a curvature below this, in the same units, is mostly rounding
FLAT = 1e-30  # and one below this is so even when it is taken along its own axis


class Candidates(NamedTuple):
    """Points that may be the optimum.

    Attributes:
        x: The points, in rows.
        values: Those of the surface, on which higher is better.
        converged: Whether each point is a local optimum, as far as is known.
    """

    x: np.ndarray
    values: np.ndarray
    converged: np.ndarray

    @property
    def best(self) -> np.ndarray:
        return np.asarray(self.x[self.values.argmax()])

    @property
    def highest(self) -> float:
        return float(self.values.max())

    def at_least(self, value: float) -> np.ndarray:
        return np.asarray(self.values >= value)

    def chosen(self, rows: np.ndarray) -> "Candidates":
        return Candidates(*(field[rows] for field in self))

    def joined(self, others: "Candidates") -> "Candidates":
        return Candidates(*map(np.concatenate, zip(self, others, strict=True)))

    def above(self, level: float) -> "Candidates":
        return self.chosen(self.values > level)

    def ranked(self) -> "Candidates":
        return self.chosen(np.argsort(-self.values))


def local_model(
    surface: Surface,
    x: np.ndarray,
    ridge: np.ndarray | None = None,
    pinned: np.ndarray | bool = False,
) -> tuple[QuadraticModel, np.ndarray]:
    """Returns the quadratic model of minus the surface about each point, in balanced units.

    Beside it comes the spacing of the floats at each point, as `Surface.rounding_error` takes it.

    Args:
        ridge: What to add to the diagonal of the Hessian. Without it, a coordinate that presses
            against its bound takes no part.
        pinned: The coordinates that take no part in any case.
    """
    gradient, hessian = surface.derivatives(x)
    pressing = ((x <= surface.low) & (gradient < 0)) | ((x >= surface.high) & (gradient > 0))
    free = ~(pressing & (ridge is None) | pinned)
    added = np.diag(np.zeros(x.shape[1]) if ridge is None else ridge)
    hessian = hessian + added
    units = balancing_units(hessian, 0) * free
    model = quadratic_model(-gradient, hessian, units)
    steepness = np.sqrt(np.abs(np.einsum("kii->ki", hessian)))
    spacings = np.linalg.norm(np.finfo(float).eps * x * steepness * free, axis=1)

    # A line through timestamps has a valley too narrow for a matrix in the parameters' own terms.
    # Taken again along the axes just found, its curvature keeps its digits.
    sizes = np.abs(model.curvatures)
    if (again := (sizes < _UNRESOLVED).sum(1) > (units == 0).sum(1)).any():
        bases = model.axes[again] / np.sqrt(np.maximum(sizes[again], _UNRESOLVED))[:, None, :]
        gradient, hessian = surface.derivatives(x[again], bases)
        finer = quadratic_model(-gradient, hessian + bases.mT @ added @ bases)
        axes = bases @ finer.axes
        lengths = np.linalg.norm(axes / np.where(units > 0, units, 1)[again, :, None], axis=1)
        lengths = np.where(lengths > 0, lengths, 1)
        model.axes[again] = axes / lengths[:, None, :]
        model.slopes[again] = finer.slopes / lengths
        model.curvatures[again] = finer.curvatures / lengths**2
    return model, spacings


def polish(
    surface: Surface, x: np.ndarray, pinned: np.ndarray | None = None, enough: float = 1.0
) -> Candidates:
    """Climbs from each row of `x`, and returns the points reached.

    Args:
        pinned: For each point, the coordinates that stay. With these every point is polished to
            the end. Without them, only the best points get all the iterations.
        enough: The share of points that must have converged at the best value for the others to
            be given up.
    """
    values = surface(x)
    found = surface.searched(
        "a polish",
        [x, values, enough, () if pinned is None else pinned],
        lambda: _climb(surface, x.copy(), values.copy(), pinned, enough)._asdict(),
    )
    return Candidates(found["x"], found["values"], found["converged"])


@np.errstate(all="ignore")
def _climb(
    surface: Surface, x: np.ndarray, values: np.ndarray, pinned: np.ndarray | None, enough: float
) -> Candidates:
    damping, moving = np.full(len(x), _FIRST_DAMPING), np.isfinite(values)
    for iteration in range(_ITERATIONS):
        active = np.flatnonzero(moving)
        if iteration >= _ITERATIONS // 5 and pinned is None:
            best = values.max() - values < _EQUALLY_GOOD / surface.unit_power(values.max())
            if np.mean(best & ~moving) >= enough:
                break
            active = active[np.argsort(-values[active])[:_LEADERS]]
        if not active.size:
            break
        held = False if pinned is None else pinned[active]
        model, spacings = local_model(surface, x[active], pinned=held)
        before = values[active]
        errors = surface.rounding_error(before, spacings)
        promised = np.sum(model.slopes**2 / (np.abs(model.curvatures) + FLAT), 1) / 2
        final = ~(promised > errors + _NEGLIGIBLE_GAIN / surface.unit_power(before))

        # The final step is undamped, and may lose a rounding: there the slope knows more than the
        # values do.
        trial, found = _best_step(surface, x[active], model, np.where(final, 0, damping[active]))
        better = found > before - np.where(final, errors, 0)
        x[active[better]], values[active[better]] = trial[better], found[better]
        damping[active] = np.maximum(damping[active] * np.where(better, 0.2, 4), _LEAST_DAMPING)
        moving[active] = ~final & (damping[active] < _MOST_DAMPING)
    return Candidates(x, values, ~moving)


def _best_step(
    surface: Surface, x: np.ndarray, model: QuadraticModel, damping: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Tries four steps from each point, and returns the best end and its value.

    The first is damped most where the surface is flat. The second is damped by one factor along
    all axes, so that it can follow the narrowest valley. Both are also taken in ln|x|, where a
    valley such as a b = constant is straight.
    """
    sizes = np.abs(model.curvatures)
    dampings = damping[:, None] * np.array([np.ones_like(sizes), sizes])
    steps = np.nan_to_num(model.damped_step(dampings + FLAT))
    in_logs = x * np.expm1(np.clip(steps / x, -_LONGEST_LOG_STEP, _LONGEST_LOG_STEP))
    in_logs = np.where(np.isfinite(in_logs), in_logs, steps)
    trials = np.clip(x + np.concatenate([steps, in_logs]), surface.low, surface.high)
    values = surface(trials.reshape(-1, x.shape[1])).reshape(len(trials), -1)
    best = values.argmax(0), range(len(x))
    return trials[best], values[best]
