"""How far apart coupled pairs are, step by step: as 0 or 1 if they can meet, else as a distance."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jbea.engine.ensemble import Ensemble
from jbea.numerics.kish import kish_ess

GROUPS = 64  # of pairs, whose spread gives the errors
_ENTRIES = 2**22  # of the trace of one stretch
_SHORTEST = 8  # entries of each pair in a stretch


class PairDistances(NamedTuple):
    """Each array has a column for each time, from the follower's start."""

    groups: np.ndarray  # the mean in each group
    kish_ess: np.ndarray  # how many pairs of equal distance would give as precise a mean

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(self.groups.mean(0))

    def bounds(self, lag: int) -> np.ndarray:
        """For each group, the sum of the distances at t, t + lag, t + 2 lag, ..."""
        times = self.groups.shape[1]
        padded = np.pad(self.groups, ((0, 0), (0, -times % lag))).reshape(GROUPS, -1, lag)
        return np.asarray(padded[:, ::-1].cumsum(1)[:, ::-1].reshape(GROUPS, -1)[:, :times])


def of_waits(waits: np.ndarray) -> PairDistances:
    times = np.arange(waits.max() + 1)
    parts = np.array_split(waits, GROUPS)
    groups = np.array([1 - np.searchsorted(np.sort(p), times, "right") / len(p) for p in parts])
    return PairDistances(groups, groups.mean(0) * len(waits))


def of_distances(
    ensemble: Ensemble, lag: int, most: int, thin: int, enough: Callable[[PairDistances], bool]
) -> tuple[PairDistances, int]:
    """Follows `Distant` pairs once `lag` is over. Also gives how many have not stopped."""
    going, parts = np.ones(ensemble.chains, bool), []
    columns = ensemble.advance(lag, label="coupling").moments.last[:, None] if lag else None
    while True:
        if columns is not None:
            with np.errstate(all="ignore"):
                sharing = np.nan_to_num(kish_ess(columns))
                groups = np.array([part.mean(0) for part in np.array_split(columns, GROUPS)])
            parts.append((groups, sharing))
            going = columns[:, -1] != 0
            course = PairDistances(*map(np.hstack, zip(*parts, strict=True)))
            if not going.any() or ensemble.steps >= lag + most or enough(course):
                return course, int(going.sum())
        entries = max(min((ensemble.steps - lag) // (2 * thin), _ENTRIES // len(going)), _SHORTEST)
        trace = ensemble.advance(
            entries * thin, thin=thin, label="coupling", active=going, hold=False
        ).trace
        columns = np.where(going[:, None], trace, 0).astype(float)
