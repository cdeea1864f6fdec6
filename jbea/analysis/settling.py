"""Have the chains forgotten their start? Judged from two successive stretches of steps."""

import math
from typing import Any

import jax
import numpy as np

from jbea.engine.window import Window

FEWEST = 256  # chains that the tests below need
BUDGET = 2.0**39  # elementwise operations that one stage may take: some seconds on a laptop


def _columns(window: Window, rows: Any) -> np.ndarray:
    means = [moments.mean[rows] for moments in jax.tree.leaves(window.moments)]
    return np.concatenate([mean.reshape(len(mean), -1) for mean in means], 1)


def _rounding(values: Any) -> Any:
    return 1e-6 * abs(values).mean(0)


def shifted(before: Any, after: Any, threshold: float) -> Any:
    """Whether any column's mean differs by `threshold` standard errors; rows are chains.

    The threshold is raised with the number of columns, to keep the chance of a false alarm.
    Like `correlated`, this takes NumPy arrays or traced ones.
    """
    change = after - before
    limit = math.sqrt(threshold**2 + 2 * math.log(max(change.shape[1] / 2, 1)))
    stderr = change.std(0, ddof=1) / math.sqrt(len(change))
    return ~(abs(change.mean(0)) <= limit * stderr + _rounding(after)).all()


def correlated(before: Any, after: Any) -> Any:
    """Whether a chain's mean over one stretch still predicts its mean over the next.

    It stops doing so once a stretch is several relaxation times long. So this sees a slow chain
    whose drift is still within the noise, and chains that are trapped in different places.
    """
    varied = (before.std(0) > _rounding(before)) & (after.std(0) > _rounding(after))
    covariance = ((before - before.mean(0)) * (after - after.mean(0))).mean(0)
    noise = math.sqrt((2 + 2 * math.log(max(before.shape[1], 1))) / len(before))
    return (varied & (covariance > (0.1 + noise) * before.std(0) * after.std(0))).any()


def drifts(earlier: Window, later: Window, threshold: float, rows: Any = slice(None)) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        return bool(shifted(_columns(earlier, rows), _columns(later, rows), threshold))


def settled(earlier: Window, later: Window, rows: Any = slice(None)) -> bool:
    if drifts(earlier, later, 3, rows):
        return False
    return not correlated(_columns(earlier, rows), _columns(later, rows))


def affordable(work: float, chains: int) -> int:
    """The largest power of two of steps that the budget pays for."""
    return 2 ** int(math.log2(max(BUDGET / (work * chains), 1)))
