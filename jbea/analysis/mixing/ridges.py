"""Overdispersed starts for a target whose coordinates are closely correlated.

Starts that are spread coordinate by coordinate lie thousands of widths off a narrow ridge. A random
walk would need so long to come back that its pairs were given up, however well it mixes.
"""

import numpy as np

from jbea.analysis.space import DEGENERATE
from jbea.analysis.target import Target

_NARROW = 0.01  # an eigenvalue of the correlations, below which there is a ridge
_DRAWS = 8  # for each coordinate, with which chance gives no such eigenvalue


def along_ridges(target: Target, far: np.ndarray) -> np.ndarray:
    """The same starts with the pilot's correlations, so as far out in every direction as before."""
    pilot = target.pilot()
    if not (pilot.settled and 1 < target.dim <= len(pilot.cloud) / _DRAWS) or target.on_a_lattice:
        return far
    with np.errstate(all="ignore"):
        correlations = np.corrcoef(pilot.cloud.T)
    if not np.isfinite(correlations).all():
        return far
    variances, axes = np.linalg.eigh(correlations)
    if not DEGENERATE < variances[0] < _NARROW:
        return far
    shaped = (far - pilot.centre) / pilot.spread @ (axes * variances**0.5 @ axes.T)
    shaped = pilot.cloud.mean(0) + pilot.cloud.std(0) * shaped  # the median is off the ridge
    return np.where(target.inside(shaped)[:, None], shaped, far)
