"""Is a chain on a lattice periodic?

A walk that must move is on even sites at even times. Its moments may be the same at every step, and
yet it never mixes.
"""

import math
from typing import NamedTuple

import numpy as np

from jbea.analysis.target import PILOT, Target
from jbea.core.streams import Stream
from jbea.engine.questions import checked
from jbea.results import Arrays

_EARLY, _LATE = 8, 4  # successive steps that are looked at, from the start and after a burn-in
_SHARED = 100  # chains that share their state with another, which shows a space to be well covered


class Period(NamedTuple):
    """`length` divides the gap between any two times at which one state was visited.

    It is `sure` if it is 1, or if a shorter one would have been seen.
    """

    length: int
    sure: bool

    @property
    def message(self) -> str:
        if not self.sure:
            return "The chain never stays put, and was not seen to be aperiodic."
        return (
            f"The chain has period {self.length}, so it never forgets the phase of its start. "
            "Let it stay put with some chance."
        )


def period_of(target: Target) -> Period:
    """A chain that may stay put is aperiodic. So is one off a lattice, as far as this can tell."""
    pilot = target.pilot()
    if not (
        pilot.settled and pilot.moving == 1 and target.on_a_lattice and pilot.space.lattice.all()
    ):
        return Period(1, sure=True)

    def paths() -> Arrays:
        ensemble = target.at(np.repeat(pilot.cloud[:1], PILOT, 0), Stream.PERIOD)
        times = np.append(np.arange(1, _EARLY + 1), _EARLY + pilot.burn_in + np.arange(_LATE))
        gaps = np.diff(times, prepend=0).tolist()
        places = [ensemble.advance(gap, label="probing").moments.last for gap in gaps]
        return {"times": times, "places": np.array(places)}

    return period_in(**checked("paths from one state", paths))


def period_in(times: np.ndarray, places: np.ndarray) -> Period:
    """`places` has the axes (time, chain, coordinate), for chains that began in one state."""
    rows, when = places.reshape(-1, places.shape[-1]), np.repeat(times, places.shape[1])
    _, first, state = np.unique(rows, return_index=True, return_inverse=True, axis=0)
    length = math.gcd(*np.unique(when - when[first][state.ravel()]).tolist())
    shared = len(places[-1]) - len(np.unique(places[-1], axis=0))
    return Period(length, length == 1 or (length > 1 and shared >= _SHARED))
