"""Does rounding decide where chains go, or drop the changes of a part, such as a slow adaptation?

A part that hardly changes may be at rest, or its increments may be below its rounding. Only for
such a part are a few chains stepped again in float64, which tells the two apart.
"""

import jax
import numpy as np

from jbea.core.pytree import is_float
from jbea.core.vectors import flat
from jbea.engine.blocks import numbered
from jbea.engine.ensemble import Ensemble
from jbea.engine.questions import checked
from jbea.numerics.rounding import within_roundings
from jbea.results import Arrays, Fault, Status

_STILL = 64  # roundings, within which a part has hardly changed over a stretch
_LEFT = 0.01  # of the way that a part has come: a dropped change below this in a stretch is none
_LONGEST = 1024  # steps that are taken again
_WRAPPERS = ("inner.", "search.")  # our own layers around a user's state


def part_name(path: str) -> str:
    """What a message calls a leaf of the state."""
    for wrapper in _WRAPPERS:
        path = path.removeprefix(wrapper)
    return "the position" if path in ("", "inner", "position") else f"the state's `{path}`"


def too_coarse(dtype: str) -> Fault:
    remedy = "Use dtype float64, or subtract" if dtype == "float32" else "Subtract"
    return Fault(
        Status.IMPRECISE,
        f"The position is so far from 0, for its spread, that the rounding of {dtype} decides the "
        f"steps. {remedy} the offset.",
    )


def spread_in_roundings(ensemble: Ensemble, leaves: Arrays) -> float:
    """How far apart the chains with these states are, where that is the fewest roundings.

    A coordinate in which they are all equal does not count, since it may be a constant.
    """
    position = ensemble.kernel.position(ensemble.unnumbered(leaves))
    if not (floats := list(filter(is_float, jax.tree.leaves(position)))):
        return np.inf
    x = flat(floats, 1)
    with np.errstate(all="ignore"):
        roundings = x.std(0) / np.abs(x.mean(0)) / float(np.finfo(ensemble.dtype).eps)
    return float(np.min(roundings, initial=np.inf, where=roundings > 0))


def merged(ensemble: Ensemble, leaves: Arrays) -> bool:
    """Whether some paths of a map that draws nothing have become one, though not all.

    Rounding does that to a chaotic map, whose orbits fall into the short cycles of its floats.
    """
    if not leaves or ensemble.starts.point is not None or ensemble.plan.draws:
        return False
    ends, points = flat(list(leaves.values()), 1), ensemble.starts.points
    began = len(ends) if points is None else len(np.unique(flat(points, 1)[: len(ends)], axis=0))
    return 1 < len(np.unique(ends, axis=0)) < began


class RoundingMonitor:
    """Follows the states of some chains of an ensemble, from one look to the next.

    Args:
        constant_parts: The endings of the paths of leaves that each step sets to the same value.
    """

    def __init__(
        self, ensemble: Ensemble, chains: np.ndarray, constant_parts: tuple[str, ...] = ()
    ) -> None:
        self.ensemble, self.chains = ensemble, chains
        wanted = ensemble.dtype == "float32" and not ensemble.plan.built_in
        leaves = ensemble.plan.rewritten.items() if wanted else ()
        self.paths = {str(n): path for n, path in leaves if not path.endswith(constant_parts)}
        self.first: Arrays = {}
        self.earlier: Arrays = {}
        self.later: Arrays = {}

    def look(self) -> None:
        if self.paths:
            self.earlier, self.later = self.later, self.ensemble.glimpse(self.chains, numbered)
            self.first = self.first or self.later

    @np.errstate(invalid="ignore")
    def fault(self, steps: int, rows: slice = slice(None)) -> Fault | None:
        """For these of its chains, which took `steps` between the last two looks."""
        before, after = (
            {n: x[rows] for n, x in look.items()} for look in (self.earlier, self.later)
        )
        still = {n: _still(before[n], after[n]) for n in self.paths}
        if not any(flags.any() for flags in still.values()):
            return None
        taken = min(steps, _LONGEST)
        changes = checked("steps in float64", lambda: self._in_float64(after, taken))
        for number, path in self.paths.items():
            last, change = after[number].astype(float), np.abs(changes[number])
            moving = ~within_roundings(change, last, "float64", _STILL).all(0)
            # A part that creeps to a limit stalls just short of it, with little left to go.
            travelled = np.abs(last - self.first[number][rows]).mean(0)
            going_on = change.mean(0) * steps / taken > _LEFT * travelled
            if (still[number] & moving & going_on).any():
                return Fault(
                    Status.IMPRECISE,
                    f"The changes of {part_name(path)} are below the rounding of float32, which "
                    "drops them. Use dtype float64.",
                )
        return None

    def _in_float64(self, leaves: Arrays, steps: int) -> Arrays:
        """By how much each part changes in so many steps from these states."""
        ensemble, states = self.ensemble, self.ensemble.unnumbered(leaves)
        starts = ensemble.starts.repeated(len(leaves["0"]))
        precise = Ensemble(ensemble.kernel, starts, key=0, dtype="float64", local=True, brief=True)
        precise.state = jax.tree.map(
            lambda x, like: x.astype(like.dtype) if isinstance(x, np.ndarray) else x,
            states,
            precise.plan.state,
        )
        precise.advance(1, label="checking the rounding")  # in which constants get their digits
        first = numbered(precise.state)
        precise.advance(steps, label="checking the rounding")
        last = numbered(precise.state)
        return {n: last[n] - first[n] for n in self.paths}


@np.errstate(invalid="ignore")
def _still(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """For each entry, whether it has hardly changed in any chain. At 0 nothing is rounded away."""
    small = within_roundings(np.abs(after - before), before, "float32", _STILL)
    return np.asarray(small.all(0) & (before != 0).any(0))
