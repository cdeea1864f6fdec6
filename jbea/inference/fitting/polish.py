"""A local polish: damped Newton steps inside the box, from many points at once."""

from typing import NamedTuple

import numpy as np

from jbea.inference.surface import Surface

_ITERATIONS = 300
_AT_REST = 1e-14  # of the log likelihood: a promised gain that moves no digit
_LEVEL = 1e-6  # of the log likelihood, within which two points are equally good
_BENT = 10  # the longest step in ln|x|: a longer one would round to 0, and stay there
_STIFFEST = 1e8  # the damping at which a step has become too short to matter
_BLURRED = 1e-12  # a curvature below this, where each coordinate's is 1, is mostly rounding
FLAT = 1e-30  # and one below this is so even along its own axis


class Candidates(NamedTuple):
    """Attributes:
    values: Of the surface, on which higher is better.
    resting: Whether each is a local optimum, as far as is known.
    """

    x: np.ndarray
    values: np.ndarray
    resting: np.ndarray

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

    def ranked(self) -> "Candidates":
        return self.chosen(np.argsort(-self.values))


class Quadratic(NamedTuple):
    """The surface about some points, along axes that do not depend on the units."""

    axes: np.ndarray  # in columns
    slopes: np.ndarray
    curvatures: np.ndarray  # made positive
    grains: np.ndarray  # as `Surface.error` takes them


def quadratic(
    surface: Surface,
    x: np.ndarray,
    ridge: np.ndarray | None = None,
    pinned: np.ndarray | bool = False,
) -> Quadratic:
    """A coordinate that is pinned takes no part, nor one that a bound holds, without a `ridge`."""
    gradient, curvature = surface.derivatives(x)
    held = ((x <= surface.low) & (gradient < 0)) | ((x >= surface.high) & (gradient > 0))
    held = held & (ridge is None) | pinned
    added = np.diag(np.zeros(x.shape[1]) if ridge is None else ridge)
    diagonal = np.abs(np.einsum("kii->ki", curvature + added))
    grains = np.linalg.norm(np.finfo(float).eps * x * np.sqrt(diagonal) * ~held, axis=1)
    units = np.where(diagonal > 1e-280, diagonal, np.inf) ** -0.5 * ~held
    values, turn = np.linalg.eigh((curvature + added) * units[:, :, None] * units[:, None, :])
    axes = units[:, :, None] * turn
    slopes = np.einsum("kij,ki->kj", axes, gradient)

    # A line through timestamps has a valley too narrow for a matrix in the parameters' own terms.
    # Taken again along the axes just found, its curvature keeps its digits.
    if (again := (np.abs(values) < _BLURRED).sum(1) > (units == 0).sum(1)).any():
        bases = axes[again] / np.sqrt(np.maximum(np.abs(values[again]), _BLURRED))[:, None, :]
        gradient, curvature = surface.derivatives(x[again], bases)
        sharp, turn = np.linalg.eigh(curvature + bases.mT @ added @ bases)
        found = bases @ turn
        lengths = np.linalg.norm(found / np.where(units > 0, units, 1)[again, :, None], axis=1)
        lengths = np.where(lengths > 0, lengths, 1)
        axes[again], values[again] = found / lengths[:, None, :], sharp / lengths**2
        slopes[again] = np.einsum("kij,ki->kj", turn, gradient) / lengths
    return Quadratic(axes, slopes, np.abs(values), grains)


def polish(
    surface: Surface, x: np.ndarray, pinned: np.ndarray | None = None, enough: float = 1.0
) -> Candidates:
    """The points reached, their values, and whether each has come to rest.

    Args:
        pinned: For each point, the coordinates that stay. Then all points count alike.
        enough: The share that must rest at the best value, for stragglers to be given up.
    """
    x, values = x.copy(), surface(x)
    damping, moving = np.full(len(x), 1e-3), np.isfinite(values)
    with np.errstate(all="ignore"):
        for iteration in range(_ITERATIONS):
            active = np.flatnonzero(moving)
            if iteration >= _ITERATIONS // 5 and pinned is None:  # only leaders are worth more
                level = values.max() - values < _LEVEL / surface.unit(values.max())
                active = active[
                    np.argsort(-values[active])[: 4 * (np.mean(level & ~moving) < enough)]
                ]
            if not active.size:
                break
            held = False if pinned is None else pinned[active]
            near, before = quadratic(surface, x[active], pinned=held), values[active]
            errors, units = surface.error(before, near.grains), surface.unit(before)
            promised = np.sum(near.slopes**2 / (near.curvatures + FLAT), 1) / 2
            last = ~(promised > errors + _AT_REST / units)
            trial, found = _newton(surface, x[active], near, np.where(last, 0, damping[active]))
            better = found > before - last * errors  # there the slope knows more than the values
            x[active[better]], values[active[better]] = trial[better], found[better]
            damping[active] = np.maximum(damping[active] * np.where(better, 0.2, 4), 1e-18)
            moving[active] = ~last & (damping[active] < _STIFFEST)
    return Candidates(x, values, ~moving)


def _newton(
    surface: Surface, x: np.ndarray, near: Quadratic, damping: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best of four steps, and its value. One is damped most where the surface is flat, and
    another by one factor, so that it can follow the narrowest valley. Both are also taken in ln|x|,
    where a valley such as a b = constant is straight."""
    stiffness = near.curvatures + damping[:, None], near.curvatures * (1 + damping[:, None])
    steps = np.einsum("kij,skj->ski", near.axes, near.slopes / (np.array(stiffness) + FLAT))
    steps = np.nan_to_num(steps)
    bent = x * np.expm1(np.clip(steps / x, -_BENT, _BENT))
    bent = np.where(np.isfinite(bent), bent, steps)
    trials = np.clip(x + np.concatenate([steps, bent]), surface.low, surface.high)
    values = surface(trials.reshape(-1, x.shape[1])).reshape(len(trials), -1)
    best = values.argmax(0), range(len(x))
    return trials[best], values[best]
