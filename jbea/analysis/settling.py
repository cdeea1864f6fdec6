"""Have the chains forgotten their start? Judged from two successive stretches of steps."""

import math
from typing import Any

import jax
import numpy as np

from jbea.engine.ensemble import Window

FEWEST = 256  # chains that the tests below need
BUDGET = 2.0**39  # elementwise operations that one stage may take: some seconds on a laptop


def _columns(window: Window, rows: Any) -> np.ndarray:
    means = [moments.mean[rows] for moments in jax.tree.leaves(window.moments)]
    return np.concatenate([mean.reshape(len(mean), -1) for mean in means], 1)


def _rounding(values: np.ndarray) -> np.ndarray:
    return 1e-6 * np.abs(values).mean(0)


def drifts(earlier: Window, later: Window, threshold: float, rows: Any = slice(None)) -> bool:
    """Whether any observed mean differs between the stretches by `threshold` standard errors.

    The threshold is raised with the number of quantities, to keep the chance of a false alarm.
    """
    before, after = _columns(earlier, rows), _columns(later, rows)
    if not (np.isfinite(before).all() and np.isfinite(after).all()):
        return True
    change = after - before
    limit = math.sqrt(threshold**2 + 2 * math.log(max(change.shape[1] / 2, 1)))
    stderr = change.std(0, ddof=1) / math.sqrt(len(change))
    return bool((np.abs(change.mean(0)) > limit * stderr + _rounding(after)).any())


def remembers(earlier: Window, later: Window, rows: Any = slice(None)) -> bool:
    """Whether a chain's mean over one stretch still predicts its mean over the next.

    It stops doing so once a stretch is several relaxation times long. So this sees a slow chain
    whose drift is still within the noise, and chains that are trapped in different places.
    """
    before, after = _columns(earlier, rows), _columns(later, rows)
    varied = (before.std(0) > _rounding(before)) & (after.std(0) > _rounding(after))
    before, after = ((x - x.mean(0))[:, varied] / x.std(0)[varied] for x in (before, after))
    noise = math.sqrt((2 + 2 * math.log(max(varied.sum(), 1))) / len(before))
    return bool(((before * after).mean(0) > 0.1 + noise).any())


def settled(earlier: Window, later: Window, rows: Any = slice(None)) -> bool:
    return not drifts(earlier, later, 3, rows) and not remembers(earlier, later, rows)


def affordable(work: float, chains: int) -> int:
    """The largest power of two of steps that the budget pays for."""
    return 2 ** int(math.log2(max(BUDGET / (work * chains), 1)))
