"""The BFGS method with a weak Wolfe line search, for functions that may have kinks.

Newton's method halts at a kink, since a Hessian describes only one side of it. BFGS learns the
jump of the gradient as a very large curvature, and so goes on along the kink.
"""

from collections.abc import Callable

import numpy as np

_DECREASE, _FLATTENING = 1e-4, 0.9  # Wolfe's two constants, at their usual values
_TRIALS = 60  # halvings or doublings of a step

ValueAndGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]


@np.errstate(all="ignore")
def bfgs(
    f: ValueAndGradient, x: np.ndarray, step: float, iterations: int, far: float
) -> np.ndarray:
    """Returns the point at which no step lowers the value, or the first beyond `far`.

    Args:
        step: The length of the first trial step.

    >>> def valley(x):
    ...     side = np.sign(x[0] - x[1])
    ...     return abs(x[0] - x[1]) + x[1] ** 2, np.array([side, 2 * x[1] - side])
    >>> bool(np.abs(bfgs(valley, np.array([2.0, 1.0]), 0.1, 200, 1e9)).max() < 1e-6)
    True
    """
    value, gradient = f(x)
    inverse = np.eye(len(x)) * step / np.linalg.norm(gradient)
    for _ in range(iterations):
        direction = -inverse @ gradient
        if not (slope := float(gradient @ direction)) < 0:
            break
        length, lower, new = _line_search(f, x, direction, value, slope)
        move = length * direction
        x = x + move
        if new is None or not lower < value or np.abs(x).max() > far:
            break
        change, value, gradient = new - gradient, lower, new
        turn = np.eye(len(x)) - np.outer(move, change) / (move @ change)
        inverse = turn @ inverse @ turn.T + np.outer(move, move) / (move @ change)
    return x


def _line_search(
    f: ValueAndGradient, x: np.ndarray, direction: np.ndarray, value: float, slope: float
) -> tuple[float, float, np.ndarray | None]:
    """Returns a step's length, value and gradient, which is None if the search has failed."""
    short, long, length = 0.0, np.inf, 1.0
    for _ in range(_TRIALS):
        found, gradient = f(x + length * direction)
        if not (found <= value + _DECREASE * length * slope and np.isfinite(gradient).all()):
            long = length
        elif gradient @ direction < _FLATTENING * slope:
            short = length
        else:
            return length, found, gradient
        length = (short + long) / 2 if long < np.inf else 2 * length
    return short, value, None
