"""Many ascents at once, by limited-memory BFGS with backtracking.

Each round evaluates one trial point for every ascent that goes on, so none waits for another's
line search.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_MEMORY = 6  # pairs of a step and its change of the gradient
_FIRST = 0.01  # the length of the first step, which only measures the curvature
_LONGER = 30.0  # the factor by which a step may exceed the one before
_RISE = 1e-4  # Armijo's constant
_NEGLIGIBLE = 1e-4  # a gain of the log density; two in a row end an ascent
_STALLED = 1e-7  # of a step: if one so much shorter gains nothing, this is a kink or an edge

# `points, the numbers of their ascents -> values, gradients`
Evaluate = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Ascents(NamedTuple):
    x: np.ndarray
    values: np.ndarray
    ended: np.ndarray  # False for one that was still rising, or could not begin


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->i", a, b))


def _direction(gradient: np.ndarray, steps: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The two-loop recursion. Pairs are newest first, and scaled so that step . change = 1."""
    direction, shares = gradient.copy(), []
    for step, change in zip(steps, changes, strict=True):
        shares.append(_dot(step, direction))
        direction -= shares[-1][:, None] * change
    direction /= _dot(changes[0], changes[0])[:, None]
    for step, change, share in zip(steps[::-1], changes[::-1], shares[::-1], strict=True):
        direction += (share - _dot(change, direction))[:, None] * step
    return direction


@np.errstate(all="ignore")
def ascend(evaluate: Evaluate, starts: np.ndarray, rounds: int) -> Ascents:
    """Climbs from each row, in coordinates in which a peak's width is roughly 1.

    >>> def bowl(x, _):
    ...     return -((x - 3) ** 2) @ [1, 50], -(x - 3) * [2, 100]
    >>> ascend(bowl, np.array([[0.0, 0.0], [90.0, -7.0]]), 50).x.round(2).tolist()
    [[3.0, 3.0], [3.0, 3.0]]
    """
    x, size = starts.copy(), len(starts)
    values, gradients = map(np.array, evaluate(x, np.arange(size)))
    steps, changes = np.zeros((2, _MEMORY, *x.shape))
    directions = _FIRST * gradients / np.linalg.norm(gradients, axis=1, keepdims=True)
    ended = np.isfinite(values) & ~gradients.any(1)
    going = np.flatnonzero(np.isfinite(values) & np.isfinite(directions).all(1))
    shares, calm = np.ones(size), np.zeros(size, int)
    for _ in range(rounds):
        if not len(going):
            break
        step = shares[going, None] * directions[going]
        slope = _dot(step, gradients[going])
        found, new = evaluate(x[going] + step, going)
        gain = found - values[going]
        better = (gain >= _RISE * slope) & np.isfinite(new).all(1)
        vertex = np.nan_to_num(slope / (2 * (slope - gain)))  # of the parabola through both points
        shares[going] = np.where(better, 1, shares[going] * np.clip(vertex, 0.1, 0.5))

        moved, step, new = going[better], step[better], new[better]
        change = gradients[moved] - new
        x[moved], values[moved], gradients[moved] = x[moved] + step, found[better], new
        curvature = _dot(step, change)
        concave = curvature > 0
        for memory, latest in ((steps, step), (changes, change)):
            memory[1:, moved[concave]] = memory[:-1, moved[concave]]
            memory[0, moved[concave]] = (latest / np.sqrt(curvature)[:, None])[concave]
        direction = _direction(new, steps[:, moved], changes[:, moved])
        known = np.isfinite(direction).all(1)
        direction = np.where(known[:, None], direction, new)
        length, last = np.linalg.norm(direction, axis=1), np.linalg.norm(step, axis=1)
        wanted = np.where(known & concave, np.minimum(length, _LONGER * last), 4 * last)
        directions[moved] = np.nan_to_num(direction * (wanted / length)[:, None])

        slight = np.maximum(gain[better], _dot(direction, new) * known) < _NEGLIGIBLE
        calm[moved] = np.where(slight & (concave | ~new.any(1)), calm[moved] + 1, 0)
        ended[going] = (calm[going] >= 2) | (shares[going] < _STALLED)
        going = going[~ended[going]]
    return Ascents(x, values, ended)
