"""Sampling by large populations, whose moves are their own differences and need no gradient.

Populations that lag behind their target all lag the same way, so their spread cannot show it.
Each individual is compared with what it was, which shows a drift even where the moves are slow.
"""

import numpy as np

from jbea.inference.sampling.populations import Populations, Scheme, Stretch
from jbea.numerics.convergence import drifting
from jbea.numerics.mixtures import moment_root
from jbea.results import PyTree
from jbea.smc.differences import Differences
from jbea.smc.moves import KINDS, Tuning
from jbea.smc.posterior import FlatPosterior
from jbea.smc.sampler import SMC

_STRETCHES = (1, 1, 2, 4, 8, 16)  # generations: each doubles those at the final target
_APART = 0.25  # posterior sd between populations' means: each is then worth 16 draws
_ADVICE = (
    "Raise population or passes, or give the prior or `initial` a scale nearer the posterior's."
)


class ByDifferences(Scheme):
    """Each population tunes its own moves.

    Args:
        wide: Draws from the origin.
        signs: For each coordinate, the one sign that it can have, or else 0.
    """

    name = "differences"

    def __init__(
        self, posterior: FlatPosterior, wide: np.ndarray, signs: np.ndarray, passes: int
    ) -> None:
        spread = np.abs(wide - wide.mean(0)).mean(0)
        fields: PyTree = signs, np.where(spread > 0, spread, 1), passes
        ones: PyTree = np.ones(KINDS)
        self._kernel = SMC(posterior, Differences(*fields), Tuning(ones, ones), None)

    def kernel(self) -> SMC:
        return self._kernel

    def generation(self, populations: Populations) -> bool:
        self._last = populations.move(1, "tempering")
        return True

    def warm_up(self, populations: Populations) -> tuple[Stretch, np.ndarray]:
        if populations.modes:
            self.generation(populations)
        return self._last, moment_root(self._last.rows(self._last.u))

    def settle(self, populations: Populations, names: list[str]) -> tuple[Stretch, str]:
        """Moves the populations until they agree and no longer drift."""
        generations, after = 0, self._last
        for length in _STRETCHES:
            generations, before = generations + length, after
            for _ in range(length):
                after = populations.move(1)
            name = drifting(_columns(before), _columns(after), [*names, "the log density"])
            failure = disagreement(populations.u, names) or (
                name
                and f"After {generations} generations at the final target, further moves still "
                f"changed the law of {name}."
            )
            if not failure:
                break
        return after, failure and f"{failure} {_ADVICE}"


def _columns(stretch: Stretch) -> np.ndarray:
    return np.hstack([stretch.rows(stretch.u), stretch.rows(stretch.log_density)])


def disagreement(x: np.ndarray, names: list[str]) -> str:
    """Returns a message if the populations, along the first axis, are no samples of one law."""
    if (x.std(1) == 0).any():
        return "A population has collapsed to one point."
    apart = x.mean(1).std(0, ddof=1) / x.std((0, 1))
    if apart.max() > _APART:
        name = names[apart.argmax()]
        return f"The populations' means of {name} differ by {apart.max():.2g} posterior sd."
    return ""
