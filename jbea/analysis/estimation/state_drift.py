"""Has the rest of the state settled? A covariance or a tuned scale may be far slower than Z or X.

The states are looked at between stretches, so this adds nothing to a step. A part that still
changes counts only if the chains feel it, which is tried on a copy of them.
"""

import jax
import numpy as np

from jbea.analysis.estimation.estimand import Estimand
from jbea.analysis.estimation.settling import DRIFTING, correlated, drifts, shifted, spreads_differ
from jbea.core.pytree import is_float
from jbea.engine.blocks import numbered
from jbea.engine.ensemble import Ensemble
from jbea.engine.window import Window
from jbea.numerics.convergence import standings
from jbea.results import Arrays, Fault, PyTree

_CHAINS = 1024  # of each point that are looked at: they show a shift of a tenth of a spread
_NUMBERS = 2**18  # of one leaf that are kept, for all those chains; and at least 16 for each
_ROUNDINGS = 4  # by which a number may change and count as the same
_WOUND = 2**16  # the factor by which a part is taken further the way that it is going
_TRIED = 1024  # steps, at most, in which a part must be felt
_SAMPLED = 4  # states of a point that its premises are checked on
_WRAPPERS = ("inner.", "search.")  # our own layers around a user's state


class StateDriftMonitor:
    """Of a controller's ensemble. `earlier` and `later` are its last two looks, if it has them."""

    earlier: Arrays | None = None
    later: Arrays | None = None

    def __init__(self, ensemble: Ensemble, estimand: Estimand, points: int) -> None:
        self.ensemble, self.estimand, self.points = ensemble, estimand, points
        self.chains = ensemble.chains // points
        self.rows = self.chains * np.arange(points)[:, None] + np.arange(min(self.chains, _CHAINS))
        self.leaves = {_shortened(path): number for number, path in ensemble.plan.hidden.items()}
        self.blind = False  # whether a judgement has been let pass for want of a look

    def look(self) -> None:
        self.earlier, self.later = self.later, {}
        if self.leaves or self.estimand.marked:
            self.later = self.ensemble.glimpse(self.rows.ravel(), self._summary)

    def _summary(self, states: PyTree) -> Arrays:
        """Sizes, since a sign may tell only which of two mirror images a chain is in."""
        leaves, most = jax.tree.leaves(states), max(_NUMBERS // self.rows.size, 16)
        found = self.estimand.marks(states, self.points)
        for name, number in self.leaves.items():
            sizes = np.abs(leaves[number].reshape(self.rows.size, -1))
            kept = np.linspace(0, sizes.shape[1] - 1, min(sizes.shape[1], most)).astype(int)
            found[name] = sizes[:, kept]
        return found

    def restless(self, point: int, window: Window, *, forgetting: bool) -> str | None:
        """The name of a part whose law has changed between the last two looks, and that matters.

        Args:
            window: The point's steps between the looks.
            forgetting: Whether they are so far apart that a chain must also have forgotten.
        """
        if self.earlier is None or self.later is None:
            self.blind = True
            return None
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
        steps, number = jax.tree.leaves(window.moments)[0].steps, str(self.leaves[name])
        growing = np.median(after.mean(1) - before.mean(1)) > 0

        def wind(leaves: Arrays) -> Arrays:
            return leaves | {number: _wound(leaves[number], growing=bool(growing))}

        forks = self.ensemble.fork(), self.ensemble.fork(wind)
        few = self.rows[point, : self.ensemble.width]
        ends = [jax.tree.leaves(_run(fork, few, min(steps, _TRIED)).moments) for fork in forks]
        if all(np.array_equal(a.mean, b.mean, equal_nan=True) for a, b in zip(*ends, strict=True)):
            return False
        if (after != after[0]).any():
            return True
        # A clock, which all chains share. One that only sets a phase changes paths but no law.
        wound = _run(forks[1], self._all(point), steps)
        return drifts(window, wound) or spreads_differ(window, wound)

    def _all(self, point: int) -> np.ndarray:
        return self.chains * point + np.arange(self.chains)

    def flaw(self, point: int, steps: int) -> Fault | None:
        """A premise that fails within so many steps from states that the point has reached."""
        if not (inspect := self.estimand.inspector(point)):
            return None
        leaves = self.ensemble.glimpse(self.rows[point, :_SAMPLED], numbered)
        self.blind |= leaves is None
        return inspect(self.ensemble.unnumbered(leaves), steps) if leaves else None

    def caught_up(self, point: int, steps: int) -> tuple["StateDriftMonitor", Window]:
        """For a blind witness: one that has watched a copy of the point, after `steps`, as long."""
        monitor = StateDriftMonitor(self.ensemble.fork(), self.estimand, self.points)
        if behind := max(steps - monitor.ensemble.steps, 0):
            _run(monitor.ensemble, self._all(point), behind)
        monitor.look()
        window = _run(monitor.ensemble, self._all(point), steps)
        monitor.look()
        return monitor, window


def _run(ensemble: Ensemble, chains: np.ndarray, steps: int) -> Window:
    """`chains` are consecutive."""
    active = np.isin(np.arange(ensemble.chains), chains)
    window = ensemble.advance(steps, label="checking the state", active=active)
    return window.of(slice(chains[0], chains[-1] + 1))


def _shortened(path: str) -> str:
    for wrapper in _WRAPPERS:
        path = path.removeprefix(wrapper)
    return f"the state's `{path}`"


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


def _wound(leaf: np.ndarray, *, growing: bool) -> np.ndarray:
    if leaf.dtype == bool:
        return ~leaf
    most = float((np.finfo if is_float(leaf) else np.iinfo)(leaf.dtype).max) / 2
    with np.errstate(over="ignore"):
        wound = leaf.astype(float) * float(_WOUND) ** (1 if growing else -1)
    return np.asarray(wound.clip(-most, most), leaf.dtype)
