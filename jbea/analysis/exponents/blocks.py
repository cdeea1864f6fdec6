"""Blocks of a state that do not bear on each other, such as the coordinates of a particle.

The exponent is the largest of theirs. If two are about equal, the larger block at any time seems
to have grown faster than either, by a bias that falls no faster than the error. So each block is
then measured by itself.
"""

import numpy as np
import scipy

from jbea.analysis.exponents.rescaled import Scaling
from jbea.analysis.exponents.trials import Trials

_ENTRIES = 256  # of a state, up to which each is tried for its bearing on the others
_STEPS = 4


@np.errstate(all="ignore")
def blocks_of(trials: Trials, scaling: Scaling) -> np.ndarray:
    """A row of 0 and 1 for each block that the start has a part in, or no row if there is one."""
    degrees = {n: np.resize(degree, trials.states[n].shape[1:]) for n, degree in scaling.degrees}
    entries = [(n, index) for n, degree in degrees.items() for index in np.ndindex(degree.shape)]
    if len(entries) > _ENTRIES:
        return np.zeros((0, len(entries)))

    def flat(leaves: list[np.ndarray]) -> np.ndarray:
        return np.hstack([leaves[number].reshape(trials.size, -1) for number in degrees])

    plain, bears = flat(trials.far(degrees, scaling.level, _STEPS)), []
    for number, index in entries:
        leaf = trials.states[number].copy()
        leaf[:, *index] = 2 * leaf[:, *index] + abs(leaf).reshape(trials.size, -1).max(1) / 3
        changed = flat(trials.far(degrees, scaling.level, _STEPS, changed={number: leaf}))
        bears.append(~trials.alike(plain, changed, scaling.level).all(0))
    count, labels = scipy.sparse.csgraph.connected_components(np.array(bears), directed=False)
    blocks = labels == np.arange(count)[:, None]
    blocks = blocks[(blocks & flat(trials.states).any(0)).any(1)]
    return np.asarray(blocks if count > 1 else blocks[:0], float)


def largest(samples: np.ndarray) -> np.ndarray:
    """The samples (columns) of the block (a row) with the largest mean.

    Each half of the chains picks the block for the other, so that luck cannot.
    """
    found, halves = np.empty(samples.shape[1]), (slice(0, None, 2), slice(1, None, 2))
    for own, other in (halves, halves[::-1]):
        found[own] = samples[samples[:, other].mean(1).argmax(), own]
    return found
