"""Which pairs are no longer waited for. Each class maps the pairs that go on to fewer."""

import numpy as np

from jbea.analysis.target import Target
from jbea.core.kernel import Transition
from jbea.core.vectors import flat
from jbea.engine.ensemble import Ensemble
from jbea.results import Arrays, PyTree

_QUIET = 64  # times the steps to the last meeting, after which no more are expected
_MANY, _EXPECTED = 16, 4  # pairs that must be left for that; meetings that must be overdue
_STILL = 256  # steps, before which no chain counts as frozen
RUN_OFF = 1e9  # spreads from the centre


class Standstill:
    """Gives up the last pairs once it is plain that not all will meet within `most` steps.

    That is so if most pairs have met, and then for a long time none, though so many are left that
    several would have, at any steady rate that lets them all meet in time.
    """

    def __init__(self, ensemble: Ensemble, most: int) -> None:
        self.ensemble, self.most = ensemble, most
        self.left, self.last = ensemble.chains, 0

    def __call__(self, going: np.ndarray) -> np.ndarray:
        left, steps = int(going.sum()), self.ensemble.steps
        if left < self.left:
            self.left, self.last = left, steps
        overdue = left * steps >= _EXPECTED * self.most and steps >= _QUIET * self.last
        return np.zeros_like(going) if overdue and _MANY <= left <= len(going) / 2 else going


class FrozenFollowers:
    """Gives up the pairs whose far chain has frozen, as MALA's does on a light tail."""

    def __init__(
        self, target: Target, kernel: Transition, ensemble: Ensemble, *, watching: bool
    ) -> None:
        self.target, self.kernel, self.ensemble, self.watching = target, kernel, ensemble, watching
        self.frozen = np.zeros(ensemble.chains, bool)
        self.places = np.zeros((ensemble.chains, target.dim))
        self.before: Arrays | None = None

    def _followers(self, states: PyTree) -> Arrays:
        return {"x": flat(self.kernel.position(states.inner[1]), 1)}

    def __call__(self, going: np.ndarray) -> np.ndarray:
        if not (self.watching and going.any() and self.ensemble.steps >= _STILL):
            return going
        target, before = self.target, self.before
        self.before = now = self.ensemble.glimpse(np.arange(len(going)), self._followers)
        if before and now and (still := going & (before["x"] == now["x"]).all(1)).any():
            pilot = target.pilot()
            near = (np.abs(now["x"] - pilot.centre) / RUN_OFF < pilot.spread).all(1)
            self.frozen |= still & near
            self.places[still] = now["x"][still]
        return np.asarray(going & ~self.frozen)
