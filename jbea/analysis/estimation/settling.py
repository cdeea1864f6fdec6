"""Have the chains forgotten their start? Judged from two successive stretches of steps."""

import math
from typing import TypeVar

import jax
import numpy as np
from jax import Array

from jbea.engine.window import Window
from jbea.numerics.convergence import alarm_level, standings
from jbea.results import PyTree

Columns = TypeVar("Columns", np.ndarray, Array)

FEWEST = 256  # chains that the tests below need
ROUNDING = 1e-6  # a change below this share of a mean may be float32's, and counts as none
_GRAINS = {"float32": ROUNDING, "float64": 1e-13}  # the same, by the type that chains work in
CALM = 3  # standard errors by which the means of two stretches of a burn-in may differ
DRIFTING = 4  # the same for the halves of a measurement, where a false alarm costs more
REMEMBERED = 0.1  # the correlation left between stretches some five relaxation times long


def columns(window: Window) -> np.ndarray:
    """Each chain's mean of each observed number."""
    means = [moments.mean for moments in jax.tree.leaves(window.moments)]
    return np.concatenate([mean.reshape(len(mean), -1) for mean in means], 1)


def _rounding(values: Columns, dtype: str) -> PyTree:
    return _GRAINS[dtype] * abs(values).mean(0)


def shifted(before: Columns, after: Columns, threshold: float, dtype: str = "float32") -> PyTree:
    """Whether any column's mean differs by `threshold` standard errors; rows are chains.

    The threshold is raised with the number of columns, to keep the chance of a false alarm.
    Like `correlated`, this takes NumPy arrays or traced ones.
    """
    change = after - before
    limit = alarm_level(threshold, change.shape[1])
    stderr = change.std(0, ddof=1) / math.sqrt(len(change))
    return ~(abs(change.mean(0)) <= limit * stderr + _rounding(after, dtype)).all()


def correlated(before: Columns, after: Columns, dtype: str = "float32") -> PyTree:
    """Whether a chain's mean over one stretch still predicts its mean over the next.

    It stops doing so once a stretch is several relaxation times long. So this sees a slow chain
    whose drift is still within the noise, and chains that are trapped in different places.
    """
    varied = (before.std(0) > _rounding(before, dtype)) & (after.std(0) > _rounding(after, dtype))
    covariance = ((before - before.mean(0)) * (after - after.mean(0))).mean(0)
    noise = math.sqrt((2 + 2 * math.log(max(before.shape[1], 1))) / len(before))
    return (varied & (covariance > (REMEMBERED + noise) * before.std(0) * after.std(0))).any()


def drifts(earlier: Window, later: Window, threshold: float = DRIFTING) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        return bool(shifted(columns(earlier), columns(later), threshold, later.dtype))


def spreads_differ(earlier: Window, later: Window) -> bool:
    """Whether the chains vary more in one of two stretches of one length."""
    sides = (
        np.hstack([m.squares.reshape(len(m.squares), -1) for m in jax.tree.leaves(window.moments)])
        for window in (earlier, later)
    )
    before, after = standings(*sides)[:, :, 0]
    return bool(shifted(before, after, DRIFTING))


def settled(earlier: Window, later: Window) -> bool:
    if drifts(earlier, later, CALM):
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        return not correlated(columns(earlier), columns(later), later.dtype)
