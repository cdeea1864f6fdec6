"""Further moves at the final target, which must change nothing.

Populations that lag behind their target all lag the same way, so their spread cannot show it.
Each individual is compared with what it was, which shows a drift even where the moves are slow.
"""

from typing import NamedTuple

import numpy as np

from jbea.inference.islands import Islands
from jbea.numerics.convergence import alarm_level, standings

_STRETCHES = (1, 1, 2, 4, 8, 16)  # generations: each doubles those at the final target
_DRIFT = 3  # standard errors. A false alarm costs only another stretch
_APART = 0.25  # posterior sd between populations' means: each is then worth 16 draws


class Relaxed(NamedTuple):
    generations: int
    doubt: str  # empty if the last stretch changed nothing


def relax(islands: Islands, names: list[str]) -> Relaxed:
    """`names` are those of the coordinates."""
    islands.replace()  # a checkpoint that ended before these moves holds no other states
    generations, after = 0, _columns(islands)
    for stretch in _STRETCHES:
        for _ in range(stretch):
            islands.generation("moving at the final target")
        generations, before, after = generations + stretch, after, _columns(islands)
        name = drifting(before, after, [*names, "the log likelihood"])
        doubt = _discord(islands.x, names) or (
            name
            and f"After {generations} generations at the final target, further moves still "
            f"changed the law of {name}."
        )
        if not doubt:
            break
    return Relaxed(generations, doubt)


def _columns(islands: Islands) -> np.ndarray:
    both = np.concatenate([islands.x, islands.log_likelihood[..., None]], -1)
    return both.reshape(-1, both.shape[-1])


def drifting(before: np.ndarray, after: np.ndarray, names: list[str]) -> str:
    """The column whose law has changed, if one has. A row is the same individual in both."""
    change = np.diff(standings(before, after), axis=0)[0]
    scores = np.abs(change.sum(0)) / np.sqrt(np.sum(change**2, 0) + 1e-300)
    worst = names[scores.max(0).argmax()]
    return worst if scores.max() > alarm_level(_DRIFT, scores.size) else ""


def _discord(x: np.ndarray, names: list[str]) -> str:
    if (x.std(1) == 0).any():
        return "A population has collapsed to one point."
    apart = x.mean(1).std(0, ddof=1) / x.std((0, 1))
    if apart.max() > _APART:
        name = names[apart.argmax()]
        return f"The populations' means of {name} differ by {apart.max():.2g} posterior sd."
    return ""
