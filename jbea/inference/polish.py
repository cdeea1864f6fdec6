"""A local polish: damped Newton steps inside the box, from many points at once."""

import numpy as np

from jbea.inference.surface import Surface

_ITERATIONS = 300
_AT_REST = 1e-14  # of the log likelihood: a promised gain that moves no digit
_STIFFEST = 1e8  # the damping at which a step has become too short to matter


def principal(curvature: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Curvatures, made positive, along axes (columns) that do not depend on the units."""
    values, axes = np.linalg.eigh(curvature * units[..., :, None] * units[..., None, :])
    return np.abs(values), units[..., :, None] * axes


def polish(surface: Surface, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points reached, their values, and whether each has come to rest."""
    x, values = x.copy(), surface(x)
    damping, moving = np.full(len(x), 1e-3), np.isfinite(values)
    with np.errstate(all="ignore"):
        for iteration in range(_ITERATIONS):
            active = np.flatnonzero(moving)
            if iteration >= _ITERATIONS // 5:  # by now only the leaders are worth the effort
                active = active[np.argsort(-values[active])[:4]]
            if not active.size:
                break
            trial, promised = _newton(surface, x[active], damping[active])
            found = surface(trial)
            better = found > values[active]
            x[active[better]], values[active[better]] = trial[better], found[better]
            damping[active] = np.maximum(damping[active] * np.where(better, 0.2, 4), 1e-18)
            floor = [_AT_REST / surface.unit(v) + surface.model.rounding(v) for v in values[active]]
            moving[active] = (promised > floor) & (damping[active] < _STIFFEST)
    return x, values, ~moving


def _newton(surface: Surface, x: np.ndarray, damping: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The next points, and the gain that an undamped step promises."""
    gradient, curvature = surface.derivatives(x)
    held = ((x <= surface.low) & (gradient < 0)) | ((x >= surface.high) & (gradient > 0))
    diagonal = np.abs(np.einsum("kii->ki", curvature))
    units = np.where(diagonal > 1e-280, diagonal**-0.5, 0) * ~held
    values, axes = principal(curvature, units)
    slopes = np.einsum("kij,ki->kj", axes, gradient)
    step = np.einsum("kij,kj->ki", axes, slopes / (values + damping[:, None]))
    trial = np.clip(x + np.nan_to_num(step), surface.low, surface.high)
    return trial, np.sum(slopes**2 / (values + 1e-15), 1) / 2
