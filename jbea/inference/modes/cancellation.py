"""Places at which rounding, and not the model, decides a log density.

Terms that cancel, such as ln Gamma of two huge numbers, can make it exceed any true value. A search
or a selection would then prefer such a place to the real mode. Points are rows.
"""

import numpy as np

from jbea.inference.modes.density import Density

_NUDGE = 16 * float(np.finfo(float).eps)  # as a share of a coordinate
_NOISY, _DIGITS = 0.2, 1e-9  # noise that counts: so much, and this share of the value
_FORETOLD = 0.1  # a rise of the log density, of which a tenth must come true
_STEEP = 1e-3  # of a coordinate's scale: the longest step over which it is asked for
_WAY = np.arange(16) / 16


@np.errstate(all="ignore")
def noise(density: Density, x: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Returns the second difference over some spacings of the floats, in one coordinate or all."""
    moved = np.ones(x.shape[1]) if axis is None else 1.0 * (np.arange(x.shape[1]) == axis)
    values = density(x * (1 + _NUDGE * np.arange(-1, 2)[:, None, None] * moved))
    found = np.abs(np.diff(values, 2, axis=0)[0]) - _DIGITS * np.abs(values[0])
    return np.where(np.isfinite(found), found, 0)


@np.errstate(all="ignore")
def _ignores_its_gradient(density: Density, x: np.ndarray) -> np.ndarray:
    """Returns whether the value stays level where the gradient is steep, as when a term is lost."""
    values, gradients = density.with_gradient(x)
    slopes = gradients * density.scale
    steps = _FORETOLD * slopes / np.sum(slopes**2, 1, keepdims=True)
    steep = (np.abs(steps).max(1) < _STEEP) & (_DIGITS * np.abs(values) < _FORETOLD / 10)
    if steep.any():
        near, steps = x[steep], steps[steep] * density.scale
        steps += np.sign(steps) * _NUDGE * np.abs(near)
        changes = density(near + np.array([steps, -steps])) - values[steep]
        steep[steep] = np.abs(changes).max(0) < _FORETOLD / 10
    return np.asarray(steep)


def is_noisy(density: Density, x: np.ndarray) -> np.ndarray:
    noisy = noise(density, x) > _NOISY
    return noisy | _ignores_its_gradient(density, x) if density.differentiable else noisy


def is_spoiled(density: Density, x: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Returns whether each row `is_noisy`, or lies beyond such places as seen from `centre`.

    Further out the terms that cancel lose all their digits, and the value is smooth but wrong.
    """
    way = (x + _WAY[:, None, None] * (centre - x)).reshape(-1, x.shape[1])
    return np.asarray(is_noisy(density, way).reshape(len(_WAY), -1).any(0))
