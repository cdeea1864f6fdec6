"""Has the rest of the state settled? A covariance or a tuned scale may be far slower than Z or X.

The states are looked at between stretches, so this adds nothing to a step. A part that still
changes counts only if the chains feel it, which is tried on a copy of them.
"""

import jax
import numpy as np

from jbea.analysis.driver.estimand import Estimand, drifts
from jbea.core.pytree import is_float
from jbea.engine.blocks import numbered
from jbea.engine.ensemble import Ensemble
from jbea.engine.rounding import RoundingMonitor, part_name
from jbea.engine.window import Window
from jbea.numerics.convergence import DRIFTING, correlated, shifted, standings
from jbea.results import Arrays, Fault, PyTree

_CHAINS = 1024  # of each point that are looked at: they show a shift of a tenth of a spread
_NUMBERS = 2**18  # of one leaf that are kept, for all those chains; and at least 16 for each
_ROUNDINGS = 4  # by which a number may change and count as the same
_EXAGGERATION = 2**16  # the factor by which a part is taken further the way that it is going
_TRIED = 1024  # steps, at most, in which a part must be felt
_SAMPLED = 4  # states of a point that its premises are checked on
_FOLLOWED = 32  # chains of each point in which rounding is looked for


class StateDriftMonitor:
    """Of a driver's ensemble. `earlier` and `later` are its last two looks at the states."""

    def __init__(self, ensemble: Ensemble, estimand: Estimand, points: int) -> None:
        self.ensemble, self.estimand = ensemble, estimand
        self.chains = ensemble.chains // points
        self.rows = self.chains * np.arange(points)[:, None] + np.arange(min(self.chains, _CHAINS))
        watched = {number: estimand.watched(path) for number, path in ensemble.plan.hidden.items()}
        self.leaves = {part_name(path): n for n, path in watched.items() if path is not None}
        self.earlier: Arrays = {}
        self.later: Arrays = {}
        followed, constant = self.rows[:, :_FOLLOWED].ravel(), estimand.constant_parts
        self._rounding = None if constant is None else RoundingMonitor(ensemble, followed, constant)

    def dropped_changes(self, point: int, steps: int) -> Fault | None:
        """The fault if some part looks settled only because rounding drops its changes."""
        size = min(self.chains, _FOLLOWED)
        rows = slice(point * size, (point + 1) * size)
        return self._rounding.fault(steps, rows) if self._rounding else None

    def look(self) -> None:
        if self._rounding:
            self._rounding.look()
        self.earlier, self.later = self.later, {}
        if self.leaves or self.estimand.derives:
            self.later = self.ensemble.glimpse(self.rows.ravel(), self._summary)

    def _summary(self, states: PyTree) -> Arrays:
        """Sizes, since a sign may tell only which of two mirror images a chain is in."""
        leaves, most = jax.tree.leaves(states), max(_NUMBERS // self.rows.size, 16)
        found = self.estimand.derived(states)
        for name, number in self.leaves.items():
            sizes = np.abs(leaves[number].reshape(self.rows.size, -1))
            kept = np.linspace(0, sizes.shape[1] - 1, min(sizes.shape[1], most)).astype(int)
            found[name] = sizes[:, kept]
        return found

    def changing_part(self, point: int, window: Window, *, forgetting: bool) -> str | None:
        """The name of a part whose law has changed between the last two looks, and that matters.

        Args:
            window: The point's steps between the looks.
            forgetting: Whether they are so far apart that a chain must also have forgotten.
        """
        for name in self.later:
            before, after = (
                look[name].reshape(*self.rows.shape, -1)[point]
                for look in (self.earlier, self.later)
            )
            if _changing(before, after, forgetting) and (
                name not in self.leaves or self._felt(point, window, name, before, after)
            ):
                return name
        return None

    def _felt(
        self, point: int, window: Window, name: str, before: np.ndarray, after: np.ndarray
    ) -> bool:
        """Whether the chains step otherwise once a leaf has gone much further on its way."""
        steps, number = window.steps, str(self.leaves[name])
        growing = np.median(after.mean(1) - before.mean(1)) > 0

        def exaggerate(leaves: Arrays) -> Arrays:
            return leaves | {number: _exaggerated(leaves[number], growing=bool(growing))}

        forks = self.ensemble.fork(), self.ensemble.fork(exaggerate)
        few = self.rows[point, : self.ensemble.width]
        ends = [jax.tree.leaves(_run(fork, few, min(steps, _TRIED)).moments) for fork in forks]
        if all(np.array_equal(a.mean, b.mean, equal_nan=True) for a, b in zip(*ends, strict=True)):
            return False
        if (after != after[0]).any():
            return True
        # A clock, which all chains share. One that only sets a phase changes paths but no law.
        further = _run(forks[1], self._all(point), steps)
        return drifts(window, further) or _spreads_differ(window, further)

    def _all(self, point: int) -> np.ndarray:
        return self.chains * point + np.arange(self.chains)

    def broken_premise(self, point: int, steps: int) -> Fault | None:
        """A premise that fails within so many steps from states that the point has reached."""
        if not self.estimand.inspects:
            return None
        leaves = self.ensemble.glimpse(self.rows[point, :_SAMPLED], numbered)
        return self.estimand.broken_premise(point, self.ensemble.unnumbered(leaves), steps)


def _spreads_differ(earlier: Window, later: Window) -> bool:
    """Whether the chains vary more in one of two stretches of one length."""
    before, after = standings(earlier.squares, later.squares)[:, :, 0]
    return bool(shifted(before, after))


def _run(ensemble: Ensemble, chains: np.ndarray, steps: int) -> Window:
    """`chains` are consecutive."""
    active = np.isin(np.arange(ensemble.chains), chains)
    window = ensemble.advance(steps, label="checking the state", active=active)
    return window.of(slice(chains[0], chains[-1] + 1))


def _changing(before: np.ndarray, after: np.ndarray, forgetting: bool) -> bool:
    grain = _ROUNDINGS * np.finfo(after.dtype).eps if is_float(after) else 0
    moved = ~np.isclose(before, after, grain, 0, equal_nan=True).all(0)
    if not moved.any():
        return False
    entries = standings(before[:, moved], after[:, moved])
    together = entries.mean(-1)  # many entries that move a little, as a covariance's do
    columns = np.concatenate([together, entries.reshape(2, len(after), -1)], -1)
    return bool(
        shifted(columns[0], columns[1], DRIFTING)
        or (forgetting and correlated(together[0], together[1]))
    )


def _exaggerated(leaf: np.ndarray, *, growing: bool) -> np.ndarray:
    if leaf.dtype == bool:
        return ~leaf
    most = float((np.finfo if is_float(leaf) else np.iinfo)(leaf.dtype).max) / 2
    with np.errstate(over="ignore"):
        further = leaf.astype(float) * float(_EXAGGERATION) ** (1 if growing else -1)
    return np.asarray(further.clip(-most, most), leaf.dtype)
